"""Judging settings by their scores on examples that they were not fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# These are tried, for scores that span 1.
_SHARPNESSES = np.geomspace(0.1, 300, 30)


class Calibration(NamedTuple):
    """A log loss, and the `sharpness`, or inverse temperature, of the softmax that gave it."""

    loss: float
    sharpness: float


def softmax(scores: NDArray, sharpness: float) -> NDArray:
    """Return the probabilities that scores stand for."""
    odds = np.exp(sharpness * (scores - scores.max(axis=-1, keepdims=True)).astype(np.float64))
    return odds / odds.sum(axis=-1, keepdims=True)


def calibrate(scores: NDArray, classes: NDArray) -> Calibration:
    """Return the log loss at the best sharpness. Unlike a count of errors, it has few ties."""
    # Label smoothing keeps the sharpness finite when no example is wrong.
    smoothing = 0.5 / (len(classes) + 2)
    truth = np.eye(scores.shape[1])[classes] * (1 - smoothing) + smoothing / scores.shape[1]
    unit = float(np.ptp(scores, axis=1).mean()) or 1.0

    def loss_at(sharpness: float) -> Calibration:
        logs = np.log(softmax(scores, sharpness) + 1e-12)
        return Calibration(float(-(truth * logs).sum(axis=1).mean()), float(sharpness))

    return min(map(loss_at, _SHARPNESSES / unit))
