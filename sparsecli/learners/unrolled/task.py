"""What a training task is: a way to spoil clean images, and the steps that suit undoing that."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.windows import detailed_window
from sparsecli.records.kinds import Matrix

CROP, LEAST_CROP = 80, 64


@dataclass(frozen=True)
class Batch:
    """Images are (channels, crops, height, width), in opponent colours, and maps lack the first."""

    damaged: Matrix
    clean: Matrix
    # A squared error so small that lowering it further is not worth the model's capacity.
    good_enough: float
    holes: Matrix | None = None
    levels: Matrix | None = None
    spectra: Matrix | None = None


class Task(ABC):
    """Makes the batches of one run, from (channels, height, width) images that span 0 to 1."""

    # The command that the model serves.
    command: ClassVar[str]
    # The planes that a step's gate sees beside the codes.
    gate_planes: ClassVar[int] = 0
    usual_steps: ClassVar[int]

    def __init__(self, images: list[Matrix], seed: int) -> None:
        self.images, self.seed, self.channels = images, seed, len(images[0])
        self.side = min(CROP, *(min(image.shape[1:]) // 4 * 4 for image in images))

    @abstractmethod
    def layout(self, steps: int) -> NDArray:
        """As `stages_of` takes it."""

    @abstractmethod
    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch: ...

    def crops(self, count: int, rng: np.random.Generator) -> Matrix:
        """Clean, and with no mean."""
        crops = [detailed_window(self.images, self.side, rng) for _ in range(count)]
        planes = mix(opponent_axes(self.channels), np.stack(crops, axis=1, dtype=np.float32))
        return planes - planes.mean(axis=(2, 3), keepdims=True)
