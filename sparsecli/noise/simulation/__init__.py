"""Making up the noise that real files have, to train the estimator and the denoisers on."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.camera import camera_shot
from sparsecli.noise.simulation.photons import composite_shot, photon_shot
from sparsecli.noise.simulation.scenes import graphic, ground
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
_PASTED_SHARE, _STAMPED_SHARE = 0.08, 0.15


def _box(side: int, sides: NDArray, rng: np.random.Generator) -> NDArray[np.bool_]:
    inside, (height, width) = np.zeros((side, side), bool), sides
    top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
    inside[top : top + height, left : left + width] = True
    return inside


def _clean_in(where: NDArray[np.bool_], picture: Matrix, shot: Shot) -> Shot:
    noisy, mean = (np.where(where, picture, planes) for planes in (shot.noisy, shot.mean))
    variance = None if shot.variance is None else shot.variance * ~where
    return Shot(noisy, mean, "uneven" if shot.kind == "white" else shot.kind, variance)


def _pasted(shot: Shot, rng: np.random.Generator) -> Shot:
    """A part of it on a clean ground, as on a slide or a poster."""
    channels, side, _ = shot.noisy.shape
    inside = _box(side, rng.integers(side // 3, side + 1, size=2), rng)
    return _clean_in(~inside, np.rint(WHITE * ground(channels, side, rng)), shot)


def _stamped(shot: Shot, rng: np.random.Generator) -> Shot:
    """With a clean patch on it: a scale bar, a caption, a blot or a hole that was bridged."""
    channels, side, _ = shot.noisy.shape
    inside, choice = _box(side, log_uniform(rng, 10, side / 2, 2).astype(int), rng), rng.random()
    if choice < 0.5:
        level = shot.noisy.mean(axis=(1, 2), keepdims=True) if choice < 0.35 else shot.noisy.min()
        return _clean_in(inside, np.full_like(shot.noisy, level), shot)
    picture = (ground if choice < 0.75 else graphic)(channels, side, rng)
    return _clean_in(inside, np.rint(WHITE * picture), shot)


def random_shot(
    images: list[Matrix], side: int, shares: Mapping[str, float], rng: np.random.Generator
) -> Shot:
    """From one of the `SOURCES`, drawn by their `shares`, with as many channels as `images`."""
    chances = np.array(list(shares.values()))
    name = rng.choice(list(shares), p=chances / chances.sum())
    shot = SOURCES[name](images, side, rng)
    if (choice := rng.random()) < _STAMPED_SHARE:
        return _stamped(shot, rng)
    return _pasted(shot, rng) if 1 - choice < _PASTED_SHARE * (1 + (name == "white")) else shot
