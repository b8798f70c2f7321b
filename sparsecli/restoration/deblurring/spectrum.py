"""How well a blur explains a picture, by the likelihood of its spectrum (Whittle, 1953).

The mean periodogram is taken for the kernel's power times that of a scene, plus white noise. A
scene's is a power of the frequency times a function of direction.
"""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import blocks_of
from sparsecli.restoration.deblurring.regions import Grey

# Larger tiles are for larger blurs, and keep only as many frequencies as these have.
_SIDE, _LEAST_SIDE, _MOST_TILES = 128, 32, 200
_KERNELS_ACROSS, _LOWEST, _DIRECTIONS = 3.5, 0.03, 48
_EXPONENT = -2.65
# What it costs if a scene's exponent, its softness or one of its directions is a unit off.
_STEEP, SOFT, _UNEVEN = 0.01, 0.001, 0.008 / _DIRECTIONS
# No real blur has true zeros. This share of its mean power is added at every frequency.
_LEAK = 0.02
_NEWTON_STEPS = 7


def _periodogram(grey: Grey, window: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """Return the mean power at these whole frequencies, in which faint tiles count too."""
    side, weights = len(window), np.outer(window, window)
    step = max(side // 4, int(np.sqrt(grey.values.size / _MOST_TILES * max(side / _SIDE, 1))))
    tiles, spoilt = (blocks_of(x, side, step) for x in (grey.values, grey.spoilt))
    shares, squares = spoilt.mean(axis=(2, 3)), np.square(np.hypot(down, across) / _SIDE)
    detail, total = squares * (squares < 0.2**2), np.zeros(len(down))
    for place in np.argwhere(shares <= np.quantile(shares, 0.3)):
        tile = tiles[*place] - np.vdot(tiles[*place], weights) / weights.sum()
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
        self._terms = np.vstack([radii**0, np.log(radii) + 1.5, -10 * radii**2, directions])
        lags = np.correlate(window, window, "full")[side - 1 :] / (window @ window)
        taper = lags[np.minimum(np.arange(side), side - np.arange(side))]
        self._taper = np.outer(taper, taper)

    @classmethod
    def of(cls, grey: Grey, kernel_side: int) -> "Spectrum | None":
        """Return the picture's spectrum, unless it is too small to show such a blur's."""
        wanted = max(_SIDE, int(_KERNELS_ACROSS * kernel_side) // 32 * 32)
        side = min(wanted, min(grey.values.shape) * 3 // 4 // 8 * 8)
        return cls(grey, side) if side >= max(_LEAST_SIDE, 1.5 * kernel_side) else None

    def _passed(self, kernel: NDArray) -> NDArray:
        """Return the kernel's power, smeared as the window smears it."""
        response = np.fft.rfft2(kernel, self._taper.shape)
        lags = np.fft.irfft2(np.abs(response) ** 2) * self._taper
        return np.fft.rfft2(lags).real[self._places].clip(0) + _LEAK * np.sum(kernel**2)

    def cost(self, kernel: NDArray, softness: float = SOFT) -> float:
        """Return mean(log model + periodogram / model), for the scene and the noise that suit.

        `softness` is the price of a scene that is soft in itself.
        """
        passed, powers = self._passed(kernel), self._powers
        shape = np.exp(_EXPONENT * self._terms[1]) * passed
        level = np.median((powers / shape)[shape >= np.quantile(shape, 0.95)])
        noise = np.quantile(powers, 0.1)
        usual = np.array([np.log(level), _EXPONENT, *np.zeros(1 + _DIRECTIONS), np.log(noise)])
        stiffness = np.array([0, _STEEP, softness, *[_UNEVEN] * _DIRECTIONS, 0]) + 1e-7
        numbers = usual.copy()
        for _ in range(_NEWTON_STEPS):
            scene, noise = passed * np.exp(numbers[:-1] @ self._terms), np.exp(numbers[-1])
            model, price = scene + noise, stiffness @ (numbers - usual) ** 2 / 2
            slopes = np.vstack([self._terms * scene, np.full_like(scene, noise)]) / model
            pull = slopes @ (powers / model - 1) / len(model) - stiffness * (numbers - usual)
            step = np.linalg.solve(slopes @ slopes.T / len(model) + np.diag(stiffness), pull)
            numbers += step / max(np.abs(step).max(), 1)
        return float(np.mean(np.log(model) + powers / model) + price)
