"""How well a blur explains a picture, by the likelihood of its spectrum (Whittle, 1953).

The mean periodogram is taken for the kernel's power times that of a scene, plus white noise. A
scene's is a power of the frequency times a function of direction. An estimated kernel has the
blur's dips but seldom their depth, so its power may be raised to any exponent, its `presence`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import blocks_of
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.masks import dilate
from sparsecli.imaging.psf import named_psf
from sparsecli.restoration.deblurring.regions import Grey

# Larger tiles are for larger blurs, and keep only as many frequencies as these have.
_SIDE, _LEAST_SIDE, _MOST_TILES = 128, 32, 200
_KERNELS_ACROSS, _LOWEST, _DIRECTIONS = 3.5, 0.03, 48
_BRIGHT, _MOST_LAMPS, _GLARE = 0.8, 0.03, 3
_EXPONENT = -2.65
# What it costs if a scene's exponent, its softness or one of its directions is a unit off.
_STEEP, _SOFT, _UNEVEN = 0.01, 0.001, 0.008 / _DIRECTIONS
# The same for a kernel's presence.
_LOOSE, FIXED = 0.002, 1e3
# No real blur has true zeros. This share of its mean power is added at every frequency.
_LEAK = 0.02
# A pattern in the scene makes peaks, which no blur does. The lower this is, the less they count.
_FREEDOM = 4
# The σ of what any lens and sensor leave.
_SHARP = (0, 0.6, 1)
_NEWTON_STEPS, _SETTLED = 30, 2e-5


class Fit(NamedTuple):
    """`evidence` is the log likelihood for each frequency, less that of a sharp picture.

    `presence` is about 1 if the picture has the kernel's dips, and 0 if it has none of them.
    """

    evidence: float
    presence: float


def _periodogram(grey: Grey, window: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """Return the mean power at these whole frequencies, in which faint tiles count too."""
    side, weights = len(window), np.outer(window, window)
    step = max(side // 4, int(np.sqrt(grey.values.size / _MOST_TILES * max(side / _SIDE, 1))))
    tiles, spoilt = (blocks_of(x, side, step) for x in (grey.values, grey.spoilt))
    shares, squares = spoilt.mean(axis=(2, 3)), np.square(np.hypot(down, across) / _SIDE)
    detail, total = squares * (squares < 0.2**2), np.zeros(len(down))
    for place in np.argwhere(shares <= np.quantile(shares, 0.3)):
        tile = tiles[*place]
        lamps = spoilt[*place] & (tile > _BRIGHT)
        if 0 < lamps.mean() < _MOST_LAMPS:  # Their clipped streaks would fill the dips.
            tile = fill_gaps(tile[None].copy(), dilate(lamps, _GLARE)[None])[0]
        tile = tile - np.vdot(tile, weights) / weights.sum()
        powers = np.abs(np.fft.rfft2(tile * weights, norm="ortho")[down, across]) ** 2
        total += powers / np.sqrt(powers @ detail + 1e-20)
    return total / (total.mean() or 1) + 1e-12


class Spectrum:
    def __init__(self, grey: Grey, side: int) -> None:
        half = min(side, _SIDE) // 2
        down, across = np.mgrid[-half:half, 1:half]
        radii = np.hypot(down, across) / (2 * half)
        # Under the window, a frequency and its neighbours say nearly the same.
        used = (radii > _LOWEST) & ((down + across) % 2 == 0)
        self._places, radii = (down[used], across[used]), radii[used]
        window = np.hanning(side + 2)[1:-1].astype(np.float32)
        self._powers = _periodogram(grey, window, *self._places)
        turns = np.arctan2(*self._places) / np.pi - np.arange(_DIRECTIONS)[:, None] / _DIRECTIONS
        directions = (1 - _DIRECTIONS * np.abs(turns - turns.round())).clip(0)
        self._terms = np.vstack(
            [radii**0, np.log(radii) + 1.5, -10 * radii**2, directions], dtype=np.float32
        )
        lags = np.correlate(window, window, "full")[side - 1 :] / (window @ window)
        taper = lags[np.minimum(np.arange(side), side - np.arange(side))]
        self._taper = np.outer(taper, taper)

    @classmethod
    def for_sides(cls, grey: Grey, kernel_sides: list[int]) -> "list[Spectrum]":
        """Return the spectra that suit the least and the largest kernel, if the picture can."""
        most = min(grey.values.shape) * 3 // 4 // 8 * 8
        if most < max(_LEAST_SIDE, 1.5 * min(kernel_sides)):
            return []
        wanted = (int(_KERNELS_ACROSS * pick(kernel_sides)) // 32 * 32 for pick in (min, max))
        return [cls(grey, side) for side in sorted({min(max(x, _SIDE), most) for x in wanted})]

    def _passed(self, kernel: NDArray) -> NDArray:
        """Return the kernel's power, smeared as the window smears it."""
        response = np.fft.rfft2(kernel, self._taper.shape)
        lags = np.fft.irfft2(np.abs(response) ** 2) * self._taper
        return np.fft.rfft2(lags).real[self._places].clip(0) + _LEAK * np.sum(kernel**2)

    def fit(self, kernel: NDArray, softness: float = _SOFT, absence: float = _LOOSE) -> Fit:
        """`softness` is the price of a scene that is soft in itself, `absence` of no presence."""
        cost, presence = self._least_cost(kernel, softness, absence)
        return Fit(self._cost_if_sharp - cost, presence)

    @cached_property
    def _cost_if_sharp(self) -> float:
        kernels = (named_psf("gaussian", (x, x)).kernel for x in _SHARP)
        return min(self._least_cost(each, _SOFT, FIXED)[0] for each in kernels)

    def _least_cost(self, kernel: NDArray, softness: float, absence: float) -> tuple[float, float]:
        """Minimise mean(log model + (ν + 1) log(1 + periodogram / ν model)), by Fisher scoring."""
        passed, powers = self._passed(kernel), self._powers
        terms = np.vstack([np.log(passed) - np.log(passed).mean(), self._terms], dtype=np.float32)
        shape = np.exp(_EXPONENT * self._terms[1]) * passed
        level = np.median((powers / shape)[shape >= np.quantile(shape, 0.95)])
        noise = np.quantile(powers, 0.1)
        usual = np.array([0, np.log(level), _EXPONENT, *np.zeros(1 + _DIRECTIONS), np.log(noise)])
        stiffness = np.array([absence, 0, _STEEP, softness, *[_UNEVEN] * _DIRECTIONS, 0]) + 1e-5
        numbers, least, step = usual, np.inf, 0 * usual
        slopes = np.empty((len(usual), len(powers)), np.float32)
        for _ in range(_NEWTON_STEPS):
            trial = numbers + step
            scene = passed * np.exp(trial[:-1].astype(np.float32) @ terms, dtype=float)
            model, price = scene + np.exp(trial[-1]), stiffness @ (trial - usual) ** 2 / 2
            ratios = powers / (_FREEDOM * model)
            cost = float(np.mean(np.log(model) + (_FREEDOM + 1) * np.log1p(ratios)) + price)
            if cost > least + _SETTLED:
                step /= 2
                continue
            numbers, gain, least = trial, least - cost, cost
            if gain < _SETTLED:
                break
            shares = (scene / model).astype(np.float32)
            slopes[:-1], slopes[-1] = terms * shares, 1 - shares
            excess = ((_FREEDOM + 1) * ratios / (1 + ratios) - 1).astype(np.float32)
            pull = slopes @ excess / len(model) - stiffness * (numbers - usual)
            curvature = _FREEDOM / (_FREEDOM + 1) * (slopes @ slopes.T) / len(model)
            step = np.linalg.solve(curvature + np.diag(stiffness), pull)
            step /= max(np.abs(step).max() / 2, 1)
        return least, float(1 + numbers[0])
