"""Filtering an image tile by tile, or a stack slab by slab, so that memory stays small."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.pixels import to_type

_TILE_SIDE, _COLUMN_SIDE, _SLAB_DEPTH = 1024, 192, 64
# However wide the margins are, they are at most this share of what they surround.
_MARGIN_SHARE = 0.25


@dataclass(frozen=True)
class Filter:
    """`work` maps (channels, [depth,] height, width) blocks, which have `margins` to spare."""

    work: Callable[[NDArray], NDArray]
    margins: Sequence[int]

    def _over_tiles(self, values: NDArray, side: int) -> NDArray:
        """Height and width come first."""
        out, margin = np.empty_like(values), max(self.margins[-2:])

        def make(tile: tiling.Tile) -> NDArray:
            block = self.work(np.moveaxis(values[tile.outer], (0, 1), (-2, -1)))
            return np.moveaxis(to_type(block, out.dtype), (-2, -1), (0, 1))

        side = max(side, int(margin / _MARGIN_SHARE))
        tiling.fill(out, tiling.tiles(values.shape, side, margin), make)
        return out

    def of_image(self, image: NDArray) -> NDArray:
        return self._over_tiles(image, _TILE_SIDE)

    def of_stack(self, planes: Sequence[NDArray]) -> Iterator[NDArray]:
        """Each of the (height, width, channels) planes in turn."""
        margin, depth = self.margins[0], len(planes)
        read = lru_cache(2 * margin + 1)(planes.__getitem__)
        count = -(-depth // max(_SLAB_DEPTH, int(margin / _MARGIN_SHARE)))
        for start, stop in pairwise(np.linspace(0, depth, count + 1, dtype=int).tolist()):
            seen = range(max(start - margin, 0), min(stop + margin, depth))
            slab = np.stack([np.moveaxis(read(at), -1, 0) for at in seen], axis=1)
            slab = self._over_tiles(np.moveaxis(slab, (2, 3), (0, 1)), _COLUMN_SIDE)
            yield from (slab[..., at - seen.start].copy() for at in range(start, stop))
