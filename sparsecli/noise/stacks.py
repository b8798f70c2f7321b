"""One estimate of the noise for all the planes of a stack, so that the result does not flicker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BANDS
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.noise.blocks import band_powers, blocks_of
from sparsecli.noise.description import Noise
from sparsecli.noise.estimation import Survey, Verdict, pixels_of
from sparsecli.noise.scaling import Scaling

# A plane whose own σ is further than this factor from the stack's estimate is unlike the others.
_ALIKE = 1.35
# If differences show a share of the variance in this range, they measure it better than one plane.
_AGREEING = (0.75, 1.25)
# The bands that hold least of a change in the scene.
_FINE = BANDS.sum(axis=0) * (np.arange(BANDS.shape[1]) >= 3)


def _survey(plane: NDArray) -> Survey:
    return Survey.of(plane, Scaling.of(plane, finite_bounds(plane), None))


def fresh_share(pair: Sequence[NDArray], noise: Noise) -> float:
    """The variance that two planes' difference shows, as a share of the noise's. Change adds."""
    blocks = tuple(slice(0, max(1, side // 8)) for side in pair[0].shape[:2])
    planes = [pixels_of(each, (blocks[0], blocks[1]), (0, 0)) for each in pair]
    difference = np.subtract(*planes, dtype=float) / noise.sigma
    brightness = mix(opponent_axes(len(difference))[:1], difference.clip(-1e6, 1e6))[0]
    shown = band_powers(blocks_of(brightness)).mean(axis=(0, 1)) / 2
    expected = np.ones(len(shown)) if noise.spectrum is None else noise.spectrum[0] ** 2
    return float((shown / expected) @ (_FINE * expected**0.5) / (_FINE @ expected**0.5))


@dataclass(frozen=True, eq=False)
class StackNoise:
    """`typical` is the noise of a middling plane, and `correction` a factor on every estimate."""

    verdict: Verdict
    typical: Noise
    correction: float = 1.0

    @classmethod
    def of(cls, pairs: Sequence[Sequence[NDArray]]) -> "StackNoise":
        """From a few pairs of neighbouring planes."""
        surveys = [_survey(first) for first, _ in pairs]
        verdict = Verdict.on(surveys, pairs[0][0].shape[2])
        found = list(map(verdict.noise_in, surveys))
        typical = sorted(found, key=lambda noise: noise.sigma)[len(found) // 2]
        shares = [fresh_share(x, n) for x, n in zip(pairs, found, strict=True) if n.sigma]
        share = float(np.median(shares or 0))
        correction = share**0.5 if _AGREEING[0] < share < _AGREEING[1] else 1.0
        return cls(verdict, replace(typical, sigma=typical.sigma * correction), correction)

    def noise_in(self, plane: NDArray) -> Noise | None:
        """None if the plane's noise is unlike the stack's."""
        survey, typical = _survey(plane), self.typical
        own = Verdict.on([survey], plane.shape[2]).noise_in(survey)
        shared = typical if typical.kind == "white" else self.verdict.noise_in(survey)
        if not own.sigma / _ALIKE < shared.sigma < own.sigma * _ALIKE:
            return None
        if shared is typical:
            return typical
        return replace(shared, sigma=shared.sigma * self.correction)
