"""An array argument as an image's pages, and the array that their results add up to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.common import axes_of
from sparsecli.imaging.axes import plane_axes
from sparsecli.imaging.pixels import shaped_like
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.image import Image, Page, split_alpha
from sparsecli.io.nodata import with_nodata


@dataclass(frozen=True, eq=False)
class Planes:
    array: NDArray
    axes: str | None
    image: Image

    @classmethod
    def of(
        cls,
        image: Any,
        axes: str | None,
        nodata: float | None = None,
        is_stack: bool = False,
        has_alpha: bool = False,
        holes: NDArray | None = None,
    ) -> "Planes":
        """Without `axes`, a 3-D array is what it looks like outside `holes`, or `is_stack`."""
        axes = "ZYX" if axes is None and is_stack and np.ndim(image) == 3 else axes
        axes, array = axes_of(image, axes, holes), np.asanyarray(image)

        def split(values: NDArray) -> list[Page]:
            if axes is not None:
                return pages_of(values, axes)
            return [Page(*split_alpha(values, has_alpha and np.atleast_3d(values).shape[2] > 1))]

        pages = split(np.asarray(array))
        if np.ma.isMaskedArray(array):
            masks = split(np.ma.getmaskarray(array))
            pages = [replace(x, masked=mask.pixels) for x, mask in zip(pages, masks, strict=True)]
        along = plane_axes(axes, array.shape) if axes else ()
        return cls(array, axes, with_nodata(Image(pages, "npy", axes=along), nodata))

    def join(self, pages: list[Page]) -> NDArray:
        """Return the pages as an array like the argument. A masked one comes back masked."""
        values = self._join(pages)
        if np.may_share_memory(values, self.array):
            values = values.copy()
        if not isinstance(self.array, np.ma.MaskedArray):
            return values
        masks = [
            Page(
                np.asarray(page.masked),
                None if page.alpha is None else np.zeros(page.alpha.shape, bool),
            )
            for page in pages
        ]
        return np.ma.MaskedArray(values, self._join(masks), fill_value=self.array.fill_value)

    def _join(self, pages: list[Page]) -> NDArray:
        if self.axes is None:
            return shaped_like(np.atleast_3d(pages[0].samples()), self.array)
        return array_of(pages, self.axes, self.array.shape)
