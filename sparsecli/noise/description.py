"""The description of noise: a variance for each place, a spectrum, and a few more numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE, RINGS
from sparsecli.noise.spectrum import at_cosines, colour_variances, white_spectrum
from sparsecli.records.kinds import Matrix

# What the estimator tells apart. "uneven" is white noise whose level varies, "raw" a photograph
# that was developed with no smoothing, and "composite" three channels that are not colours.
Source = Literal[
    "none",
    "white",
    "uneven",
    "photon",
    "speckle",
    "camera",
    "raw",
    "correlated",
    "compression",
    "composite",
]
SOURCES: tuple[Source, ...] = get_args(Source)
# Rings whose σ differ by less than this are reported as white.
_LEVEL_SPECTRUM = 0.3
_REPORTED_BRIGHTNESSES = 5


class Traits(NamedTuple):
    """What a variance and a spectrum do not say. Each is from 0 to 1."""

    # The values are measurements, so their local mean is the truth, even where it is clipped.
    measurement: float = 0.0
    # The noise was born before a tone curve, and so has darkened the picture.
    tone_curve: float = 0.0
    # The noise is what lossy compression left.
    compression: float = 0.0

    @classmethod
    def of(cls, chances: Mapping[Any, float]) -> "Traits":
        """Return the traits that go with these chances of each source."""
        return cls(
            measurement=sum(chances.get(each, 0.0) for each in ("photon", "speckle", "composite")),
            tone_curve=chances.get("raw", 0.0),
            compression=chances.get("compression", 0.0),
        )


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of one or three channels.

    `sigma` is its root mean square over the image, in the image's units. `levels` holds the σ of
    each 8×8 block, or one for all, and `gains` that of each channel, both as multiples of `sigma`.
    `doubt` is the likely error in the logarithm of a level: 0 for noise that the user has stated.

    `brightness` is the mean of each block. `source` serves only the report.
    """

    sigma: float
    levels: Matrix
    gains: NDArray
    spectrum: NDArray
    traits: Traits = field(default_factory=Traits)
    doubt: float = 0.0
    source: Source = "white"
    brightness: NDArray | None = None

    @classmethod
    def white(cls, sigma: float, channels: int = 1) -> "Noise":
        levels, gains = np.ones((1, 1), np.float32), np.ones(channels)
        source: Source = "white" if sigma else "none"
        return cls(sigma, levels, gains, white_spectrum(channels), source=source)

    def with_sigmas(self, sigmas: NDArray) -> "Noise":
        """Return the same kind of noise with this σ, in the image's units, in each block."""
        if not (largest := float(sigmas.max())):
            return Noise.white(0.0, len(self.gains))
        sigma = largest * float(np.sqrt(np.mean(np.square(sigmas / largest))))
        return replace(self, sigma=sigma, levels=(sigmas / sigma).astype(np.float32))

    def scaled(self, factor: float) -> "Noise":
        return replace(self, sigma=self.sigma * factor)

    @property
    def colour_variances(self) -> NDArray:
        """The variance in each opponent colour, over the square of `sigma`."""
        return colour_variances(self.spectrum)

    @cached_property
    def unevenness(self) -> float:
        """The standard deviation of the levels."""
        return float(self.levels.std())

    @property
    def is_plain(self) -> bool:
        """Whether it is surely white, Gaussian and the same everywhere."""
        return not (self.doubt or self.traits.measurement or np.ptp(self.spectrum))

    def levels_at(self, rows: NDArray, columns: NDArray) -> Matrix:
        """Return the levels at every pairing of these pixels, by interpolating the variances."""
        if self.levels.size == 1:
            return np.full((len(rows), len(columns)), self.levels.item(), np.float32)
        down, along = (
            ((pixels + 0.5) / BLOCK_SIDE - 0.5).clip(0, side - 1)
            for pixels, side in zip((rows, columns), self.levels.shape, strict=True)
        )
        top, left = int(down.min()), int(along.min())
        variances = self.levels[top : int(down.max()) + 2, left : int(along.max()) + 2] ** 2
        for axis, places in enumerate((down - top, along - left)):
            before = variances.take(np.floor(places).astype(int), axis)
            after = variances.take(np.ceil(places).astype(int), axis)
            share = np.expand_dims(places % 1, 1 - axis).astype(np.float32)
            variances = before + share * (after - before)
        return np.sqrt(variances)

    def ring_levels(self) -> NDArray:
        """Return the (colours, 6) σ over `sigma` in rings of frequency, from coarse to fine."""
        cosines = at_cosines(self.spectrum, (BLOCK_SIDE, BLOCK_SIDE)).reshape(len(self.gains), -1)
        return np.sqrt(cosines @ RINGS / RINGS.sum(axis=0))

    def report(self) -> dict[str, Any]:
        """Return the summary that `--report` gives."""
        rings = self.ring_levels()
        is_white = np.ptp(rings) < _LEVEL_SPECTRUM
        report: dict[str, Any] = {
            "sigma": float(self.sigma),
            "source": "camera" if self.source == "raw" else self.source,
            "noise": "white" if is_white else "correlated",
        }
        if np.ptp(self.gains) > 0.1:
            report["sigma_by_channel"] = (self.sigma * self.gains).tolist()
        if self.brightness is not None:
            levels = np.broadcast_to(self.levels, self.brightness.shape)
            blocks = np.column_stack([self.brightness.ravel(), levels.ravel()]) * [1, self.sigma]
            blocks = blocks[np.argsort(blocks[:, 0])]
            parts = np.array_split(blocks, min(_REPORTED_BRIGHTNESSES, len(blocks)))
            report["sigma_by_brightness"] = [np.median(part, axis=0).tolist() for part in parts]
        if not is_white:
            report["sigma_by_frequency"] = (self.sigma * rings).tolist()
        return report
