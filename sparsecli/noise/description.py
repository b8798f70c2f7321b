"""A description of noise: its kind, its level from place to place, and its spectrum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BANDS, BLOCK_SIDE
from sparsecli.records.kinds import Matrix

# "uneven" is white noise whose level varies. "composite" is three channels that are not colours.
Kind = Literal[
    "none", "white", "uneven", "photon", "camera", "correlated", "compression", "composite"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
# Bands whose σ differ by less than this are as good as level.
_LEVEL_SPECTRUM = 0.3
_BRIGHTNESSES = 5
_MANY_PHOTONS = 7


@dataclass(frozen=True, eq=False)
class BlockMap:
    """A σ for each 8×8 block. The first block starts at the pixel `origin`, 0 or before."""

    values: Matrix
    origin: tuple[int, int] = (0, 0)

    def at(self, rows: NDArray, columns: NDArray) -> Matrix:
        """For blocks centred at every pairing of these pixels, whose variances are in between."""
        values = np.square(self.values)
        for pixels, start in zip((rows, columns), self.origin, strict=True):
            places = ((pixels - start + 0.5) / BLOCK_SIDE - 0.5).clip(0, len(values) - 1)
            before, after = (each(places).astype(int) for each in (np.floor, np.ceil))
            share = (places - before).astype(np.float32)[:, None]
            values = (values[before] + share * (values[after] - values[before])).T
        return np.sqrt(values)


@dataclass(frozen=True, eq=False)
class Noise:
    """`sigma` is the root mean square over the image, in its units. The rest are multiples of it.

    `gains` has one for each channel, `levels` one for each block, and `spectrum` one for each
    opponent colour and band. None stands for ones. `brightness` is the mean of each block.
    """

    kind: Kind
    sigma: float
    gains: NDArray | None = None
    levels: BlockMap | None = None
    spectrum: NDArray | None = None
    brightness: NDArray | None = None

    @classmethod
    def by_block(cls, kind: Kind, sigmas: BlockMap, **more: Any) -> "Noise":
        if not (largest := float(sigmas.values.max())):
            return cls("none", 0.0)
        sigma = largest * float(np.sqrt(np.mean(np.square(sigmas.values / largest))))
        levels = BlockMap((sigmas.values / sigma).astype(np.float32), sigmas.origin)
        return cls(kind, sigma, levels=levels, **more)

    @property
    def typical(self) -> float:
        """The median σ of the blocks that have any noise to speak of."""
        levels = np.ones(1) if self.levels is None else self.levels.values
        return self.sigma * float(np.median(levels[levels > 0.03]))

    @property
    def has_level_spectrum(self) -> bool:
        return self.spectrum is None or bool(np.ptp(self.spectrum) < _LEVEL_SPECTRUM)

    @cached_property
    def is_nearly_white(self) -> bool:
        """Many photons are too. Their number is the variance over the gain squared."""
        if self.kind != "photon" or self.levels is None or self.brightness is None:
            return self.kind == "white"
        if not self.has_level_spectrum or np.ptp(self.brightness) < 1e-3 * self.sigma:
            return False
        variances, values = self.levels.values.ravel() ** 2, self.brightness.ravel() / self.sigma
        gain = np.cov(values, variances)[0, 1] / np.var(values, ddof=1)
        return bool(np.median(variances) > _MANY_PHOTONS * gain**2)

    def facts(self) -> dict[str, Any]:
        is_white = self.has_level_spectrum
        facts: dict[str, Any] = {"sigma": self.sigma, "source": self.kind}
        facts["noise"] = "white" if is_white else "correlated"
        if self.gains is not None:
            facts["sigma_by_channel"] = (self.sigma * self.gains).tolist()
        if self.levels is not None and self.brightness is not None:
            blocks = np.column_stack([self.brightness.ravel(), self.levels.values.ravel()])
            blocks = blocks[np.argsort(blocks[:, 0])] * [1, self.sigma]
            parts = np.array_split(blocks, min(_BRIGHTNESSES, len(blocks)))
            facts["sigma_by_brightness"] = [np.median(part, axis=0).tolist() for part in parts]
        if self.spectrum is not None and not is_white:
            facts["sigma_by_frequency"] = (self.sigma * self.spectrum).tolist()
        return facts


def channel_variances(spectrum: NDArray | None, channels: int) -> NDArray:
    return np.ones(channels) if spectrum is None else spectrum**2 @ BANDS.sum(0) / BANDS.sum()
