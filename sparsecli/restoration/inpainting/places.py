"""Where the work lies: the tiles that have holes, and the holes that are wide."""

from collections.abc import Iterator

import numpy as np

from sparsecli.imaging import tiling
from sparsecli.imaging.masks import Mask, dilate

_TILE_SIDE = 512
# Wide holes in touching cells of this side are filled together.
_CELL = 32


def _around(mask: Mask, origin: tiling.Window) -> tiling.Window:
    """Return the least window that holds what is set in `mask`, itself the part at `origin`."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    top, left = origin[0].start, origin[1].start
    bottom, right = top + rows[-1] + 1, left + columns[-1] + 1
    return slice(top + rows[0], bottom), slice(left + columns[0], right)


def damaged_tiles(holes: Mask, margin: int, rim: int) -> list[tiling.Tile]:
    windows = (tile.inner for tile in tiling.tiles(holes.shape, _TILE_SIDE))
    tight = (_around(holes[window], window) for window in windows if holes[window].any())
    return [tiling.Tile(holes.shape, window, margin, rim) for window in tight]


def deep_in(unknown: Mask, reach: int) -> Mask | None:
    """Return the pixels that no known one is within `reach` of."""
    deep = np.zeros(unknown.shape, bool)
    found = False
    for tile in damaged_tiles(unknown, reach, 0):
        if (far := ~tile.trim(dilate(~tile.read(unknown), reach))).any():
            deep[tile.inner], found = far, True
    return deep if found else None


def regions(deep: Mask) -> Iterator[tiling.Window]:
    """Yield a window around each wide hole."""
    from scipy.ndimage import find_objects, label

    rows, columns = (np.arange(0, side, _CELL) for side in deep.shape)
    cells = np.logical_or.reduceat(np.logical_or.reduceat(deep, columns, axis=1), rows, axis=0)
    for down, across in find_objects(label(cells, np.ones((3, 3)))[0]):
        box = (
            slice(down.start * _CELL, down.stop * _CELL),
            slice(across.start * _CELL, across.stop * _CELL),
        )
        yield _around(deep[box], box)
