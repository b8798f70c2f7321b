"""Bars of one colour around a picture hold no noise, and say nothing of the scene beside them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.priors import LocalNoise, Prior


def _bars(is_varied: NDArray[np.bool_]) -> tuple[int, int]:
    """Return how many lines at each end are a bar. A thin one may be chance."""
    ends = int(is_varied.argmax()), int(is_varied[::-1].argmax())
    before, after = (count if count >= BLOCK_SIDE else 0 for count in ends)
    return before, after


@dataclass(frozen=True)
class WithinBars:
    """Shows the prior a mirror image in place of the bars, and leaves those as they are."""

    prior: Prior

    def __call__(self, planes: Matrix, noise: LocalNoise) -> Matrix:
        bars = [_bars(np.ptp(planes, axis=axis).any(axis=0)) for axis in (2, 1)]
        # In a measurement, a dark border is data.
        if not np.any(bars) or noise.description.traits.measurement > 0.5:
            return self.prior(planes, noise)
        (top, bottom), (left, right) = bars
        inside = np.s_[..., top : -bottom or None, left : -right or None]
        mirrored = np.pad(planes[inside], [(0, 0), *bars], "symmetric")
        levels = np.pad(noise.levels[inside], bars, "symmetric")
        clean = planes.copy()
        clean[inside] = self.prior(mirrored, replace(noise, levels=levels))[inside]
        return clean
