"""The planes of an array argument, and the array that their results add up to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import PlaneAxes, columns, looks_like_stack, plane_axes
from sparsecli.imaging.pixels import as_image, shaped_like
from sparsecli.io import gaps
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.image import Page
from sparsecli.io.lazy import Lazy
from sparsecli.records.kinds import Layout
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

# Nobody keeps a stack of planes that are smaller than this.
_LEAST_SIDE = 8

StackWork = Callable[[Sequence[NDArray]], Iterator[NDArray]]


@dataclass(frozen=True, eq=False)
class Planes:
    array: NDArray
    axes: str | None
    pages: list[Page]

    @classmethod
    def of(cls, image: Any, axes: str | None, is_stack: bool = False) -> "Planes":
        axes = "ZYX" if axes is None and is_stack and np.ndim(image) == 3 else axes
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

    def holding(self, planes: Iterator[NDArray]) -> NDArray:
        """With these as the pixels of each page in turn."""
        return self.joined(filtered(page, lambda _: next(planes)) for page in self.pages)

    def each(self, process: Callable[[Page, int], Page]) -> NDArray:
        """`process` takes a plane and its number."""
        if len(self.pages) == 1:
            return self.joined([process(self.pages[0], 0)])
        numbers = range(len(self.pages))
        return self.joined(ordered_map(lambda at: process(self.pages[at], at), numbers))


def filtered(page: Page, work: Callable[[NDArray], NDArray]) -> Page:
    return gaps.around_transparency(page, lambda seen: replace(seen, pixels=work(seen.pixels)))


def in_groups(work: StackWork, read: Callable[[int], Page], groups: NDArray) -> Iterator[NDArray]:
    """What `work` makes of each page in turn. It is given a row of `groups`, with NaN in gaps."""

    def plane(numbers: NDArray, at: int) -> NDArray:
        return gaps.as_filtered(read(int(numbers[at])))

    running: dict[int, Iterator[NDArray]] = {}
    for number, group in enumerate(np.argsort(groups, axis=None) // groups.shape[1]):
        numbers = groups[group]
        if number == numbers[0]:
            running[group] = work(Lazy(len(numbers), partial(plane, numbers)))
        yield next(running.pop(group) if number == numbers[-1] else running[group])


def along_depth(
    work: StackWork, read: Callable[[int], Page], along: PlaneAxes
) -> Iterator[NDArray]:
    """For a blur that has depth."""
    if (groups := columns(along)) is None:
        raise SparsecliError(
            "the blur has depth, but the image is no stack along Z or T; "
            "give a flat blur, or `axes`"
        )
    return in_groups(work, read, groups)
