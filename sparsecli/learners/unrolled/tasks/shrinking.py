"""Enlarging images that were shrunk, by whichever filter."""

from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Resampling

from sparsecli.imaging.color import from_rgb, mix, opponent_axes
from sparsecli.imaging.resampling import resize
from sparsecli.imaging.windows import detailed_window
from sparsecli.kernels.convolution import PLANES_AT_ONCE
from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.task import State, Task
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import FIRST_SIDE
from sparsecli.records.kinds import Dictionary, Matrix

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
# A squared error, where the image spans 255.
_NEGLIGIBLE_ERROR = 4.0


class Shrinking(Task):
    command, usual_steps, usual_atoms = "upscale", 4, 32
    atom_multiple, patch_side = PLANES_AT_ONCE, FIRST_SIDE
    sizes, crop = (1.0,), 160

    def __init__(self, images: list[Matrix], seed: int, scale: int | None = None) -> None:
        super().__init__(images, seed)
        self._scales = (scale,) if scale else SCALES

    def trainer(self, steps: int, n_atoms: int, init: Dictionary | None, state: State) -> "Trainer":
        from sparsecli.learners.unrolled import enlarger_trainer as made

        if not state and init is not None:
            state = made.parameters_of(init)
        shape = (steps, n_atoms, self.channels, self._scales)
        return made.EnlargerTrainer(state or made.first_parameters(*shape, self.seed), self._scales)

    def _pair(self, scale: int, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        side = self.side // max(SCALES)
        large = detailed_window(self.images, side * scale, rng) * np.float32(255)
        if self.channels == 3 and rng.random() < _SHARE_OF_GREY:
            large = from_rgb(large, "gray").repeat(3, axis=0)
        is_graphic = np.mean(np.diff(large[0, ::4]) == 0) > _FLAT_SHARE
        chances = [pair[int(is_graphic)] for pair in _FILTERS.values()]
        kernel = list(_FILTERS)[rng.choice(len(_FILTERS), p=chances)]
        small = resize(large, side, side, kernel=kernel).round().clip(0, 255)
        axes = opponent_axes(self.channels)
        return mix(axes, small), mix(axes, large)

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> list[Batch]:
        """So many crops for each scale."""
        pairs = ([self._pair(scale, rng) for _ in range(count)] for scale in self._scales)
        stacks = ([np.stack(side, axis=1) for side in zip(*each, strict=True)] for each in pairs)
        return [Batch(small, large, _NEGLIGIBLE_ERROR) for small, large in stacks]
