"""A first scene for small bright things on a dark ground, such as beads or stars.

The denoiser knows photographs, and from a blurred start it would flatten their peaks.
"""

import numpy as np

from sparsecli.imaging.operators import Operator
from sparsecli.records.kinds import Matrix

_ROUNDS = 40
# Such an image's mean lies within this share of its range from its least value.
_DARK = 0.1
# In units of the noise.
_GLOW = 0.1


def has_spots(image: Matrix) -> bool:
    return bool(image.mean() - image.min() < _DARK * np.ptp(image))


def richardson_lucy(image: Matrix, scene: Matrix, blur: Operator) -> Matrix:
    """Return the scene after rounds of `x ← x · Kᵀ(y / Kx) / Kᵀ1` on the light above the ground."""
    ground = np.quantile(image, 0.25, axis=tuple(range(1, image.ndim)), keepdims=True)
    light, estimate = ((each - ground).clip(0) + _GLOW for each in (image, scene))
    seen = blur.adjoint(np.ones_like(image)).clip(0) + 1e-3
    for _ in range(_ROUNDS):
        ratios = light / blur.forward(estimate).clip(_GLOW / 2)
        estimate *= (blur.adjoint(ratios).clip(0) + 1e-3) / seen
    return (estimate + ground).astype(np.float32)
