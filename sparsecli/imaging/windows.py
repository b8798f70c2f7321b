"""Random parts of images, and random numbers to spoil them with, for training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix

# Photographs have large flat areas, which teach little. This share of draws is the best of three.
_CHOOSY_SHARE = 0.5


def log_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> NDArray:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape)).astype(np.float32)


def random_window(
    image: Matrix, side: int, rng: np.random.Generator, recolour: bool = True
) -> Matrix:
    """Return a square of (channels, height, width) planes: turned, mirrored, maybe recoloured."""
    top, left = (rng.integers(length - side + 1) for length in image.shape[1:])
    window = np.rot90(image[:, top : top + side, left : left + side], int(rng.integers(4)), (1, 2))
    window = window[rng.permutation(len(window))] if recolour and rng.random() < 0.5 else window
    return window[:, :: rng.choice([-1, 1])]


def detailed_window(images: Sequence[Matrix], side: int, rng: np.random.Generator) -> Matrix:
    """Return a random window, more often from a large image and from where it has detail.

    An image that is too small gives all that it has.
    """
    chances = np.sqrt([image[0].size for image in images])
    draws = 3 if rng.random() < _CHOOSY_SHARE else 1
    chosen = rng.choice(len(images), draws, p=chances / chances.sum())
    windows = (random_window(images[at], min(side, *images[at].shape[1:]), rng) for at in chosen)
    return max(windows, key=lambda window: np.abs(np.diff(window[0, ::4, ::2])).mean())
