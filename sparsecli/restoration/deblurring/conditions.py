"""What deblurring must know of some channels of an image or a stack: their noise and limits."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filling import blur
from sparsecli.imaging.pixels import usable
from sparsecli.noise.blurred import Variance, variance_in
from sparsecli.restoration.denoising.denoiser import Part
from sparsecli.runtime.feedback import listener

# Shares of the range. No real kernel is exact enough to trust an image more than the first says.
_LEAST_FOUND, _LEAST_TOLD = 1e-3, 1e-4
_ROUNDING = 12**-0.5
# Variances are kept within these multiples of the usual one, or the solver would need more steps.
_VARIANCES = (0.2, 1e4)
_SMOOTHING = 1.5
# JPEG, now or in the past, leaves some clipped pixels this far below its white.
_JPEG_WHITE, _JPEG_DIP = 255, 6


@dataclass(frozen=True)
class Extremes:
    """Each channel's least and greatest value, and how many pixels have the greatest."""

    lows: NDArray
    highs: NDArray
    at_high: NDArray

    @classmethod
    def of(cls, planes: Iterable[NDArray]) -> "Extremes":
        def extremes(channel: NDArray) -> tuple[float, float, int]:
            if not (known := channel[usable(channel)]).size:
                return np.inf, -np.inf, 0
            return known.min(), known.max(), int(np.count_nonzero(known == known.max()))

        rows = [list(map(extremes, np.moveaxis(plane, -1, 0))) for plane in planes]
        lows, highs, counts = np.array(rows, float).transpose(2, 0, 1)
        return cls(lows.min(0), highs.max(0), (counts * (highs == highs.max(0))).sum(0))


@dataclass(frozen=True)
class Conditions:
    span: float
    noise: Variance
    # The least value that a result may have, and in each channel the one that marks clipping.
    floor: float
    ceilings: NDArray

    @classmethod
    def of(
        cls, extremes: Extremes, channels: slice, noise: Variance, is_told: bool, is_rounded: bool
    ) -> "Conditions | None":
        """None if the channels are flat."""
        lows, highs = extremes.lows[channels], extremes.highs[channels]
        if (span := float((highs - lows).max())) <= 0:
            return None
        least = max(span * (_LEAST_TOLD if is_told else _LEAST_FOUND), _ROUNDING * is_rounded)
        is_clipped = (extremes.at_high[channels] > 3) & (highs > lows)
        ceilings = np.where(is_clipped, highs - _JPEG_DIP * (highs == _JPEG_WHITE), np.inf)
        floor = 0.0 if lows.min() >= 0 else -np.inf
        return cls(span, noise._replace(usual=max(noise.usual, least**2)), floor, ceilings)

    @property
    def sigma(self) -> float:
        return self.noise.usual**0.5

    def variances(self, values: NDArray) -> NDArray:
        """In units of `sigma`. Unsmoothed, dark noise would be trusted more than bright noise."""
        if not self.noise.gain:
            return np.ones(1, np.float32)
        smooth = blur(values, _SMOOTHING) / blur(np.ones(values.shape[-2:]), _SMOOTHING)
        return (self.noise.at(smooth) / self.noise.usual).clip(*_VARIANCES).astype(np.float32)


def noise_in(part: Part, kernel: NDArray) -> Variance:
    """The denoiser's estimate takes a blurred image for a clean one, but it knows coarse noise."""
    fine, noise = variance_in(part.image, kernel), part.noise
    coarse = (noise.sigma * (1 if noise.spectrum is None else noise.spectrum[0].max())) ** 2
    if fine.holds_detail and fine.usual > 4 * coarse:
        listener().warn("the image is sharper than this blur would leave it; try a narrower one")
    is_coarse = noise.kind in ("camera", "correlated", "compression")
    return fine._replace(usual=max(fine.usual, coarse * is_coarse))
