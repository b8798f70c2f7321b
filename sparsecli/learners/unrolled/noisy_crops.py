"""Noisy crops with their truth, each described about as wrongly as its `doubt` says."""

from dataclasses import replace

import numpy as np

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.resampling import resize
from sparsecli.learners.unrolled.batches import NoisyBatch
from sparsecli.models.unet import inputs
from sparsecli.noise.description import Noise, Traits
from sparsecli.noise.simulation.shot import Shot, blur
from sparsecli.noise.spectrum import normalised
from sparsecli.records.kinds import Matrix

# The shares of crops whose noise is stated, estimated and checked, or only estimated.
_DOUBTS, _SHARES_OF_DOUBTS = ((0, 0), (0.04, 0.25), (0.25, 0.45)), (0.15, 0.7, 0.15)
_SHARE_OF_UNSURE_TRAITS = 0.15
# The error in the level of each block alone, as a share of the doubt.
_JITTER = 0.3
_LEAST_LEVEL = 1e-3


def _smooth_field(shape: tuple[int, ...], knots: int, rng: np.random.Generator) -> Matrix:
    return resize(rng.standard_normal((1, knots, knots), np.float32), shape[0], shape[1])[0]


def misjudge(noise: Noise, rng: np.random.Generator) -> Noise:
    """Return the noise as an estimate might describe it."""
    doubt = rng.uniform(*_DOUBTS[rng.choice(len(_DOUBTS), p=_SHARES_OF_DOUBTS)])
    if not doubt:
        return noise
    # The true levels of photon noise would give the clean image away.
    jitter = np.exp(_JITTER * doubt * rng.standard_normal(noise.levels.shape))
    levels = np.sqrt(blur((noise.levels * jitter) ** 2, rng.uniform(0.8, 1.6)))
    errors = rng.standard_normal() + 0.5 * _smooth_field(
        levels.shape, int(rng.integers(2, 12)), rng
    )
    bands = noise.spectrum.shape[1:]
    shared = _smooth_field(bands, 2, rng) + 0.4 * rng.standard_normal(bands)
    own = np.array([_smooth_field(bands, 2, rng) for _ in noise.gains])
    spectrum = noise.spectrum ** (1 - doubt * rng.uniform(-0.5, 1))
    traits = np.array(noise.traits)
    if rng.random() < _SHARE_OF_UNSURE_TRAITS:
        traits = np.abs(traits - rng.beta(1, 3, len(traits)))
    return replace(
        noise,
        levels=(levels * np.exp(doubt * errors)).astype(np.float32),
        gains=noise.gains * np.exp(doubt / 3 * rng.standard_normal(len(noise.gains))),
        spectrum=normalised(spectrum * np.exp(doubt * (shared + shared.T * rng.random() + own))),
        traits=Traits(*traits),
        doubt=doubt,
    )


def crop_of(
    shot: Shot, true: Noise, told: Noise, side: int, rng: np.random.Generator
) -> NoisyBatch:
    """Return one random crop, as a batch without its first axis."""
    # A JPEG's blocks mostly start at the image's corner.
    top, left = BLOCK_SIDE * rng.integers((shot.noisy.shape[1] - side) // BLOCK_SIDE + 1, size=2)
    window = np.s_[:, top : top + side, left : left + side]
    centres = [start + np.arange(0.5, side, 2) for start in (top, left)]
    bounds = shot.random_bounds(rng)
    if not told.doubt and not np.isin(shot.noisy[window], bounds).any() and rng.random() < 0.3:
        bounds = np.array([-np.inf, np.inf])  # As deblurring and stacks use the model.
    unit = np.float32(told.sigma)
    levels = np.maximum(told.levels_at(*centres), _LEAST_LEVEL)
    features = inputs.features(shot.noisy[window] / unit, levels, bounds / unit)
    # Errors count against the noise around them, but noise-free parts must not count for all.
    variances = np.square(true.sigma / unit * true.levels_at(*centres))
    scales = np.sqrt(0.6 * variances + 0.4 * variances.mean() + 0.01, dtype=np.float32)
    noise = inputs.to_cells((shot.noisy[window] - shot.clean[window]) / unit) / scales
    noise = noise.reshape(-1, *levels.shape)
    return NoisyBatch(features, inputs.conditions(told), (levels / scales)[None], noise)
