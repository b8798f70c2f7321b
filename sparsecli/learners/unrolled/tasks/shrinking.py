"""Enlarging images that were shrunk, by whichever filter."""

from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Resampling

from sparsecli.imaging.color import from_rgb, mix, opponent_axes
from sparsecli.imaging.operators import Downscale
from sparsecli.imaging.windows import detailed_window
from sparsecli.learners.tiles import TrainingSet
from sparsecli.learners.unrolled.batches import ShrunkBatch
from sparsecli.learners.unrolled.task import Task
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import FIRST_SIDE, filters_of
from sparsecli.records.kinds import Matrix, Model

if TYPE_CHECKING:
    from sparsecli.learners.unrolled.trainer import Trainer

# The chance of each for a photograph, and for a graphic, which is most often drawn at its size.
_FILTERS = {
    Resampling.BICUBIC: (0.6, 0.25),
    Resampling.LANCZOS: (0.14, 0.1),
    Resampling.BOX: (0.14, 0.55),
    Resampling.BILINEAR: (0.12, 0.1),
}
# In a graphic, more than this share of pixels equal their neighbour.
_FLAT_SHARE = 0.7
_SHARE_OF_GREY = 0.12


class Shrinking(Task):
    command, architecture = "upscale", "enlarger"
    usual_steps, usual_atoms = 8, 32
    atom_multiple, patch_side = 1, FIRST_SIDE
    sizes, crop = (1.0,), 160

    def __init__(self, examples: TrainingSet, seed: int, scale: int | None = None) -> None:
        super().__init__(examples, seed)
        self._scales = (scale,) if scale else SCALES

    def trainer(self, steps: int, n_atoms: int, init: Model | None) -> "Trainer":
        from sparsecli.learners.unrolled.enlarger_trainer import EnlargerTrainer, first_parameters

        if init is not None:
            return EnlargerTrainer(filters_of(init)._asdict(), self._scales)
        values = first_parameters(steps, n_atoms, self.channels, self._scales, self.seed)
        return EnlargerTrainer(values, self._scales)

    def _pair(self, scale: int, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        side = self.side // max(SCALES)
        large = detailed_window(self.images, side * scale, rng) * np.float32(255)
        if self.channels == 3 and rng.random() < _SHARE_OF_GREY:
            large = from_rgb(large, "gray").repeat(3, axis=0)
        is_graphic = np.mean(np.diff(large[0, ::4]) == 0) > _FLAT_SHARE
        chances = [graphic if is_graphic else photo for photo, graphic in _FILTERS.values()]
        kernel = list(_FILTERS)[rng.choice(len(_FILTERS), p=chances)]
        small = Downscale(scale, large.shape[1:], kernel).forward(large).round().clip(0, 255)
        axes = opponent_axes(self.channels)
        return mix(axes, small), mix(axes, large)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> list[ShrunkBatch]:
        """Return so many crops for each scale."""
        pairs = ([self._pair(scale, rng) for _ in range(count)] for scale in self._scales)
        return [ShrunkBatch(*map(np.stack, zip(*each, strict=True))) for each in pairs]
