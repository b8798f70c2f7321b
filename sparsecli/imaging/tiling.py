"""Working on an image tile by tile, so that memory follows the tile and not the image."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    """Gives the pixels in `inner`, and sees `margin` more on each side.

    At the image's edge it sees instead a mirror image `rim` pixels wide.
    """

    size: tuple[int, ...]
    inner: Window
    margin: int
    rim: int

    def _reach(self, axis: int) -> tuple[slice, tuple[int, int]]:
        span, length = self.inner[axis], self.size[axis]
        start, stop = max(span.start - self.margin, 0), min(span.stop + self.margin, length)
        return slice(start, stop), (self.rim * (start == 0), self.rim * (stop == length))

    @property
    def outer(self) -> Window:
        """What it sees of the image itself."""
        return self._reach(0)[0], self._reach(1)[0]

    @property
    def corner(self) -> tuple[int, int]:
        """Where the first pixel that it sees would lie in the image."""
        top, left = (span.start - before for span, (before, _) in map(self._reach, (0, 1)))
        return top, left

    @property
    def pixels(self) -> list[NDArray[np.int64]]:
        """The image's rows that it sees, and its columns."""
        reaches = map(self._reach, (0, 1))
        return [np.pad(np.arange(span.start, span.stop), rim, "reflect") for span, rim in reaches]

    def read(self, image: NDArray, mirror: Any = "reflect") -> NDArray:
        """All that the tile sees of an array whose first axes are the image's."""
        (rows, down), (columns, across) = self._reach(0), self._reach(1)
        return np.pad(image[rows, columns], [down, across, *[(0, 0)] * (image.ndim - 2)], mirror)

    def trim(self, seen: NDArray) -> NDArray:
        """The inner part of an array laid out as `read` gives it."""
        window = []
        for axis, inner in enumerate(self.inner):
            outer, (before, _) = self._reach(axis)
            start = inner.start - outer.start + before
            window.append(slice(start, start + inner.stop - inner.start))
        return seen[tuple(window)]


def tiles(size: tuple[int, ...], side: int, margin: int = 0, rim: int = 0) -> list[Tile]:
    """Equal tiles of at most `side`, whatever the number of threads."""
    cuts = (np.linspace(0, length, -(-length // side) + 1, dtype=int) for length in size[:2])
    axes = [[slice(*pair) for pair in pairwise(ends.tolist())] for ends in cuts]
    return [Tile(size[:2], (rows, columns), margin, rim) for rows, columns in product(*axes)]


def each(parts: list[Tile], work: Callable[[Tile], None]) -> None:
    for done, _ in enumerate(ordered_map(work, parts), 1):
        listener().progress(done, len(parts))


def fill(out: NDArray, parts: list[Tile], make: Callable[[Tile], NDArray]) -> None:
    """Write to `out` the inner part of what `make` gives for each tile."""

    def write(tile: Tile) -> None:
        out[tile.inner] = tile.trim(make(tile))

    each(parts, write)
