"""Telling that a picture has the blocks and the ripples of lossy compression."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.dct import BLOCK_SIDE, block_cosines
from sparsecli.noise.estimation import estimate_noise

_SAMPLED_SIDE, _FEWEST_BLOCKS = 512, 16
# In levels of 255: what rounding leaves of a cosine that was 0, and the least of a busy block.
_ROUNDING, _BUSY = 0.7, 20
# On JPEG's grid, so much more of a busy block's cosines vanish than beside it.
_MORE_ZEROS = 0.15
# A graphic that was enlarged by repeating its pixels has no steps at all between some columns.
_LEAST_STEP = 0.2


def _share_of_zeros(plane: NDArray) -> float:
    cosines = np.abs(block_cosines(plane, BLOCK_SIDE)).reshape(-1, BLOCK_SIDE**2)[:, 1:]
    busy = cosines[cosines.max(axis=1) > _BUSY]
    return float(np.mean(busy < _ROUNDING)) if len(busy) >= _FEWEST_BLOCKS else np.nan


def _was_jpeg(planes: NDArray) -> bool:
    """Return whether 8-bit planes still have the cosines that JPEG set to zero."""
    if planes.dtype != np.uint8 or min(planes.shape[1:]) < 2 * BLOCK_SIDE:
        return False
    starts = (
        max(side - _SAMPLED_SIDE, 0) // 2 // BLOCK_SIDE * BLOCK_SIDE for side in planes.shape[1:]
    )
    middle = planes[:, *(slice(x, x + _SAMPLED_SIDE) for x in starts)].astype(np.float32)
    [plane] = from_rgb(middle, "gray") if len(middle) == 3 else middle
    steps = np.abs(np.diff(plane)).mean(axis=0)
    by_column = [steps[at::BLOCK_SIDE].mean() for at in range(BLOCK_SIDE)]
    if min(by_column) < _LEAST_STEP * max(by_column):
        return False
    return _share_of_zeros(plane) > _share_of_zeros(plane[3:, 3:]) + _MORE_ZEROS


def is_compressed(planes: NDArray, is_lossy_file: bool) -> bool:
    """Return whether the planes were compressed, and that is the most of their noise."""
    if len(planes) not in (1, 3) or not (is_lossy_file or _was_jpeg(planes)):
        return False
    return estimate_noise(planes).traits.compression > 0.5
