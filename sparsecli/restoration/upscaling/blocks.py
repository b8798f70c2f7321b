"""Telling that a picture has the blocks and the ripples of lossy compression."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.noise.estimation import estimate_noise

# Steps between blocks are this many times the others, and so many standard errors above them.
_STEEPER, _SURE = 1.1, 4
_SAMPLED_LINES = 256


def _has_grid(plane: NDArray) -> bool:
    """Return whether, along its rows, every eighth step stands out."""
    lines = plane[:: len(plane) // _SAMPLED_LINES + 1].astype(np.float32)
    steps = np.sqrt(np.abs(np.nan_to_num(np.diff(lines)))).mean(axis=0)
    if (count := len(steps) // BLOCK_SIDE) < 3:
        return False
    phases = steps[: count * BLOCK_SIDE].reshape(count, BLOCK_SIDE)
    rises = phases[:, phases.mean(axis=0).argmax()] - np.median(phases, axis=1)
    return rises.mean() > max((_STEEPER**0.5 - 1) * phases.mean(), _SURE * rises.std() / count**0.5)


def is_compressed(planes: NDArray, is_lossy_file: bool) -> bool:
    """Return whether two say so, of its file, a grid of blocks, and the estimator of noise."""
    if len(planes) not in (1, 3):
        return False
    brightness = planes[len(planes) // 2]
    votes = is_lossy_file + (_has_grid(brightness) and _has_grid(brightness.T))
    return votes == 2 or (votes == 1 and estimate_noise(planes).traits.compression > 0.5)
