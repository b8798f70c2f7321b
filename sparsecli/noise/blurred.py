"""The noise in a blurred image: all that it has at the frequencies which the blur wiped out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import blocks_of
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.pixels import usable

_SIDE, _LEAST_SIDE, _FEWEST_BLOCKS, _MOST_BLOCKS = 24, 6, 10, 3000
_QUIET_SHARE, _MOST_GAPS = 0.25, 0.3
# No scene has more than this many times the power of its coarsest detail at a finer frequency.
_LENIENCE, _COARSE_RINGS = 2, (1, 2)
# Detail leaks into some blocks, so a low percentile is taken. It is so many σ below the mean.
_PERCENTILE, _BELOW = 35, 0.5
_BRIGHTNESS_BINS = (0, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1)
_BLOCKS_FOR_A_SLOPE = 60
# Noise counts as growing with brightness if its variance does so by this factor.
_GROWTH = 1.6


class Variance(NamedTuple):
    """It is `usual` at the `brightness`, and grows by `gain` for each unit more."""

    usual: float
    brightness: float = 0.0
    gain: float = 0.0
    # Whether it is mostly detail that the blur should have hidden.
    holds_detail: bool = False

    def at(self, values: NDArray) -> NDArray:
        return self.usual + self.gain * (values - self.brightness)


def _passed(kernel: NDArray, side: int) -> NDArray:
    """Return the share of the power at each frequency of a block that the blur lets through."""
    # In a stack, the sharpest that a plane can be is what lies in focus.
    profile = max(kernel.reshape(-1, *kernel.shape[-2:]), key=np.max)
    fine = side * -(-max(*profile.shape, 4 * side) // side)
    lags = np.fft.ifft2(np.abs(np.fft.fft2(profile, (fine, fine))) ** 2).real
    # A block's window smears the spectrum, which tapers these correlations.
    window = np.abs(np.fft.fft(np.hanning(side + 2)[1:-1], fine)) ** 2
    taper = np.fft.ifft(window).real
    power = np.fft.rfft2(lags * np.outer(taper, taper)).real[:: fine // side, :: fine // side]
    return power / power.max()


def _unexplained(powers: NDArray, passed: NDArray, rings: NDArray) -> float:
    """Return the most power in any ring that is too much for a blurred scene, even of points."""
    ratios = [np.median((powers / passed)[rings == ring]) for ring in _COARSE_RINGS]
    excess = powers - _LENIENCE * max(ratios) * passed
    return max(np.median(excess[rings == ring]) for ring in range(1, len(rings) // 2))


def _blocks(planes: NDArray, side: int) -> NDArray:
    """Return blocks of all channels. One that is flat or clipped says nothing about the rest."""
    step = max(side // 3, int(np.sqrt(planes.size / _MOST_BLOCKS)))
    blocks = blocks_of(planes, side, step).reshape(-1, side, side)
    gaps = np.mean(~usable(blocks), axis=(1, 2))
    if np.count_nonzero(gaps == 0) < _BLOCKS_FOR_A_SLOPE and gaps.any():  # They are scattered.
        filled = fill_gaps(planes.astype(np.float64), ~usable(planes))
        blocks = blocks_of(filled, side, step).reshape(-1, side, side)
        gaps *= gaps > _MOST_GAPS
    blocks = blocks[gaps == 0].astype(np.float64)
    blocks = blocks[np.ptp(blocks, axis=(1, 2)) > 0]
    unclipped = np.sum(blocks == blocks.max(initial=-np.inf), axis=(1, 2)) < 2
    return blocks[unclipped] if unclipped.sum() >= _FEWEST_BLOCKS else blocks


def variance_in(planes: NDArray, kernel: NDArray) -> Variance:
    """Return the variance of the noise in (channels, height, width) planes, blurred by a PSF."""
    side = min(_SIDE, *planes.shape[1:])
    if side < _LEAST_SIDE or not len(blocks := _blocks(planes, side)):
        return Variance(0.0)
    window, passed = np.outer(*[np.hanning(side + 2)[1:-1]] * 2), _passed(kernel, side) + 1e-6
    radii = side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    # A scene's power falls with the square of the frequency.
    quiet = (expected := passed / (radii**2 + 1e-9)) <= np.quantile(expected, _QUIET_SHARE)
    means = np.tensordot(blocks, window**2) / np.sum(window**2)
    spectra = np.abs(np.fft.rfft2((blocks - means[:, None, None]) * window)) ** 2
    spectra /= np.sum(window**2)
    # Under the window, about four frequencies make one independent sample.
    powers = spectra[:, quiet].mean(axis=1) / max(1 - _BELOW / np.sqrt(quiet.sum() / 4), 0.5)
    excess = _unexplained(spectra.mean(axis=0), passed, radii.round())
    if excess > _LENIENCE * powers.mean():
        return Variance(float(excess), holds_detail=True)
    even = Variance(float(np.percentile(powers, _PERCENTILE)))
    if len(blocks) < _BLOCKS_FOR_A_SLOPE:
        return even
    cuts = (np.array(_BRIGHTNESS_BINS[1:-1]) * len(blocks)).astype(int)
    bins = np.split(np.argsort(means), cuts)
    levels, variances = (
        np.array([np.percentile(values[each], _PERCENTILE) for each in bins])
        for values in (means, powers)
    )
    middle = float(np.median(means))
    weights = 1 / (variances + even.usual + np.finfo(float).tiny ** 0.5)
    terms = np.column_stack([np.ones(len(bins)), (levels - middle) / (np.ptp(levels) or 1)])
    usual, rise = np.linalg.lstsq(terms * weights[:, None], variances * weights, rcond=None)[0]
    line = Variance(float(usual), middle, float(rise / (np.ptp(levels) or 1)))
    darkest, brightest = line.at(levels[[0, -1]])
    return line if usual > 0 and rise > 0 and brightest > _GROWTH * darkest else even
