"""A first scene for small bright things on a dark ground, such as beads or stars.

The denoiser knows photographs, and from a blurred start it would flatten their peaks.
"""

import numpy as np

from sparsecli.imaging.fourier import Convolver
from sparsecli.records.kinds import Matrix

_ROUNDS = 40
# Such an image's mean lies within this share of its range from its least value.
_DARK = 0.1
# In units of the noise.
_GLOW = 0.1


def has_spots(image: Matrix) -> bool:
    return bool(image.mean() - image.min() < _DARK * np.ptp(image))


def gathered(image: Matrix, scene: Matrix, lens: Convolver) -> Matrix:
    """Richardson–Lucy on the light above the ground: x ← x · Kᵀ(y / Kx) / Kᵀ1."""
    ground = np.quantile(image, 0.25, axis=tuple(range(1, image.ndim)), keepdims=True)
    light, gathering = ((each - ground).clip(0) + _GLOW for each in (image, scene))
    seen = lens.spread(np.ones_like(image)).clip(0) + 1e-3
    for _ in range(_ROUNDS):
        gathering *= (
            lens.spread(light / lens.image_of(gathering).clip(_GLOW / 2)).clip(0) + 1e-3
        ) / seen
    return (gathering + ground).astype(np.float32)
