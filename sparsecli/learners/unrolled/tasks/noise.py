"""Removing noise: white noise of a stated level, made-up real noise, and that of real pairs."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sparsecli.imaging.windows import log_uniform, random_window
from sparsecli.learners.tiles import TrainingSet
from sparsecli.learners.unrolled.batches import NoisyBatch
from sparsecli.learners.unrolled.noisy_crops import crop_of, misjudge
from sparsecli.learners.unrolled.task import Task
from sparsecli.models.unet.weights import weights_of
from sparsecli.noise.description import Noise, Source
from sparsecli.noise.estimation import estimate_noise
from sparsecli.noise.simulation import random_shot
from sparsecli.noise.simulation.overlays import with_overlay
from sparsecli.noise.simulation.shot import WHITE, Shot, white_like
from sparsecli.noise.simulation.synthetic import picture
from sparsecli.noise.spectrum import SIDE as SPECTRUM_SIDE
from sparsecli.records.kinds import Matrix, Model

if TYPE_CHECKING:
    from sparsecli.learners.unrolled.trainer import Trainer

_SHOT_SIDE = 160
# By the number of channels.
_SHARES = {
    1: {"photons": 42, "compressed": 18, "speckle": 10, "white": 10, "resized": 4, "correlated": 6,
        "camera": 3, "raw": 2, "uneven": 1},
    3: {"camera": 64, "raw": 11, "compressed": 10, "white": 8, "correlated": 8, "resized": 4,
        "photons": 8, "uneven": 1},
}  # fmt: skip
# A shot costs as much as training on it, so each serves several crops, among a few recent ones.
_CROPS_PER_SHOT, _RECENT = 5, 200
# Ranges of σ, where the image spans 255.
_STRONG, _FAINT, _SHARE_OF_FAINT = (10, 65), (1.5, 10), 0.17
# Where all the images are pairs. The rest is made up, so that the model stays of general use.
_MOST_PAIRS = 0.85


def _shot_side(pair: Matrix) -> int:
    return min(_SHOT_SIDE, min(pair.shape[1:]) // SPECTRUM_SIDE * SPECTRUM_SIDE)


class AnyNoise(Task):
    command, architecture, usual_steps = "denoise", "unet", 15
    share_of_white: ClassVar[float] = 0.55

    def __init__(self, examples: TrainingSet, seed: int) -> None:
        super().__init__(examples, seed)
        self._shot, self._source = lru_cache(2 * _RECENT)(self._shoot), cache(self._find_source)
        self.side = min([self.side, *(_shot_side(pair) for pair in self.pairs)])
        self._share_of_pairs = _MOST_PAIRS * examples.share_of_pairs

    def trainer(self, steps: int, n_atoms: int, init: Model | None) -> "Trainer":
        from sparsecli.learners.unrolled.unet_trainer import UNetTrainer, first_weights

        if init is not None:
            return UNetTrainer(weights_of(init)._asdict())
        return UNetTrainer(first_weights(steps, n_atoms, self.channels, self.seed))

    def _find_source(self, number: int) -> Source:
        """Return what the estimator makes of a pair's noise, as it will when the model is used."""
        source = estimate_noise(self.pairs[number][: self.channels]).source
        return "correlated" if source == "none" else source

    def _real_shot(self, rng: np.random.Generator) -> Shot:
        pair = self.pairs[number := int(rng.integers(len(self.pairs)))]
        noisy, clean = np.split(
            WHITE * random_window(pair, _shot_side(pair), rng, recolour=False), 2
        )
        return with_overlay(Shot(noisy, clean, self._source(number)), rng)

    def _shoot(self, number: int) -> tuple[Shot, Noise]:
        rng = np.random.default_rng([self.seed, number, 1])
        while True:
            if rng.random() < self._share_of_pairs:
                shot = self._real_shot(rng)
            else:
                shot = random_shot(self.images, _SHOT_SIDE, _SHARES[self.channels], rng)
            noise = shot.noise()
            if noise.sigma > 0.05:
                return shot, noise

    def _real_crop(self, first_shot: int, rng: np.random.Generator) -> NoisyBatch:
        shot, noise = self._shot(first_shot + int(rng.integers(_RECENT)))
        return crop_of(shot, noise, misjudge(noise, rng), self.side, rng)

    def _white_crop(self, rng: np.random.Generator) -> NoisyBatch:
        sigma = log_uniform(rng, *_FAINT if rng.random() < _SHARE_OF_FAINT else _STRONG)
        clean = picture(self.images, self.side, rng, graphics=0.03)
        shot = Shot(clean + sigma * white_like(clean, rng), clean, "white")
        noise = Noise.white(float(sigma), self.channels)
        return crop_of(
            shot.in_8_bits() if rng.random() < 0.15 else shot, noise, noise, self.side, rng
        )

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> NoisyBatch:
        first_shot = int(iteration * count * (1 - self.share_of_white) / _CROPS_PER_SHOT)
        whites = int(count * self.share_of_white + rng.random())
        crops = [self._white_crop(rng) for _ in range(whites)]
        crops += [self._real_crop(first_shot, rng) for _ in range(count - whites)]
        return NoisyBatch(*map(np.stack, zip(*crops, strict=True)))


class WhiteNoise(AnyNoise):
    share_of_white = 1.0


class RealNoise(AnyNoise):
    share_of_white = 0.0
