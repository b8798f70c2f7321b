"""Richardson (1972) and Lucy (1974): the likeliest scene of light, if its photons are counted."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.operators import Blur
from sparsecli.records.kinds import Matrix

# What the image sees less of than this share is left near its first guess.
_UNSEEN = 1e-4
_TINY = 1e-6


def reference(image: NDArray, blurring: NDArray, scene: NDArray, iterations: int) -> NDArray:
    """Return the scene after rounds of `x ← x · Kᵀ(y / Kx) / Kᵀ1`.

    The matrix K has no rows for what lies beyond the frame, so nothing is assumed there.
    """
    for _ in range(iterations):
        scene = scene * (blurring.T @ (image / (blurring @ scene))) / blurring.sum(axis=0)
    return scene


def rounds(
    image: Matrix,
    known: NDArray[np.bool_],
    blur: Blur,
    ground: NDArray | float = 0.0,
    accelerated: bool = False,
) -> Iterator[Matrix]:
    """Yield the light above an even `ground` after each round, from an even start.

    Acceleration goes on along the last change of its logarithm (after Biggs and Andrews, 1997).
    """
    axes, weights = tuple(range(1, image.ndim)), known.astype(np.float32)
    counts = weights * image.clip(0)
    seen = blur.adjoint(weights).clip(0) + _UNSEEN
    level = (weights * (image - ground).clip(0)).mean(axes, keepdims=True) + _TINY
    scene = ahead = np.broadcast_to(level, seen.shape).astype(np.float32)
    unseen, inverse, least = np.float32(_UNSEEN), 1 / seen, _TINY * level
    for done in count():
        gains = blur.adjoint(counts / np.maximum(blur.forward(ahead) + ground, least))
        gains += unseen
        gains *= inverse
        gains *= ahead
        before, scene = scene, np.maximum(gains, least, out=gains)
        yield (ahead := scene)
        if accelerated:
            ahead = scene * (scene / before).clip(0.5, 2) ** (done / (done + 3))
