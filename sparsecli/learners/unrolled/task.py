"""What a training task is: a way to spoil clean images, and the model that suits undoing that."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.windows import detailed_window
from sparsecli.kernels.blocks import PATCH_SIDE, ROW_MULTIPLE
from sparsecli.learners.unrolled import parameters
from sparsecli.models.unrolled.stages import stages_of
from sparsecli.models.unrolled.weights import layout_of
from sparsecli.records.kinds import Dictionary, Matrix

if TYPE_CHECKING:
    from sparsecli.learners.unrolled.trainer import Trainer

CROP, LEAST_CROP = 80, 64
State = Mapping[str, NDArray]


class Task(ABC):
    """Makes the batches of one run, from (channels, height, width) images that span 0 to 1."""

    # The command that the model serves.
    command: ClassVar[str]
    usual_steps: ClassVar[int]
    usual_atoms: ClassVar[int]
    atom_multiple: ClassVar[int]
    patch_side: ClassVar[int]
    # The factors at which it is given each image, and the side that those should have.
    sizes: ClassVar[tuple[float, ...]]
    crop: ClassVar[int]

    def __init__(self, images: list[Matrix], seed: int) -> None:
        self.images, self.seed, self.channels = images, seed, len(images[0])
        self.side = min(self.crop, *(min(image.shape[1:]) // 4 * 4 for image in images))

    @abstractmethod
    def trainer(self, steps: int, n_atoms: int, init: Dictionary | None, state: State) -> "Trainer":
        """It goes on from a checkpoint's `state`, or from `init` if that is empty."""

    @abstractmethod
    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Any:
        """As its trainer takes it."""


class PatchTask(Task):
    """One whose model thresholds 8×8 patches."""

    usual_atoms, atom_multiple, patch_side = 64, ROW_MULTIPLE, PATCH_SIDE
    sizes, crop = (1.0, 0.75, 0.5), CROP
    # The planes that a step's gate sees beside the codes.
    gate_planes: ClassVar[int] = 0

    @abstractmethod
    def layout(self, steps: int) -> NDArray:
        """As `stages_of` takes it."""

    def trainer(self, steps: int, n_atoms: int, init: Dictionary | None, state: State) -> "Trainer":
        from sparsecli.learners.unrolled.patch_trainer import PatchTrainer

        if init is not None:
            return PatchTrainer(state or parameters.parameters_of(init), layout_of(init))
        layout, rng = self.layout(steps), np.random.default_rng(self.seed)
        shape = (stages_of(layout), self.channels, n_atoms, self.gate_planes)
        return PatchTrainer(state or parameters.first_parameters(*shape, rng), layout)

    def crops(self, count: int, rng: np.random.Generator) -> Matrix:
        """Clean, and with no mean."""
        crops = [detailed_window(self.images, self.side, rng) for _ in range(count)]
        planes = mix(opponent_axes(self.channels), np.stack(crops, axis=1, dtype=np.float32))
        return planes - planes.mean(axis=(2, 3), keepdims=True)
