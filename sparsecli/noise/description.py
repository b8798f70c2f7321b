"""A description of noise, and the change of units that makes it the same everywhere."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.polynomial import polyder, polyval
from numpy.typing import NDArray

from sparsecli.imaging.dct import BANDS

Kind = Literal[
    "none", "white", "uneven", "photon", "camera", "correlated", "compression", "composite"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_KNOTS = 2048
# Beyond this many σ, float32 could not tell noise from rounding anyway.
_LARGEST = 1e9


@dataclass(frozen=True)
class Curve:
    """The variance at each value, relative to a typical pixel's: a polynomial within `span`."""

    coefficients: tuple[float, ...] = (1.0,)
    span: tuple[float, float] = (-np.inf, np.inf)
    least: float = 0.0

    def __call__(self, values: Any) -> NDArray:
        return np.maximum(polyval(np.clip(values, *self.span), self.coefficients), self.least)

    def scaled(self, unit: float, variance: float) -> "Curve":
        """For values counted in `unit`, and variances in `variance`."""
        terms = (each * unit**power / variance for power, each in enumerate(self.coefficients))
        return Curve(
            tuple(terms), (self.span[0] / unit, self.span[1] / unit), self.least / variance
        )

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1


@dataclass(frozen=True)
class Noise:
    """`sigma` is the noise of a typical pixel, and `gains` each channel's multiple of it.

    `curve` takes values less `origin`, in units of σ. `spectrum` is (opponent channels, bands),
    with a mean square of 1. It is None for noise that is white and independent by channel.
    """

    sigma: float
    gains: tuple[float, ...]
    origin: float = 0.0
    curve: Curve = Curve()
    spectrum: NDArray | None = None

    def facts(self, bounds: NDArray) -> dict[str, Any]:
        facts: dict[str, Any] = {"sigma": self.sigma}
        facts["noise"] = "white" if self.spectrum is None else "correlated"
        if len(set(self.gains)) > 1:
            facts["sigma_by_channel"] = [self.sigma * gain for gain in self.gains]
        if self.curve.degree:
            values = np.linspace(bounds.min(), bounds.max(), 5)
            sigmas = self.sigma * np.sqrt(self.curve((values - self.origin) / self.sigma))
            facts["sigma_by_brightness"] = np.column_stack([values, sigmas]).tolist()
        if self.spectrum is not None:
            facts["sigma_by_frequency"] = (self.sigma * self.spectrum).tolist()
        return facts


def channel_variances(spectrum: NDArray | None, channels: int) -> NDArray:
    return np.ones(channels) if spectrum is None else spectrum**2 @ BANDS.sum(0) / BANDS.sum()


def _piles_up(channel: NDArray, edge: float, sigma: float) -> bool:
    """Whether more pixels lie exactly at the darkest or brightest value than just beside it."""
    at_edge = np.count_nonzero(channel == edge)
    near = np.count_nonzero((channel >= edge - sigma / 8) & (channel <= edge + sigma / 8))
    return bool(at_edge > 3 and at_edge > near - at_edge)


class Stabiliser:
    """Takes one channel to units in which its noise has a variance of 1, and back without bias."""

    def __init__(self, channel: NDArray, bounds: tuple[float, float], noise: Noise, gain: float):
        self.bounds, self._sigma = bounds, noise.sigma * gain
        # Denser at the ends, where the curves bend.
        share = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2
        self._knots = knots = bounds[0] + share * (bounds[1] - bounds[0])
        variances = noise.curve((knots - noise.origin) / noise.sigma)
        sigmas = self._sigma * np.sqrt(variances)
        # Counts of photons pile up at zero without having been clipped.
        self._clipped = [
            variances[end] > 0.1 and _piles_up(channel, bounds[end], sigmas[end]) for end in (0, -1)
        ]
        self._stable: NDArray | None = None
        if bounds[0] == bounds[1] or not (noise.curve.degree or any(self._clipped)):
            return
        if noise.curve.degree == 1:  # Anscombe's 3/8 of a photon.
            variances = variances + 3 / 8 * (gain * polyder(noise.curve.coefficients)[0]) ** 2
        self._slopes = 1 / (self._sigma * np.sqrt(variances))
        steps = np.diff(knots) * (self._slopes[1:] + self._slopes[:-1]) / 2
        self._stable = np.append(0, steps.cumsum())
        nodes, weights = hermegauss(48)
        self._expected = self._extended(knots[:, None] + sigmas[:, None] * nodes) @ weights
        self._expected = np.maximum.accumulate(self._expected / weights.sum())

    def _extended(self, values: NDArray) -> NDArray:
        below, above = (
            np.minimum(values - self.bounds[0], 0),
            np.maximum(values - self.bounds[1], 0),
        )
        slopes = np.where(self._clipped, 0, self._slopes[[0, -1]])
        return self.forward(values) + below * slopes[0] + above * slopes[1]

    def forward(self, values: NDArray) -> NDArray:
        if self._stable is None:
            return (values.astype(np.float64) - self.bounds[0]) / self._sigma
        return np.interp(values, self._knots, self._stable)

    def expected(self, clean: NDArray) -> NDArray:
        """What `forward` gives on average for noisy copies of `clean`."""
        if self._stable is None:
            return self.forward(clean)
        return np.interp(clean, self._knots, self._expected)

    def backward(self, stable: NDArray) -> NDArray:
        """The value whose noisy copies average to `stable`."""
        if self._stable is None:
            return np.clip(stable * self._sigma + self.bounds[0], *self.bounds)
        return np.interp(stable, self._expected, self._knots)


def stabilisers_for(
    image: NDArray, bounds: NDArray, noise: Noise, strength: float = 1.0
) -> list[Stabiliser]:
    return [
        Stabiliser(image[..., channel], tuple(bounds[channel]), noise, gain * strength)
        for channel, gain in enumerate(noise.gains)
    ]


def centred(stable: NDArray) -> NDArray[np.float32]:
    """(channels, ...) values with no mean, so that float32 keeps the most of them."""
    mean = stable.mean(axis=tuple(range(1, stable.ndim)), keepdims=True)
    return np.clip(stable - mean, -_LARGEST, _LARGEST).astype(np.float32)
