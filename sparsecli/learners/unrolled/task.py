"""What a training task is: a way to spoil clean images, and the model that suits undoing that."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners.tiles import TrainingSet
from sparsecli.records.kinds import Architecture, Model

if TYPE_CHECKING:
    from sparsecli.learners.unrolled.trainer import Trainer

LEAST_CROP = 64
Arrays = Mapping[str, NDArray]


class Task(ABC):
    """Makes the batches of one run, and the trainer that learns from them."""

    # The command that the model serves.
    command: ClassVar[str]
    architecture: ClassVar[Architecture]
    usual_steps: ClassVar[int]
    usual_atoms: ClassVar[int] = 64
    atom_multiple: ClassVar[int] = 64
    # The side of the atoms that `show` draws.
    patch_side: ClassVar[int] = 8
    # The factors at which it is given each image, and the side that those should have.
    sizes: ClassVar[tuple[float, ...]] = (1.0, 0.75, 0.5)
    crop: ClassVar[int] = 80

    def __init__(self, examples: TrainingSet, seed: int) -> None:
        self.images, self.pairs, self.seed = examples.scenes, examples.pairs, seed
        self.channels = len(self.images[0])
        self.side = min(self.crop, *(min(image.shape[1:]) // 16 * 16 for image in self.images))

    @abstractmethod
    def trainer(self, steps: int, n_atoms: int, init: Model | None) -> "Trainer":
        """Return a trainer that starts from `init`, or else from random weights."""

    @abstractmethod
    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Any:
        """Return so many crops, as its trainer takes them."""
