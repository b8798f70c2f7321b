"""Made-up speckle: optical coherence tomography, ultrasound and radar."""

import numpy as np

from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import layers, photograph, specimen
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, row_noise
from sparsecli.records.kinds import Matrix

_QUANTILES = (np.arange(48) + 0.5) / 48


def _speckle(side: int, looks: int, rng: np.random.Generator) -> Matrix:
    """Return the mean intensity of some fields of random phase, with a mean of 1."""
    down, along = log_uniform(rng, 0.25, 0.6 if rng.random() < 0.6 else 1.8, 2)
    fields = blur(rng.standard_normal((2 * looks, side, side), np.float32), (down, along))
    intensity = np.square(fields).mean(axis=0)
    if rng.random() < 0.55:  # Motion and multiple scattering add coarser changes.
        coarse = blur(rng.standard_normal((side, side)), tuple(log_uniform(rng, 0.6, 5, 2)))
        intensity *= np.exp(coarse / coarse.std() * rng.uniform(0.05, 0.45))
    if rng.random() < 0.3:
        intensity *= np.exp(row_noise((side, side), rng) / 3)
    return intensity / intensity.mean()


def speckle_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return speckle as an intensity, an amplitude or in decibels. Its truth is their mean."""
    choice = rng.random()
    if choice < 0.45:
        scene = layers(side, rng)
    elif choice < 0.7:
        scene = specimen(images, side, rng)
    else:
        scene = photograph(images, side, rng, float(log_uniform(rng, 1, 3)))[:1]
    power = rng.choice([0.02, 0.25, 0.5, 1], p=[0.45, 0.15, 0.25, 0.15])
    light = (log_uniform(rng, 4, 300 if power < 0.5 else 40) ** scene[0].clip(0, 1.3)) ** power
    speckle = _speckle(side, int(log_uniform(rng, 1, 8)) if rng.random() < 0.4 else 1, rng) ** power
    low, high = np.quantile(light * speckle, [rng.uniform(0, 0.08), rng.uniform(0.995, 1)])

    def shown(values: Matrix) -> Matrix:
        return (WHITE * (values - low) / (high - low)).clip(0, WHITE).astype(np.float32)

    # The mean and the variance of what is shown, for a table of brightnesses.
    table = np.linspace(light.min(), light.max(), 64)
    outcomes = shown(np.outer(table, np.quantile(speckle, _QUANTILES)))
    mean = np.interp(light, table, outcomes.mean(axis=1)).astype(np.float32)
    variance = np.interp(light, table, outcomes.var(axis=1))
    noisy = np.rint(shown(light * speckle))
    channels = len(images[0])
    return Shot(np.stack([noisy] * channels), np.stack([mean] * channels), "speckle", variance)
