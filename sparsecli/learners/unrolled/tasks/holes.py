"""Filling holes: scattered pixels, and strokes."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filling import smooth_fill
from sparsecli.imaging.windows import log_uniform
from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.task import PatchTask
from sparsecli.models.unrolled.stages import plain_layout

_SHARE_OF_STROKES = 0.55
# A long model does better with more steps on half the patches.
_STEPS_TO_STAGGER = 16
# A squared error, where the image spans 255.
_NEGLIGIBLE_ERROR = 10.0


def _strokes(side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Scratches, specks and letter-like marks."""
    rows, columns = np.ogrid[:side, :side]
    holes = np.zeros((side, side), bool)
    radius, length = log_uniform(rng, 0.6, 5), log_uniform(rng, 6, 50)
    cover, upright = rng.uniform(0.1, 0.35), rng.uniform(0, 0.8)
    while holes.mean() < cover:
        angle = rng.integers(2) * np.pi / 2 if rng.random() < upright else rng.uniform(0, np.pi)
        down, right = rows - rng.uniform(0, side), columns - rng.uniform(0, side)
        along = np.abs(down * np.sin(angle) + right * np.cos(angle))
        across = down * np.cos(angle) - right * np.sin(angle)
        beyond = np.maximum(along - length * rng.uniform(0.1, 0.6), 0)
        holes |= beyond**2 + across**2 <= (radius * rng.uniform(0.8, 1.2)) ** 2
    return holes


def _random_holes(side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    if rng.random() < _SHARE_OF_STROKES:
        return _strokes(side, rng)
    return rng.random((side, side)) < min(rng.uniform(0.25, 1.0), rng.uniform(0.75, 0.92))


class Holes(PatchTask):
    command, gate_planes, usual_steps = "inpaint", 1, 12

    def layout(self, steps: int) -> NDArray:
        return plain_layout(steps, self.channels, steps >= _STEPS_TO_STAGGER)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch:
        holes = np.stack([_random_holes(self.side, rng) for _ in range(count)])
        clean = self.crops(count, rng) * np.float32(255)
        return Batch(smooth_fill(clean, holes), clean, _NEGLIGIBLE_ERROR, holes.astype(np.float32))
