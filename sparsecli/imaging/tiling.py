"""Working on an image tile by tile, so that memory follows the tile and not the image."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Window = tuple[slice, slice]
Mirror = Literal["reflect", "symmetric", "wrap"]
# Tiles that start on this grid see a JPEG's blocks where the whole image has them.
ALIGNMENT = 8
# However wide the margins are, they are at most this share of what they surround.
MARGIN_SHARE = 0.25


@dataclass(frozen=True)
class Tile:
    """Gives the pixels in `inner`, and sees `margin` more on each side.

    At the image's edge it sees instead a mirror image `rim` pixels wide, or the opposite edge. In
    the arrays that its methods take, the image's rows and columns are the last two axes.
    """

    size: tuple[int, ...]
    inner: Window
    margin: int
    rim: int = 0

    def _reach(self, axis: int) -> tuple[slice, tuple[int, int]]:
        """Return what it sees of the image along an axis, and the rims before and after that."""
        span, length = self.inner[axis], self.size[axis]
        start, stop = max(span.start - self.margin, 0), min(span.stop + self.margin, length)
        return slice(start, stop), (
            self.rim if start == 0 else 0,
            self.rim if stop == length else 0,
        )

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

    def read(self, planes: NDArray, mirror: Mirror = "reflect") -> NDArray:
        """Return all that it sees. With no rim, that is a view."""
        (rows, down), (columns, across) = self._reach(0), self._reach(1)
        seen = planes[..., rows, columns]
        if not any(down + across):
            return seen
        if mirror == "wrap":
            down_to = np.arange(rows.start - down[0], rows.stop + down[1]) % self.size[0]
            along = np.arange(columns.start - across[0], columns.stop + across[1]) % self.size[1]
            return planes[..., down_to[:, None], along]
        return np.pad(seen, [*[(0, 0)] * (planes.ndim - 2), down, across], mirror)

    def trim(self, seen: NDArray) -> NDArray:
        """Return the inner part of an array that is laid out as `read` gives it."""
        (rows, columns), (top, left) = self.inner, self.corner
        return seen[
            ..., rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]

    def enlarged(self, size: tuple[int, ...]) -> Window:
        """Return the pixels that it gives of the image at another size."""
        rows, columns = (
            slice(span.start * new // old, span.stop * new // old)
            for span, old, new in zip(self.inner, self.size, size, strict=True)
        )
        return rows, columns

    def edges(self, size: tuple[int, ...]) -> list[NDArray]:
        """Return where those rows, and those columns, begin and end among the ones that it sees."""
        axes = zip(self.enlarged(size), self.size, size, self.corner, strict=True)
        return [np.arange(x.start, x.stop + 1) * old / new - start for x, old, new, start in axes]

    def nearest(self, seen: NDArray, size: tuple[int, ...]) -> NDArray:
        """Return, for each of those pixels, the one that it sees at their middle."""
        rows, columns = (((each[:-1] + each[1:]) / 2).astype(int) for each in self.edges(size))
        return seen.take(columns, axis=-1).take(rows, axis=-2)


def tiles(
    size: tuple[int, ...], side: int, margin: int = 0, rim: int = 0, alignment: int = 1
) -> list[Tile]:
    """Return equal tiles of about `side` at most, whatever the number of threads."""
    axes = []
    for length in size[:2]:
        starts = np.linspace(0, length, -(-length // side), endpoint=False, dtype=int)
        ends = [*(starts - starts % alignment).tolist(), length]
        axes.append([slice(start, stop) for start, stop in pairwise(ends)])
    return [Tile(size[:2], (rows, columns), margin, rim) for rows, columns in product(*axes)]
