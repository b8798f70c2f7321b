"""The trainable form of the patchwise model, which inpaints."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sparsecli.kernels.blocks import PATCH_AREA
from sparsecli.learners.unrolled.batches import HoledBatch
from sparsecli.learners.unrolled.patch_step import fused_step, portable_step
from sparsecli.learners.unrolled.trainer import Trainer, as_arrays, log_errors
from sparsecli.models.patchwise.network import with_memory
from sparsecli.models.patchwise.stages import Stage, stages_of
from sparsecli.models.patchwise.weights import Weights

# Pixels near a crop's edge lie in too few patches to be typical.
_RIM = 5
# A squared error, where the image spans 255.
_NEGLIGIBLE_ERROR = 10.0
_corners = cache(Stage.corners)


class PatchTrainer(Trainer):
    tables = ("biases", "log_gains", "momenta")

    def __init__(self, values: Mapping[str, NDArray], layout: NDArray) -> None:
        super().__init__(values)
        self._layout, self._stages = layout, stages_of(layout)
        self._step = fused_step if self._device.type == "cpu" else portable_step
        self._overlaps = self._tensor(np.array([[stage.overlap] for stage in self._stages]))

    def trained_arrays(self) -> dict[str, NDArray]:
        tensors = self._weights(self._averages)._asdict() | {"momenta": self._averages["momenta"]}
        synthesis = tensors.pop("synthesis")
        tensors["atoms"], tensors["memory"] = synthesis.tensor_split([-PATCH_AREA], 2)
        return as_arrays(tensors) | {"layout": self._layout}

    def _weights(self, values: Mapping[str, Tensor]) -> Weights:
        gains = values["log_gains"].exp()

        def atoms(name: str, gain: Tensor) -> Tensor:
            # Atoms with no mean make the model blind to any shift of the image's values.
            planes = values[name].unflatten(-1, (-1, PATCH_AREA))
            return ((planes - planes.mean(-1, keepdim=True)) * gain[..., None, None]).flatten(-2)

        synthesis = atoms("synthesis", gains[:, 1] / self._overlaps)
        analysis = atoms("analysis", gains[:, 0]).mT.contiguous()
        return Weights(analysis, values["inner"], values["outer"], values["biases"], synthesis)

    def inpaint(self, filled: NDArray, holes: NDArray) -> Tensor:
        """Return a `HoledBatch`'s planes with their holes repaired."""
        arrays = (each.unbind() for each in self._weights(self._values))
        steps = map(Weights._make, zip(*arrays, strict=True))
        mask = self._tensor(holes)
        start = current = previous = self._tensor(with_memory(filled))
        for stage, weights, (inertia, anchor) in zip(
            self._stages, steps, self._values["momenta"], strict=True
        ):
            excess = self._step(current, mask, _corners(stage, holes.shape[1:]), weights)
            change = inertia * (current - previous) + anchor * (start - current) - excess
            previous, current = current, current + change * mask
        return current[:-1]

    def _losses(self, batch: HoledBatch) -> Tensor:
        errors = self.inpaint(batch.filled, batch.holes) - self._tensor(batch.clean)
        return log_errors(errors.swapaxes(0, 1), _RIM, _NEGLIGIBLE_ERROR)
