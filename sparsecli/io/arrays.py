"""An array with named axes as pages, and back."""

from collections.abc import Sequence

from numpy.typing import NDArray

from sparsecli.imaging.axes import joined, resized, split
from sparsecli.io.image import Page, split_alpha


def pages_of(array: NDArray, axes: str) -> list[Page]:
    """The last of two or four samples is alpha."""
    return [Page(*split_alpha(plane, plane.shape[2] in (2, 4))) for plane in split(array, axes)]


def array_of(pages: Sequence[Page], axes: str, shape: Sequence[int]) -> NDArray:
    """`shape` is that of the array that the pages came from. Their size may have changed since."""
    planes = [page.samples() for page in pages]
    return joined(planes, axes, resized(axes, tuple(shape), planes[0]))
