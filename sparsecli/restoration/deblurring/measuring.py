"""What deblurring must know of some channels of a volume: their noise, and their limits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.pixels import usable, value_range
from sparsecli.noise.blurred import Variance, variance_in
from sparsecli.noise.estimation import estimate_noise
from sparsecli.restoration.deblurring.saturation import NIGHT
from sparsecli.restoration.deblurring.strays import find_strays
from sparsecli.restoration.denoising.measuring import channel_groups
from sparsecli.restoration.volume import Volume

# Shares of the range. No real PSF is exact enough to trust an image more than the first says.
_LEAST_FOUND, _LEAST_TOLD = 1e-3, 1e-4
_ROUNDING = 12**-0.5
# JPEG, now or in the past, leaves some clipped pixels this far below its white.
_JPEG_WHITE, _JPEG_DIP = 255, 6
_VIDEO_WHITE = 230
_SAMPLED_SIDE, _PLACES = 640, 5


@dataclass(frozen=True)
class Limits:
    """Each channel's least and greatest value, and how many pixels have each."""

    lows: NDArray
    highs: NDArray
    at_low: NDArray
    at_high: NDArray
    # The range of what the blur made, which leaves out hot pixels and blank borders.
    span: float
    is_8_bit: bool = False
    is_night: bool = False

    @classmethod
    def of(cls, volume: Volume, sample: NDArray) -> "Limits":
        def of_channel(channel: NDArray) -> tuple[float, float, int, int]:
            if not (known := channel[usable(channel)]).size:
                return np.inf, -np.inf, 0, 0
            low, high = known.min(), known.max()
            return (
                low,
                high,
                int(np.count_nonzero(known == low)),
                int(np.count_nonzero(known == high)),
            )

        rows = [list(map(of_channel, plane)) for plane in volume.planes]
        lows, highs, at_lows, at_highs = np.array(rows, float).transpose(2, 0, 1)
        low, high = lows.min(0), highs.max(0)
        span = max(float(np.ptp(value_range(each))) for each in sample) or (high - low).max()
        at_low, at_high = at_lows.sum(0, where=lows == low), at_highs.sum(0, where=highs == high)
        known = sample[usable(sample)]
        is_night = bool(known.size and np.median(known) - known.min() < NIGHT * span)
        return cls(low, high, at_low, at_high, span, volume.dtype == np.uint8, is_night)

    @property
    def floor(self) -> float:
        """The least value that a result may have."""
        return 0.0 if self.lows.min() >= 0 else -np.inf

    @property
    def ceilings(self) -> NDArray:
        """The value in each channel from which a pixel counts as clipped."""
        # A drawing without noise has plateaus too, at values where no sensor ends.
        is_a_limit = (self.highs == self.highs.round()) & (
            self.highs > self.is_8_bit * _VIDEO_WHITE
        )
        is_clipped = is_a_limit & (self.at_high > 3) & (self.highs > self.lows)
        highs = np.where(self.highs == _JPEG_WHITE, _JPEG_WHITE - _JPEG_DIP, self.highs)
        return np.where(is_clipped, highs, np.inf)

    @property
    def shadows(self) -> NDArray:
        """The value in each channel up to which a pixel counts as crushed."""
        return np.where((self.at_low > 3) & (self.highs > self.lows), self.lows, -np.inf)

    def least_variance(self, is_told: bool, is_rounded: bool) -> float:
        least = self.span * (_LEAST_TOLD if is_told else _LEAST_FOUND)
        return max(least, _ROUNDING if is_rounded else 0) ** 2


def sample_of(volume: Volume, kernel: NDArray) -> NDArray:
    """Return a picture, or some parts of a large one or of a stack, one below the other.

    What the blur did not make is NaN.
    """
    height, width = (min(side, _SAMPLED_SIDE) for side in volume.size)
    if len(volume) > 1:
        places = [(at, 0.5, 0.5) for at in volume.sample()]
    elif volume.size[0] * volume.size[1] > _PLACES * _SAMPLED_SIDE**2:
        places = [
            (0, (at + 0.5) / _PLACES, (2 * at % _PLACES + 0.5) / _PLACES) for at in range(_PLACES)
        ]
    else:
        places, (height, width) = [(0, 0, 0)], volume.size
    parts = []
    for at, down, across in places:
        top, left = int(down * (volume.size[0] - height)), int(across * (volume.size[1] - width))
        top, left = top - top % BLOCK_SIDE, left - left % BLOCK_SIDE
        part = volume.planes[at][:, top : top + height, left : left + width]
        strays = find_strays(part, 0, kernel)
        parts.append(np.where(strays, np.float32("nan"), part) if strays.any() else part)
    return np.concatenate(parts, axis=1)


def measure_noise(
    sample: NDArray, kernel: NDArray, sigma: float | None
) -> Iterator[tuple[slice, Variance]]:
    """Yield each group of channels with its variance, which is estimated if no `sigma` is given."""
    for channels, found in channel_groups(sample, True if sigma is not None else None):
        if sigma is not None:
            yield channels, Variance(sigma**2)
            continue
        noise = found or estimate_noise(sample[channels])
        # What the blur wiped out tells the fine noise. The estimator also knows the coarse.
        fine = variance_in(sample[channels], kernel)
        rings = (noise.sigma * noise.ring_levels()[0]) ** 2
        is_sharper = fine.holds_detail and fine.usual > 4 * rings.max()
        yield channels, fine._replace(usual=max(fine.usual, np.ptp(rings)), holds_detail=is_sharper)
