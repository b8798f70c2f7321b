"""Making up the noise that real files have, to train the estimator and the denoisers on."""

from collections.abc import Callable, Mapping

import numpy as np

from sparsecli.noise.simulation.camera import camera_shot
from sparsecli.noise.simulation.photons import composite_shot, photon_shot
from sparsecli.noise.simulation.scenes import ground
from sparsecli.noise.simulation.shot import WHITE, Shot
from sparsecli.noise.simulation.synthetic import (
    clean_shot,
    compressed_shot,
    correlated_shot,
    resized_shot,
    white_shot,
)
from sparsecli.records.kinds import Matrix

SOURCES: dict[str, Callable[[list[Matrix], int, np.random.Generator], Shot]] = {
    "clean": clean_shot,
    "white": white_shot,
    "camera": camera_shot,
    "photons": photon_shot,
    "composite": composite_shot,
    "correlated": correlated_shot,
    "resized": resized_shot,
    "compressed": compressed_shot,
}
_PASTED_SHARE = 0.08


def _pasted(shot: Shot, rng: np.random.Generator) -> Shot:
    """A part of it on a clean ground, as on a slide or a poster."""
    channels, side, _ = shot.noisy.shape
    inside = np.zeros((side, side), bool)
    height, width = rng.integers(side // 3, side + 1, size=2)
    top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
    inside[top : top + height, left : left + width] = True
    around = np.rint(WHITE * ground(channels, side, rng))
    noisy, mean = (np.where(inside, planes, around) for planes in (shot.noisy, shot.mean))
    variance = None if shot.variance is None else shot.variance * inside
    return Shot(noisy, mean, "uneven" if shot.kind == "white" else shot.kind, variance)


def random_shot(
    images: list[Matrix], side: int, shares: Mapping[str, float], rng: np.random.Generator
) -> Shot:
    """From one of the `SOURCES`, drawn by their `shares`, with as many channels as `images`."""
    chances = np.array(list(shares.values()))
    name = rng.choice(list(shares), p=chances / chances.sum())
    shot = SOURCES[name](images, side, rng)
    return _pasted(shot, rng) if rng.random() < _PASTED_SHARE * (1 + (name == "white")) else shot
