"""Training pairs from made-up cameras, whose noise is measured as `denoise` would measure it.

The model so learns to allow for what the measurement gets wrong.
"""

from functools import lru_cache

import numpy as np

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.imaging.resampling import resize
from sparsecli.learners.unrolled.camera import MARGIN, Camera
from sparsecli.learners.unrolled.examples import CROP, NEGLIGIBLE_NOISE, Batch, random_window
from sparsecli.noise.description import stabilisers_for
from sparsecli.noise.estimation import estimate_noise
from sparsecli.records.kinds import Matrix

_SIDE = 256 + 2 * MARGIN
# A sensor of many megapixels sees less detail in each than a small, sharp picture has.
_LARGEST_ZOOM = 4
# A shot costs more than a step of training, so each serves several, among a few recent ones.
_ITERATIONS_PER_SHOT, _RECENT = 12, 24
# Noise below this σ was lost in rounding to 8 bits, and another camera is tried.
_ROUNDING = 0.3


class Shots:
    def __init__(self, images: list[Matrix], seed: int) -> None:
        self._images, self._seed = images, seed
        self._shot = lru_cache(2 * _RECENT)(self._shoot)

    def _scene(self, rng: np.random.Generator) -> Matrix:
        image = self._images[rng.integers(len(self._images))]
        side = min(round(_SIDE / _LARGEST_ZOOM ** rng.random()), *image.shape[1:])
        return resize(random_window(image, side, rng).astype(np.float32), _SIDE, _SIDE)

    def _shoot(self, number: int) -> Batch:
        """Whole planes in units of the measured σ."""
        rng = np.random.default_rng([self._seed, number, 1])
        while True:
            shot, mean = Camera.random(rng).shoot(self._scene(rng), rng)
            bounds = finite_bounds(shot)
            if np.ptp(bounds) and (noise := estimate_noise(shot, bounds)).sigma > _ROUNDING:
                break
        channels = list(enumerate(stabilisers_for(shot, bounds, noise)))
        pair = [
            [each.forward(shot[..., at]), each.expected(mean[..., at])] for at, each in channels
        ]
        damaged, clean = mix(opponent_axes(3), np.array(pair, np.float32)).swapaxes(0, 1)
        return Batch(damaged, clean, NEGLIGIBLE_NOISE, spectrum=noise.spectrum)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch:
        shot = self._shot(iteration // _ITERATIONS_PER_SHOT + int(rng.integers(_RECENT)))
        corners = rng.integers(shot.clean.shape[1] - CROP + 1, size=(count, 2))
        damaged, clean = (
            np.stack([planes[:, y : y + CROP, x : x + CROP] for y, x in corners], axis=1)
            for planes in (shot.damaged, shot.clean)
        )
        level = clean.mean(axis=(2, 3), keepdims=True)
        return Batch(damaged - level, clean - level, shot.good_enough, spectrum=shot.spectrum)
