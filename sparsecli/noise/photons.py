"""Photon noise, whose variance is a straight line in the brightness."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import local_mean
from sparsecli.noise.description import Noise

# Over each of these ranges, noise comes to count as plain photon noise: the share of the levels'
# variation that the line explains, the spread of σ over frequencies, and a usual pixel's photons.
_EXPLAINED, _COLOURING, _PHOTONS = (0.6, 0.8), (0.08, 0.15), (0.5, 3)
_LEAST_VARIANCE = 0.01
# The transform of no photons. Below it the curve goes on straight, so that no value is lost.
_AT_ZERO = 2 * (3 / 8) ** 0.5


class PhotonLine(NamedTuple):
    """The variance is `gain · (value − zero)`. `share`, from 0 to 1, says how well that holds."""

    gain: float = 1.0
    zero: NDArray | float = 0.0
    share: float = 0.0


NO_LINE = PhotonLine()


@lru_cache(maxsize=4)
def photon_line(noise: Noise) -> PhotonLine:
    """Return the least-squares line through the variances of the blocks."""
    if not noise.traits.measurement or noise.brightness is None or noise.levels.size < 2:
        return NO_LINE
    origin = np.median(noise.brightness)
    brightness = (noise.brightness - origin) / noise.sigma
    if noise.doubt:  # Estimated levels are smoother than the picture.
        brightness = local_mean(brightness.clip(-1e30, 1e30).astype(np.float32), 1)
    values, variances = (x.ravel().astype(float) for x in (brightness, noise.levels**2))
    # An estimate's error is a share of its size.
    weights = 1 / (variances + _LEAST_VARIANCE) ** 2
    (spread, covariance), (_, variation) = np.cov(values, variances, aweights=weights)
    if not covariance > 0:
        return NO_LINE
    gain = covariance / spread
    zero = np.average(values - variances / gain, weights=weights)
    share = min(
        np.interp(gain * covariance / variation, _EXPLAINED, (0, 1)),
        np.interp(np.sqrt(noise.spectrum[0]).std(), _COLOURING, (1, 0)),
        np.interp(np.median(variances) / gain**2, _PHOTONS, (0, 1)),
        noise.traits.measurement,
    )
    return PhotonLine(gain * noise.sigma, origin + zero * noise.sigma, float(share))


def anscombe(photons: NDArray) -> NDArray:
    """Return values whose noise has a σ of about 1 (Anscombe, 1948)."""
    return 2 * np.sqrt(photons.clip(0) + 3 / 8) + 2 / _AT_ZERO * photons.clip(max=0)


def inverse_anscombe(means: NDArray) -> NDArray:
    """Return the mean counts whose transforms have these means (Mäkitalo and Foi, 2011)."""
    x = means.clip(_AT_ZERO)
    photons = x**2 / 4 - 1 / 8 + (_AT_ZERO / 4 + (5 / 8 * _AT_ZERO / x - 11 / 8) / x) / x
    return photons + _AT_ZERO / 2 * (means - x)
