"""How far planes agree: how the scene moved, where a joint result is better, and where it errs."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import to_opponent
from sparsecli.imaging.dct import BLOCK_SIDE, RINGS, block_cosines
from sparsecli.imaging.filters import blur, local_mean
from sparsecli.noise.description import Noise
from sparsecli.noise.estimation import whole_blocks
from sparsecli.noise.spectrum import at_cosines
from sparsecli.records.kinds import Matrix

_SEARCHED_SIDE, _FARTHEST_SHARE = 512, 0.25
# A shift is believed if it leaves less than this share of the planes' squared difference.
_BETTER_FIT = 0.75
_STRIDE = BLOCK_SIDE // 2
# The joint result counts for nothing, and for all, where it promises these ratios of errors.
_NO_GAIN, _SURE_GAIN = 0.75, 1.05
_BENEFIT_OF_DOUBT = 0.25
# The same, where it fits the data worse than the plane's own result by these sums of squares.
_CHANCE_MISFIT, _SURE_MISFIT, _MISFIT_WIDTH = 6.0, 14.0, 1.5
# And where a plane stands out from both of its neighbours by so many σ, for a flash.
_CHANCE_HEIGHT, _SURE_HEIGHT = 1.4, 2.2
# Where this share of the pixels around stand out too, the planes simply differ.
_RESTLESSNESS = 10
_CROWDED, _FLASH_WIDTH = 0.3, 4


def fresh_share(first: NDArray, second: NDArray, noise: Noise) -> float:
    """Return the variance in two planes' difference, over the noise's. Change adds to it."""
    rows, columns = (slice(0, side // BLOCK_SIDE) for side in first.shape[1:])
    difference = np.subtract(
        *(whole_blocks(x, (rows, columns)) for x in (first, second)), dtype=float
    )
    brightness = to_opponent((difference / noise.sigma).clip(-1e6, 1e6))[0]
    shown = np.square(block_cosines(brightness, BLOCK_SIDE)).mean(axis=(0, 1)).ravel() / 2
    expected = at_cosines(noise.spectrum, (BLOCK_SIDE, BLOCK_SIDE))[0].ravel()
    # The finer half of the rings holds least of a change in the scene.
    weights = RINGS[:, 3:].sum(axis=1) * np.sqrt(expected)
    return float(np.average(shown / expected, weights=weights))


def motion(before: Matrix, after: Matrix) -> NDArray[np.int64]:
    """Return the whole rows and columns by which the scene in a denoised plane has moved."""
    starts = (max(0, side - _SEARCHED_SIDE) // 2 for side in before.shape)
    middle = tuple(slice(start, start + _SEARCHED_SIDE) for start in starts)
    taper = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in before[middle].shape))
    first, second = ((x[middle] - x[middle].mean()) * taper.astype("f") for x in (before, after))
    cross = np.fft.rfft2(second) * np.fft.rfft2(first).conj()
    # Halfway to phase correlation, whose peak is sharper but drowns in what is left of the noise.
    likeness = np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-20), first.shape)
    size = np.array(first.shape)
    shift = (np.unravel_index(likeness.argmax(), size) + size // 2) % size - size // 2
    if not shift.any() or (np.abs(shift) > _FARTHEST_SHARE * size).any():
        return np.zeros_like(shift)
    shared = tuple(slice(abs(x), side - abs(x)) for x, side in zip(shift, size, strict=True))
    moved, still = (
        np.var((np.roll(before[middle], x, (0, 1)) - after[middle])[shared]) for x in (shift, 0)
    )
    return shift if moved < _BETTER_FIT * still else np.zeros_like(shift)


def joint_shares(alone: Matrix, variances: Matrix, spectrum: NDArray, basis: Matrix) -> Matrix:
    """Return the share of the joint result, for aligned (planes, height, width) first results.

    A Wiener filter's error is `Σ c² / (c² + σ²)` over a block's cosines c. It is compared for each
    plane by itself and for the planes transformed by `basis`.
    """
    height, width = alone.shape[1:]
    padding = [(0, 0), *((_STRIDE, BLOCK_SIDE - side % _STRIDE) for side in (height, width))]
    planes = np.pad(alone, padding, "symmetric")
    centres = np.pad(variances, [(0, BLOCK_SIDE)] * 2, "edge")[::_STRIDE, ::_STRIDE]
    noise = centres[: height // _STRIDE + 2, : width // _STRIDE + 2, None]
    bands = at_cosines(spectrum, (BLOCK_SIDE, BLOCK_SIDE))[0].ravel().astype(np.float32)
    noise = noise * bands

    def errors(plane: Matrix) -> Matrix:
        powers = np.square(block_cosines(plane, BLOCK_SIDE, _STRIDE)).reshape(noise.shape)
        return local_mean((powers / (powers + noise) * bands).sum(axis=-1), 1.5) + 1e-6

    apart = np.stack(list(map(errors, planes)))
    together = np.mean(list(map(errors, np.tensordot(basis, planes, 1))), axis=0)
    # A detailed plane among plain ones would seem to gain what they lose.
    ratios = np.minimum(apart, apart.mean(axis=0)) / together
    # Among planes that agree nearly everywhere, the rest is more likely chance.
    ratios += _BENEFIT_OF_DOUBT * np.mean(ratios > _SURE_GAIN)
    shares = ((ratios - _NO_GAIN) / (_SURE_GAIN - _NO_GAIN)).clip(0, 1)
    near = _STRIDE // 2
    shares = shares.repeat(_STRIDE, axis=1).repeat(_STRIDE, axis=2)
    return shares[:, near : near + height, near : near + width]


def reconcile(
    noisy: Matrix, alone: Matrix, joint: Matrix, share: Matrix, variances: Matrix
) -> Matrix:
    """Return `share` of `joint`, but none around a ghost, or something brief that it has lost."""
    worse = ((noisy - joint) ** 2 - (noisy - alone) ** 2).sum(axis=0) / variances
    misfit = blur(worse, _MISFIT_WIDTH) * (2 * np.pi * _MISFIT_WIDTH**2)
    doubt = ((misfit - _CHANCE_MISFIT) / (_SURE_MISFIT - _CHANCE_MISFIT)).clip(0, 1)
    return alone + share * (1 - np.minimum(2 * blur(doubt, 1), 1)) * (joint - alone)


def find_flash(
    noisy: Matrix, alone: Matrix, beside: list[Matrix], variances: Matrix
) -> tuple[Matrix | float, Matrix | float]:
    """Return small things that both planes `beside` lack: as measured, and as `alone` has them."""
    usual = np.clip(alone, np.minimum(*beside), np.maximum(*beside))
    # Where the planes beside it differ from each other, a difference from them means less.
    variances = variances + _RESTLESSNESS * blur(np.square(beside[0] - beside[1]).sum(axis=0), 1.5)
    heights = np.sqrt(((alone - usual) * (noisy - usual)).sum(axis=0).clip(0) / variances)
    sure = ((heights - _CHANCE_HEIGHT) / (_SURE_HEIGHT - _CHANCE_HEIGHT)).clip(0, 1)
    if not sure.any():
        return 0.0, 0.0
    sure *= (2 - 2 * local_mean(sure, _FLASH_WIDTH) / _CROWDED).clip(0, 1)
    return sure * (noisy - usual), sure * (alone - usual)
