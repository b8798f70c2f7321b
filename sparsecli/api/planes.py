"""The planes of an array argument, and the array that their results add up to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.axes import PlaneAxes, looks_like_stack, plane_axes
from sparsecli.imaging.pixels import as_image, shaped_like
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.image import Page
from sparsecli.records.kinds import Layout
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

# Nobody keeps a stack of planes that are smaller than this.
_LEAST_SIDE = 8


@dataclass(frozen=True, eq=False)
class Planes:
    array: NDArray
    axes: str | None
    pages: list[Page]

    @classmethod
    def of(cls, image: Any, axes: str | None) -> "Planes":
        if axes is not None and not isinstance(image, Layout):
            return cls(array := np.asarray(image), axes, pages_of(array, axes))
        pixels = as_image(image)
        if looks_like_stack(pixels.shape) and min(pixels.shape[1:]) >= _LEAST_SIDE:
            listener().warn(
                f"an array of {pixels.shape} is taken as an image of {pixels.shape[2]} channels; "
                "give `axes='ZYX'` if it is a stack, or else `axes='YXC'`"
            )
        return cls(np.asarray(image), None, [Page(pixels)])

    @property
    def along(self) -> PlaneAxes:
        return plane_axes(self.axes, self.array.shape) if self.axes else ()

    def joined(self, pages: Iterable[Page]) -> NDArray:
        if self.axes is None:
            return shaped_like(next(iter(pages)).pixels, self.array)
        return array_of(list(pages), self.axes, self.array.shape)

    def each(self, process: Callable[[Page, int], Page]) -> NDArray:
        """`process` takes a plane and its number."""
        if len(self.pages) == 1:
            return self.joined([process(self.pages[0], 0)])
        numbers = range(len(self.pages))
        return self.joined(ordered_map(lambda at: process(self.pages[at], at), numbers))
