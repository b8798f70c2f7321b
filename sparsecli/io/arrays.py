"""An array with named axes as pages, and back."""

from collections.abc import Sequence

from numpy.typing import NDArray

from sparsecli.imaging.axes import joined, resized, split
from sparsecli.io.image import Page, split_alpha


def pages_of(array: NDArray, axes: str) -> list[Page]:
    """Return a page for each plane of the array. The last of two or four samples is alpha."""
    return [Page(*split_alpha(plane, plane.shape[2] in (2, 4))) for plane in split(array, axes)]


def array_of(pages: Sequence[Page], axes: str, shape: Sequence[int]) -> NDArray:
    """Return the pages as one array. `shape` is the one that they had before any resizing."""
    planes = [page.samples() for page in pages]
    return joined(planes, axes, resized(axes, tuple(shape), planes[0]))
