"""The tint that clipping gives to noise: near black its mean is too bright, near white too dark."""

import math

import numpy as np
from numpy.typing import NDArray

# Distances of a clean value from the bound, in σ, and the mean distance of its clipped copies.
_CLEAN = np.linspace(0, 3.5, 57)
_CLIPPED = np.array(
    [x * math.erfc(-x / 2**0.5) / 2 + math.exp(-x * x / 2) / math.tau**0.5 for x in _CLEAN]
)


def piles_up(channel: NDArray, bound: float, sigma: float) -> bool:
    """Whether more pixels lie exactly at the darkest or brightest value than just beside it."""
    at_bound = np.count_nonzero(channel == bound)
    near = np.count_nonzero((channel >= bound - sigma / 8) & (channel <= bound + sigma / 8))
    return bool(at_bound > 3 and at_bound > near - at_bound)


def tint(distances: NDArray, sigmas: NDArray) -> NDArray:
    """How much of a denoised value's distance from the bound is due to clipping."""
    near, out = distances < _CLIPPED[-1] * sigmas, np.zeros_like(distances)
    sigmas = np.broadcast_to(sigmas, near.shape)[near]
    out[near] = sigmas * np.interp(distances[near] / sigmas, _CLIPPED, _CLIPPED - _CLEAN)
    return out
