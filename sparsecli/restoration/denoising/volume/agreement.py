"""How far planes agree: how the scene moved, where a joint result is better, and where it errs."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_DCT, BLOCK_SIDE, band_of
from sparsecli.imaging.filling import blur
from sparsecli.noise.blocks import blocks_of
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


def motion(before: Matrix, after: Matrix) -> NDArray[np.int64]:
    """The whole rows and columns by which the scene in a denoised plane has moved."""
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
        return 0 * shift
    shared = tuple(slice(abs(x), side - abs(x)) for x, side in zip(shift, size, strict=True))
    moved, still = (
        np.var((np.roll(before[middle], x, (0, 1)) - after[middle])[shared]) for x in (shift, 0)
    )
    return shift * (moved < _BETTER_FIT * still)


def _smoothed(values: Matrix, width: float) -> Matrix:
    return blur(values, width) / blur(np.ones(values.shape[-2:], np.float32), width)


def joint_shares(
    alone: Matrix, variances: Matrix, spectrum: NDArray | None, basis: Matrix
) -> Matrix:
    """How much the joint result should count, for aligned (planes, height, width) first results.

    A Wiener filter's error is `Σ c² / (c² + σ²)` over a block's cosines c. It is compared for each
    plane by itself and for the planes transformed by `basis`.
    """
    height, width = alone.shape[1:]
    padding = [(0, 0), *((_STRIDE, BLOCK_SIDE - side % _STRIDE) for side in (height, width))]
    planes = np.pad(alone, padding, "symmetric")
    centres = np.pad(variances, [(0, BLOCK_SIDE)] * 2, "edge")[::_STRIDE, ::_STRIDE]
    noise = centres[: height // _STRIDE + 2, : width // _STRIDE + 2, None]
    bands = np.float32(1) if spectrum is None else spectrum[0, band_of((8, 8))].astype("f") ** 2
    noise = noise * bands

    def errors(plane: Matrix) -> Matrix:
        powers = np.square(blocks_of(plane, _STRIDE) @ BLOCK_DCT.T)
        return _smoothed((powers / (powers + noise) * bands).sum(axis=-1), 1.5) + 1e-6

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


def reconciled(
    noisy: Matrix, alone: Matrix, joint: Matrix, share: Matrix, variances: Matrix
) -> Matrix:
    """`share` of `joint`, but none around a ghost, or around something brief that it has lost."""
    worse = ((noisy - joint) ** 2 - (noisy - alone) ** 2).sum(axis=0) / variances
    misfit = blur(worse, _MISFIT_WIDTH) * (2 * np.pi * _MISFIT_WIDTH**2)
    doubt = ((misfit - _CHANCE_MISFIT) / (_SURE_MISFIT - _CHANCE_MISFIT)).clip(0, 1)
    return alone + share * (1 - np.minimum(2 * blur(doubt, 1), 1)) * (joint - alone)


def flash(
    noisy: Matrix, alone: Matrix, beside: list[Matrix], variances: Matrix
) -> tuple[Matrix, Matrix]:
    """Small things that the planes `beside` both lack: as measured, and as `alone` has them."""
    usual = np.clip(alone, np.minimum(*beside), np.maximum(*beside))
    # Where the planes beside it differ from each other, a difference from them means less.
    variances = variances + _RESTLESSNESS * blur(np.square(beside[0] - beside[1]).sum(axis=0), 1.5)
    heights = np.sqrt(((alone - usual) * (noisy - usual)).sum(axis=0).clip(0) / variances)
    sure = ((heights - _CHANCE_HEIGHT) / (_SURE_HEIGHT - _CHANCE_HEIGHT)).clip(0, 1)
    if sure.any():
        sure *= (2 - 2 * _smoothed(sure, _FLASH_WIDTH) / _CROWDED).clip(0, 1)
    return sure * (noisy - usual), sure * (alone - usual)
