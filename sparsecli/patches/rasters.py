"""What patches are cut from: an image or a stack, with the samples that it is missing."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.masks import Mask, selection
from sparsecli.imaging.pixels import to_type, usable


@dataclass(frozen=True, eq=False)
class Raster:
    """`values` and `missing` are (height, width, channels), or have a depth first.

    What is missing is 0, so that it has no effect. `is_masked` says that a user asked for that.
    """

    values: NDArray
    missing: Mask | None = None
    alpha: NDArray | None = None
    is_masked: bool = False

    @classmethod
    def of(cls, array: NDArray, has_alpha: bool = False, nodata: float | None = None) -> "Raster":
        """NaN, infinity, huge marks, what a masked array masks and what alpha hides are missing."""
        colours = array[..., :-1] if has_alpha else array
        values = np.asarray(colours)
        raster = cls(values, alpha=np.asarray(array)[..., -1] if has_alpha else None)
        if np.ma.is_masked(colours):
            raster = raster.without(np.ma.getmaskarray(colours))
        if values.dtype.kind == "f" and not usable(np.array([values.min(), values.max()])).all():
            raster = raster.without(~usable(values))
        if nodata is not None:
            raster = raster.without(values == nodata)
        return raster if raster.alpha is None else raster.without(raster.alpha[..., None] == 0)

    def without(self, samples: Mask | None) -> "Raster":
        """Return it with these missing too."""
        if samples is None or not samples.any():
            return self
        missing = samples if self.missing is None else samples | self.missing
        values = np.where(missing, self.values.dtype.type(0), self.values)
        return replace(self, values=values, missing=np.broadcast_to(missing, values.shape))

    def masked_by(self, mask: NDArray | None) -> "Raster":
        """Return it without what a mask selects. That may be one plane for all of a stack."""
        if mask is None:
            return self
        sides = self.values.shape[:-1]
        samples = mask[..., None] if mask.shape in (sides, sides[-2:]) else mask
        if samples.shape[:-1] not in (sides, sides[-2:]):
            raise SparsecliError(f"`mask` has the shape {mask.shape}, and the image {sides}")
        chosen = selection(samples.reshape(-1, *samples.shape[-2:]))
        return replace(self.without(chosen.reshape(*samples.shape[:-1], 1)), is_masked=True)

    @cached_property
    def holes(self) -> Mask | None:
        """These pixels are missing in some channel."""
        return None if self.missing is None else np.asarray(self.missing.any(axis=-1))

    def parts(self, whole_colour: bool) -> list["Raster"]:
        """Return the parts that count as images: itself if it is RGB, else each channel."""
        if whole_colour and self.values.shape[-1] == 3:
            return [self]
        return [
            Raster(
                self.values[..., x, None],
                None if self.missing is None else self.missing[..., x, None],
            )
            for x in range(self.values.shape[-1])
        ]

    def filled(self) -> "Raster":
        """Return it with a smooth guess at what is missing, for methods that cannot do without."""
        if self.missing is None:
            return self
        planes = np.moveaxis(self.values, -1, 0).astype(np.result_type(self.values, "f"), order="C")
        flat = planes.reshape(-1, *planes.shape[-2:])
        fill_gaps(flat, np.moveaxis(self.missing, -1, 0).reshape(flat.shape))
        values = to_type(np.moveaxis(planes, 0, -1), self.values.dtype)
        return replace(self, values=values, missing=None)
