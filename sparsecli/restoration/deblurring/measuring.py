"""What deblurring must know of some channels of a volume: their noise, and their limits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import usable
from sparsecli.noise.blurred import Variance, variance_in
from sparsecli.noise.estimation import estimate_noise
from sparsecli.restoration.denoising.measuring import channel_groups
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.feedback import listener

# Shares of the range. No real PSF is exact enough to trust an image more than the first says.
_LEAST_FOUND, _LEAST_TOLD = 1e-3, 1e-4
_ROUNDING = 12**-0.5
# JPEG, now or in the past, leaves some clipped pixels this far below its white.
_JPEG_WHITE, _JPEG_DIP = 255, 6
_SAMPLED_SIDE = 768


@dataclass(frozen=True)
class Limits:
    """Each channel's least and greatest value, and how many pixels have the greatest."""

    lows: NDArray
    highs: NDArray
    at_high: NDArray

    @classmethod
    def of(cls, volume: Volume) -> "Limits":
        def of_channel(channel: NDArray) -> tuple[float, float, int]:
            if not (known := channel[usable(channel)]).size:
                return np.inf, -np.inf, 0
            return known.min(), known.max(), int(np.count_nonzero(known == known.max()))

        rows = [list(map(of_channel, plane)) for plane in volume.planes]
        lows, highs, counts = np.array(rows, float).transpose(2, 0, 1)
        return cls(lows.min(0), highs.max(0), counts.sum(0, where=highs == highs.max(0)))

    def select(self, channels: slice) -> "Limits":
        return Limits(self.lows[channels], self.highs[channels], self.at_high[channels])

    @property
    def span(self) -> float:
        return float((self.highs - self.lows).max())

    @property
    def floor(self) -> float:
        """The least value that a result may have."""
        return 0.0 if self.lows.min() >= 0 else -np.inf

    @property
    def ceilings(self) -> NDArray:
        """The value in each channel from which a pixel counts as clipped."""
        is_clipped = (self.at_high > 3) & (self.highs > self.lows)
        highs = np.where(self.highs == _JPEG_WHITE, _JPEG_WHITE - _JPEG_DIP, self.highs)
        return np.where(is_clipped, highs, np.inf)

    def least_variance(self, is_told: bool, is_rounded: bool) -> float:
        least = self.span * (_LEAST_TOLD if is_told else _LEAST_FOUND)
        return max(least, _ROUNDING if is_rounded else 0) ** 2


def _sample(volume: Volume) -> NDArray:
    """Return a picture whole, or the middles of a few planes, one below the other."""
    if len(volume) == 1:
        return volume.planes[0]
    starts = (max(side - _SAMPLED_SIDE, 0) // 2 for side in volume.size)
    middle = [slice(start, start + _SAMPLED_SIDE) for start in starts]
    return np.concatenate([volume.planes[at][:, *middle] for at in volume.sample()], axis=1)


def measure_noise(
    volume: Volume, psf: NDArray, sigma: float | None
) -> Iterator[tuple[slice, Variance]]:
    """Yield each group of channels with its variance, which is estimated if no `sigma` is given."""
    sample = _sample(volume)
    for channels, found in channel_groups(sample, True if sigma is not None else None):
        if sigma is not None:
            yield channels, Variance(sigma**2)
            continue
        noise = found or estimate_noise(sample[channels])
        # What the blur wiped out tells the fine noise. The estimator also knows the coarse.
        fine, rings = (
            variance_in(sample[channels], psf),
            (noise.sigma * noise.ring_levels()[0]) ** 2,
        )
        if fine.holds_detail and fine.usual > 4 * rings.max():
            listener().warn(
                "the image is sharper than this blur would leave it; try a narrower one"
            )
        yield channels, fine._replace(usual=max(fine.usual, np.ptp(rings)))
