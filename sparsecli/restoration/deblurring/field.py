"""A blur that may vary over the picture: a PSF for each cell of a grid, and their blend."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.psf import Psf
from sparsecli.imaging.tiling import Tile, Window

# One cell fades into the next over this share of its side.
_FADE = 0.3


@dataclass(frozen=True)
class Field:
    """`overall` stands for the whole. `cells` has rows of PSFs, if it varies."""

    overall: Psf
    cells: tuple[tuple[Psf, ...], ...] = ()

    @property
    def margins(self) -> list[int]:
        """A block sees some context beyond twice the blur's reach."""
        psfs = [self.overall, *(psf for row in self.cells for psf in row)]
        reach = np.max([psf.reach for psf in psfs], axis=0)
        return (2 * reach + (3, 16, 16)[-len(reach) :]).tolist()

    def parts(self, tile: Tile) -> Iterator[tuple[Psf, Window, NDArray]]:
        """Yield each PSF that has a say in a tile, a window of what that sees, and its weights."""
        if not self.cells:
            yield self.overall, (slice(None), slice(None)), np.ones((1, 1), np.float32)
            return
        counts = len(self.cells), len(self.cells[0])
        down, across = map(_shares, tile.pixels, tile.size, counts)
        margin = max(self.margins)
        for row, column in np.ndindex(counts):
            weights = np.outer(down[row], across[column])
            if tile.trim(weights).any():
                used = map(np.flatnonzero, (down[row], across[column]))
                rows, columns = (slice(max(x[0] - margin, 0), x[-1] + 1 + margin) for x in used)
                yield self.cells[row][column], (rows, columns), weights[rows, columns]


def _shares(pixels: NDArray, length: int, count: int) -> NDArray:
    """Return each cell's share of these pixels along one axis, as (cells, pixels)."""
    beyond = (pixels + 0.5) * count / length - np.arange(1, count)[:, None]
    passed = np.pad(
        (beyond / _FADE + 0.5).clip(0, 1), [(1,), (0,)], constant_values=[(1, 0), (0, 0)]
    )
    return -np.diff(passed, axis=0).astype(np.float32)
