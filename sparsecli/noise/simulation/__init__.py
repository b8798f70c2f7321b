"""Making up the noise that real files have, to train the estimator and the denoisers on."""

from collections.abc import Callable, Mapping

import numpy as np

from sparsecli.noise.simulation import camera, photons, speckle, synthetic
from sparsecli.noise.simulation.overlays import with_overlay
from sparsecli.noise.simulation.shot import Shot
from sparsecli.records.kinds import Matrix

SIMULATORS: dict[str, Callable[[list[Matrix], int, np.random.Generator], Shot]] = {
    "clean": synthetic.clean_shot,
    "white": synthetic.white_shot,
    "uneven": synthetic.uneven_shot,
    "correlated": synthetic.correlated_shot,
    "resized": synthetic.resized_shot,
    "compressed": synthetic.compressed_shot,
    "camera": camera.camera_shot,
    "raw": camera.raw_shot,
    "photons": photons.photon_shot,
    "composite": photons.composite_shot,
    "speckle": speckle.speckle_shot,
}


def random_shot(
    images: list[Matrix], side: int, shares: Mapping[str, float], rng: np.random.Generator
) -> Shot:
    """Return a shot from one of the `SIMULATORS`, drawn by their `shares`.

    It has as many channels as `images`, and `side` must be a multiple of 16.
    """
    chances = np.array(list(shares.values()))
    name = rng.choice(list(shares), p=chances / chances.sum())
    return with_overlay(SIMULATORS[name](images, side, rng), rng)
