"""Stars, spots and fibres on an even ground. There, positivity says more than a prior."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.operators import Blur
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring import richardson_lucy

# Half of such an image lies within this share of its range from its darkest parts.
_DARK = 0.12
# After so many rounds, this share of the light lies in no more than that share of the scene.
_TRIAL_ROUNDS, _MOST_LIGHT, _SPARSE = 20, 0.75, 0.06
_ROUNDS = 46
# What is under so many σ of the noise gives this share of its light to each neighbour.
_SURE, _SPILL = 60, 0.08


def _ground(image: Matrix, known: NDArray[np.bool_]) -> float:
    """Return a picture's commonest value, or a stack's least, since haze fills all of that."""
    if image.ndim == 3:
        return float(np.percentile(local_mean(image, 2)[known], 25))
    return float(np.percentile(local_mean(image, 2)[known], 0.05))


def _is_sparse(light: Matrix) -> bool:
    sums = np.sort(light, axis=None)[::-1].cumsum(dtype=float)
    return bool(sums[int(_SPARSE * len(sums))] > _MOST_LIGHT * sums[-1])


def _has_cones(psf: NDArray) -> bool:
    """Return whether its light spreads out of focus and does not fade, as a widefield PSF's does.

    No real one is exact, and a linear fit would draw its error as rays from each bright thing.
    """
    planes = psf.reshape(-1, *psf.shape[-2:])
    sums, peaks = planes.sum(axis=(1, 2)), planes.max(axis=(1, 2))
    return bool(np.any((sums > sums.max() / 2) & (peaks < peaks.max() / 5)))


def _soften(light: Matrix) -> Matrix:
    for axis in range(1, light.ndim):
        wide = np.moveaxis(
            np.pad(light, [(int(x == axis),) for x in range(light.ndim)], "edge"), axis, 0
        )
        light = light + _SPILL * np.moveaxis(np.diff(wide, 2, axis=0), 0, axis)
    return light


def sparse_scene(
    image: Matrix, levels: Matrix, known: NDArray[np.bool_], blur: Blur, zero: float
) -> Matrix | None:
    """Return the scene of one channel if it is sparse, or else None.

    `levels` is the noise at each pixel, and `zero` is no light at all.
    """
    low, middle, high = np.percentile(image[known], [2, 50, 100])
    if middle - low >= _DARK * (high - low) or blur.psf.min() < 0:
        return None
    ground = _ground(image, known)
    rounds = richardson_lucy.rounds(image - zero, known, blur, ground - zero, accelerated=True)
    trial = next(islice(rounds, _TRIAL_ROUNDS - 1, None))
    if not (_has_cones(blur.psf) or _is_sparse(blur.crop(trial))):
        return None
    light = next(islice(rounds, _ROUNDS - _TRIAL_ROUNDS - 1, None))
    # Noise breaks faint things into beads. Those that stand far above it keep their peaks.
    heights = light * np.linalg.norm(blur.psf) / blur.extend(levels * np.ones_like(image))
    faint = light / (1 + np.square(heights / _SURE))
    return light - faint + _soften(faint) + np.float32(ground)
