"""Judging settings by their scores on examples that they were not fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Those that are tried, for scores that span 1.
_SHARPNESSES = np.geomspace(0.1, 300, 30)


class Merit(NamedTuple):
    """Lower is better. `sharpness` turns scores into probabilities."""

    loss: float
    sharpness: float


def probabilities(scores: NDArray, sharpness: float) -> NDArray:
    odds = np.exp(sharpness * (scores - scores.max(axis=-1, keepdims=True)).astype(np.float64))
    return odds / odds.sum(axis=-1, keepdims=True)


def merit_of(scores: NDArray, classes: NDArray) -> Merit:
    """The log loss at the best sharpness. Unlike a count of errors, it has few ties."""
    # Slightly doubted labels keep the sharpness finite when no example is wrong.
    doubt = 0.5 / (len(classes) + 2)
    truth = np.eye(scores.shape[1])[classes] * (1 - doubt) + doubt / scores.shape[1]
    unit = float(np.ptp(scores, axis=1).mean()) or 1.0

    def at(sharpness: float) -> Merit:
        logs = np.log(probabilities(scores, sharpness) + 1e-12)
        return Merit(float(-(truth * logs).sum(axis=1).mean()), float(sharpness))

    return min(map(at, _SHARPNESSES / unit))
