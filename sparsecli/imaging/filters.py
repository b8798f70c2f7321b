"""Gaussian filters over the last two axes. SciPy's are slow to import, and slower to run."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix

# `blur` reaches no further than this many rows and columns.
REACH = 6


def blur(planes: Matrix, width: float) -> Matrix:
    """Return a narrow Gaussian blur, with zeros beyond the edges."""
    radius = min(REACH, int(3 * width))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2).astype(np.float32)
    for _ in range(2):
        source = np.ascontiguousarray(planes.swapaxes(-1, -2))
        planes = source.copy()
        for shift in range(1, radius + 1):
            scaled = taps[radius + shift] * source
            planes[..., shift:, :] += scaled[..., :-shift, :]
            planes[..., :-shift, :] += scaled[..., shift:, :]
    return planes / taps.sum() ** 2


@lru_cache(maxsize=32)
def _line_shares(length: int, width: float) -> Matrix:
    shares = blur(np.ones((2 * REACH + 1, length), np.float32), width)
    return shares[REACH].copy()


def inside_share(size: tuple[int, ...], width: float) -> Matrix:
    """Return how much of a narrow Gaussian around each pixel lies within a plane."""
    return np.outer(*(_line_shares(length, width) for length in size[-2:]))


def local_mean(planes: Matrix, width: float) -> Matrix:
    """Return a narrow Gaussian blur in which nothing beyond the edges counts."""
    return blur(planes, width) / inside_share(planes.shape, width)


@lru_cache(maxsize=8)
def _gaussian_matrix(length: int, width: float) -> Matrix:
    offsets = np.arange(-(radius := int(3 * width)), radius + 1)
    taps = np.exp(-0.5 * (offsets / width) ** 2)
    sources = np.pad(np.arange(length), radius, "symmetric")
    matrix, places = np.zeros((length, length), np.float32), np.arange(length)
    for start, tap in enumerate(taps / taps.sum()):
        matrix[places, sources[start : start + length]] += tap
    return matrix


def low_pass(planes: NDArray, width: float) -> NDArray:
    """Return a wide Gaussian blur of a tile. It is mirrored at the edges, so its sum is kept."""
    down, along = (_gaussian_matrix(length, width) for length in planes.shape[-2:])
    return down @ planes @ along
