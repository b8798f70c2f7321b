"""Filling holes: scattered pixels, and strokes."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import smooth_fill
from sparsecli.imaging.operators import Mask
from sparsecli.imaging.windows import detailed_window, log_uniform
from sparsecli.learners.unrolled.batches import HoledBatch
from sparsecli.learners.unrolled.patch_parameters import first_parameters, parameters_of
from sparsecli.learners.unrolled.task import Task
from sparsecli.models.patchwise.stages import plain_layout
from sparsecli.models.patchwise.weights import layout_of
from sparsecli.records.kinds import Model

if TYPE_CHECKING:
    from sparsecli.learners.unrolled.trainer import Trainer

_SHARE_OF_STROKES = 0.55
# A long model does better with more steps on half the patches.
_STEPS_TO_STAGGER = 16


def _strokes(side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return scratches, specks and letter-like marks."""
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


class Holes(Task):
    command, architecture, usual_steps = "inpaint", "patchwise", 12

    def trainer(self, steps: int, n_atoms: int, init: Model | None) -> "Trainer":
        from sparsecli.learners.unrolled.patch_trainer import PatchTrainer

        if init is not None:
            return PatchTrainer(parameters_of(init), layout_of(init))
        layout = plain_layout(steps, self.channels, steps >= _STEPS_TO_STAGGER)
        return PatchTrainer(first_parameters(steps, n_atoms, self.channels, self.seed), layout)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> HoledBatch:
        holes = np.stack([_random_holes(self.side, rng) for _ in range(count)])
        crops = [detailed_window(self.images, self.side, rng) for _ in range(count)]
        clean = mix(255 * opponent_axes(self.channels), np.stack(crops, axis=1, dtype=np.float32))
        clean -= clean.mean(axis=(2, 3), keepdims=True)
        filled = smooth_fill(Mask(~holes).forward(clean), holes)
        return HoledBatch(filled, clean, holes.astype(np.float32))
