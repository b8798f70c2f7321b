"""How well a blur explains a picture, by the likelihood of its spectrum (Whittle, 1953).

The mean periodogram is taken for the kernel's power times that of a scene, plus noise. A scene's
is a power of the frequency times a function of direction. The noise's is a Gaussian, since a camera
smooths it. An estimated kernel has the blur's dips but seldom their depth, so its power may be
raised to any exponent, its `presence`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import blocks_of
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.masks import dilate
from sparsecli.imaging.psf import Psf, named_psf
from sparsecli.restoration.deblurring.regions import Grey

# Larger tiles are for larger blurs, and keep only as many frequencies as these have.
_SIDE, _LEAST_SIDE, _MOST_TILES = 128, 32, 200
_KERNELS_ACROSS, _LOWEST, _DIRECTIONS = 3.5, 0.03, 48
# Tiles that are wider by so many blurs keep just the first few dips, which noise has not filled.
_BLURS_ACROSS = 8
_BRIGHT, _MOST_LAMPS, _GLARE = 0.8, 0.03, 3
_EXPONENT = -2.65
# What it costs if a scene's exponent, its softness or one of its directions is a unit off.
_STEEP, _SOFT, _UNEVEN = 0.01, 0.001, 0.008 / _DIRECTIONS
# The same for a kernel's presence, and for the noise's softness.
_LOOSE, FIXED, _COARSE = 0.002, 1e3, 0.001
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


class _Solution(NamedTuple):
    cost: float
    presence: float
    noise: float


def tile_side(grey: Grey, wanted: float) -> int:
    """Return about this side, but no less than is usual, and no more than the picture can give."""
    return min(max(int(wanted) // 32 * 32, _SIDE), min(grey.values.shape) * 3 // 4 // 8 * 8)


def _window(side: int) -> NDArray:
    return np.hanning(side + 2)[1:-1].astype(np.float32)


def periodogram(grey: Grey, side: int, down: NDArray, across: NDArray) -> NDArray:
    """Return the mean power at these whole frequencies, in which faint tiles count too."""
    weights = np.outer(_window(side), _window(side))
    step = max(side // 4, int(np.sqrt(grey.values.size / _MOST_TILES * max(side / _SIDE, 1))))
    tiles, spoilt = (blocks_of(x, side, step) for x in (grey.values, grey.spoilt))
    shares, squares = spoilt.mean(axis=(2, 3)), np.square(np.hypot(down, across) / _SIDE)
    detail, total, counted = squares * (squares < 0.2**2), np.zeros(len(down)), 0.0
    for place in np.argwhere(shares <= np.quantile(shares, 0.3)):
        tile = tiles[*place]
        lamps = spoilt[*place] & (tile > _BRIGHT)
        if 0 < lamps.mean() < _MOST_LAMPS:  # Their clipped streaks would fill the dips.
            tile = fill_gaps(tile[None].copy(), dilate(lamps, _GLARE)[None])[0]
        tile = tile - np.vdot(tile, weights) / weights.sum()
        powers = np.abs(np.fft.rfft2(tile * weights, norm="ortho")[down, across]) ** 2
        share = (powers @ detail + 1e-20) ** -0.5
        total, counted = total + share * powers, counted + share
    powers = total / (counted * np.mean(weights**2))
    return powers + 1e-12 * (powers.mean() or 1)


class Spectrum:
    def __init__(self, grey: Grey, side: int) -> None:
        half = min(side, _SIDE) // 2
        down, across = np.mgrid[-half:half, 1:half]
        radii = np.hypot(down, across) / (2 * half)
        # Under the window, a frequency and its neighbours say nearly the same.
        used = (radii > _LOWEST) & ((down + across) % 2 == 0)
        self._places, radii = (down[used], across[used]), radii[used]
        powers = periodogram(grey, side, *self._places)
        self._powers, self._unit = powers / powers.mean(), float(powers.mean())
        turns = np.arctan2(*self._places) / np.pi - np.arange(_DIRECTIONS)[:, None] / _DIRECTIONS
        directions = (1 - _DIRECTIONS * np.abs(turns - turns.round())).clip(0)
        self._terms = np.vstack(
            [radii**0, np.log(radii) + 1.5, -10 * radii**2, directions], dtype=np.float32
        )
        self._noise_terms = np.vstack([radii**0, -10 * radii**2], dtype=np.float32)
        window, lags = _window(side), np.arange(1 - side, side)
        taper = np.correlate(window, window, "full") / (window @ window)
        # A row for each frequency from −half, and a column for each lag.
        self._waves = taper * np.exp(-2j * np.pi / side * np.outer(np.arange(-half, half), lags))

    @classmethod
    def for_sides(cls, grey: Grey, kernel_sides: list[int]) -> "list[Spectrum]":
        """Return the spectra that suit the least and the largest kernel, if the picture can."""
        sides = sorted({tile_side(grey, _KERNELS_ACROSS * x(kernel_sides)) for x in (min, max)})
        if sides[0] < max(_LEAST_SIDE, 1.5 * min(kernel_sides)):
            return []
        return [cls(grey, side) for side in sides]

    @classmethod
    def of_first_dips(cls, grey: Grey, psf: Psf) -> "Spectrum":
        across = psf.numbers[0] if psf.name == "motion" else max(psf.kernel.shape)
        return cls(grey, tile_side(grey, _SIDE + _BLURS_ACROSS * across))

    def _passed(self, kernel: NDArray) -> NDArray:
        """Return the kernel's power, smeared as the window smears it."""
        half, middle = (each // 2 for each in self._waves.shape)
        reach = min(max(kernel.shape) - 1, middle)
        grid, near = (2 * max(kernel.shape),) * 2, np.arange(-reach, reach + 1)
        lags = np.fft.irfft2(np.abs(np.fft.rfft2(kernel, grid)) ** 2)[np.ix_(near, near)]
        waves, (down, across) = self._waves[:, middle + near], self._places
        powers = (waves @ lags @ waves[half:].T).real[down + half, across]
        return powers.clip(0) + _LEAK * np.sum(kernel**2)

    def trueness(self, kernel: NDArray) -> float:
        """Return the presence under white noise, where a kernel's errors cannot pass for noise."""
        return self._best(kernel, _SOFT, _LOOSE, FIXED).presence

    def noise(self, kernel: NDArray) -> float:
        """Return the variance of white noise that fills the first dips as this picture's does."""
        return self._unit * self._best(kernel, _SOFT, _LOOSE).noise

    def fit(self, kernel: NDArray, softness: float = _SOFT, absence: float = _LOOSE) -> Fit:
        """`softness` is the price of a scene that is soft in itself, `absence` of no presence."""
        best = self._best(kernel, softness, absence)
        return Fit(self._cost_if_sharp - best.cost, best.presence)

    @cached_property
    def _cost_if_sharp(self) -> float:
        kernels = (named_psf("gaussian", (x, x)).kernel for x in _SHARP)
        return min(self._best(each, _SOFT, FIXED).cost for each in kernels)

    def _best(
        self, kernel: NDArray, softness: float, absence: float, coarseness: float = _COARSE
    ) -> _Solution:
        """Minimise mean(log model + (ν + 1) log(1 + periodogram / ν model)), by Fisher scoring."""
        passed, powers = self._passed(kernel), self._powers
        terms = np.vstack([np.log(passed) - np.log(passed).mean(), self._terms], dtype=np.float32)
        shape = np.exp(_EXPONENT * self._terms[1]) * passed
        level = np.median((powers / shape)[shape >= np.quantile(shape, 0.95)])
        noise = np.quantile(powers, 0.1)
        plain = np.zeros(1 + _DIRECTIONS)
        usual = np.array([0, np.log(level), _EXPONENT, *plain, np.log(noise), 0])
        stiffness = np.array(
            [absence, 0, _STEEP, softness, *[_UNEVEN] * _DIRECTIONS, 0, coarseness]
        )
        stiffness += 1e-5
        numbers, least, step = usual, np.inf, 0 * usual
        slopes = np.empty((len(usual), len(powers)), np.float32)
        for _ in range(_NEWTON_STEPS):
            trial = numbers + step
            scene = passed * np.exp(trial[:-2].astype(np.float32) @ terms, dtype=float)
            model = scene + np.exp(trial[-2:] @ self._noise_terms)
            price = stiffness @ (trial - usual) ** 2 / 2
            ratios = powers / (_FREEDOM * model)
            cost = float(np.mean(np.log(model) + (_FREEDOM + 1) * np.log1p(ratios)) + price)
            if cost > least + _SETTLED:
                step /= 2
                continue
            numbers, gain, least = trial, least - cost, cost
            if gain < _SETTLED:
                break
            shares = (scene / model).astype(np.float32)
            slopes[:-2], slopes[-2:] = terms * shares, self._noise_terms * (1 - shares)
            excess = ((_FREEDOM + 1) * ratios / (1 + ratios) - 1).astype(np.float32)
            pull = slopes @ excess / len(model) - stiffness * (numbers - usual)
            curvature = _FREEDOM / (_FREEDOM + 1) * (slopes @ slopes.T) / len(model)
            step = np.linalg.solve(curvature + np.diag(stiffness), pull)
            step /= max(np.abs(step).max() / 2, 1)
        return _Solution(least, float(1 + numbers[0]), float(np.exp(numbers[-2])))
