"""The tint that clipping gives to noise: near black its mean is too bright, near white too dark."""

import math

import numpy as np
from numpy.typing import NDArray

# Distances of a clean value from the bound, in σ, and the mean distance of its clipped copies.
_CLEAN = np.linspace(0, 3.5, 57)
_CLIPPED = np.array(
    [x * math.erfc(-x / 2**0.5) / 2 + math.exp(-x * x / 2) / math.tau**0.5 for x in _CLEAN]
)


def tint(noisy: NDArray, denoised: NDArray) -> NDArray:
    """Return how much of each denoised value is due to clipping.

    Both are (channels, height, width) distances from the bound, in σ. There is no tint unless more
    pixels lie at the bound than just beside it.
    """
    at_bound, near = (np.count_nonzero(noisy <= each, axis=(1, 2)) for each in (0, 1 / 8))
    piles_up = (at_bound > 3) & (at_bound > near - at_bound)
    return piles_up[:, None, None] * np.interp(denoised, _CLIPPED, _CLIPPED - _CLEAN, right=0)
