"""Removing the noise of cameras, microscopes and JPEG, as the estimator describes it.

The model so learns to allow for what the estimator gets wrong.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import N_BANDS
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.tasks.white_noise import WhiteNoise
from sparsecli.noise.estimation import estimate_noise
from sparsecli.noise.simulation import random_shot
from sparsecli.records.kinds import Matrix

_SIDE = 176
# By the number of channels.
_SHARES = {
    1: {"photons": 58, "compressed": 20, "resized": 8, "correlated": 5, "camera": 5, "white": 4},
    3: {"camera": 62, "compressed": 14, "resized": 8, "correlated": 6, "photons": 5, "white": 5},
}
# A shot costs as much as training on it, so each serves several crops, among a few recent ones.
_CROPS_PER_SHOT, _RECENT = 6, 96
# The estimator errs more on real noise than on the noise that it was trained on.
_DOUBT = 0.1
# Of the steps at full size, only one in so many sees chroma, which has little fine detail.
_CHROMA_EVERY = 3
_NEGLIGIBLE_NOISE = 0.01


class RealNoise(WhiteNoise):
    def __init__(self, images: list[Matrix], seed: int) -> None:
        super().__init__(images, seed)
        self._shot = lru_cache(2 * _RECENT)(self._shoot)

    def layout(self, steps: int) -> NDArray:
        layout = super().layout(steps)
        fine = np.flatnonzero(layout[:, 0] == 1)
        layout[np.delete(fine, np.s_[::_CHROMA_EVERY]), 1] = 1
        return layout

    def _shoot(self, number: int) -> tuple[Matrix, NDArray]:
        """The noisy planes, the clean ones and the levels, stacked; and the spectrum."""
        rng = np.random.default_rng([self.seed, number, 1])
        while True:
            shot = random_shot(self.images, _SIDE, _SHARES[self.channels], rng)
            image = np.moveaxis(shot.noisy, 0, -1)
            if (noise := estimate_noise(image, finite_bounds(image), shot.quantisation)).sigma:
                break
        pixels, axes = np.arange(_SIDE), opponent_axes(self.channels)
        levels = noise.levels.at(pixels, pixels) if noise.levels else np.ones((_SIDE, _SIDE))
        noisy, mean = (mix(axes, planes) / noise.sigma for planes in (shot.noisy, shot.mean))
        spectrum = np.ones((self.channels, N_BANDS)) if noise.spectrum is None else noise.spectrum
        return np.concatenate([noisy, mean, [levels + 1e-3]], dtype=np.float32), spectrum

    def _crop(self, first_shot: int, rng: np.random.Generator) -> tuple[Matrix, NDArray]:
        stack, spectrum = self._shot(first_shot + int(rng.integers(_RECENT)))
        corners = rng.integers(_SIDE - self.side + 1, size=(2, 2))
        crops = (stack[:, y : y + self.side, x : x + self.side] for y, x in corners)
        crop = np.rot90(max(crops, key=lambda each: each[-1].mean()), int(rng.integers(4)), (1, 2))
        return crop, spectrum * rng.lognormal(0, _DOUBT / 2, spectrum.shape)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch:
        """In units of each shot's σ."""
        drawn = [self._crop(iteration * count // _CROPS_PER_SHOT, rng) for _ in range(count)]
        crops, spectra = zip(*drawn, strict=True)
        noisy, clean, levels = np.split(np.stack(crops, axis=1), [self.channels, -1])
        middle = clean.mean(axis=(2, 3), keepdims=True)
        return Batch(
            noisy - middle, clean - middle, _NEGLIGIBLE_NOISE, spectra=np.array(spectra, "f"),
            levels=levels[0] * rng.lognormal(0, _DOUBT, (count, 1, 1)).astype(np.float32),
        )  # fmt: skip
