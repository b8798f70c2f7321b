"""Going between a plane's pixels and its 8×8 blocks."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.records.kinds import Matrix


def in_whole_blocks(planes: NDArray) -> NDArray:
    """Return the planes, mirrored on to the end of their last blocks."""
    ends = [(0, -side % BLOCK_SIDE) for side in planes.shape[-2:]]
    return np.pad(planes, [*[(0, 0)] * (planes.ndim - 2), *ends], "symmetric")


@lru_cache(maxsize=8)
def _interpolation(length: int) -> Matrix:
    count = -(-length // BLOCK_SIDE)
    places = ((np.arange(length) + 0.5) / BLOCK_SIDE - 0.5).clip(0, count - 1)
    return (1 - np.abs(places[:, None] - np.arange(count))).clip(0).astype(np.float32)


def at_pixels(blocks: Matrix, size: tuple[int, ...]) -> Matrix:
    """Return a value for each pixel of a plane of this size, from one for each of its blocks."""
    return _interpolation(size[-2]) @ blocks @ _interpolation(size[-1]).T
