"""The trainable form of a model that denoises or inpaints."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsecli.kernels.blocks import PATCH_AREA
from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.step import Places, fused_step, portable_step
from sparsecli.learners.unrolled.trainer import Trainer, as_arrays, log_errors
from sparsecli.models.unrolled.network import patch_levels, with_memory
from sparsecli.models.unrolled.stages import Stage, resizers, stages_of
from sparsecli.models.unrolled.weights import Weights, thresholds

# Pixels near a crop's edge lie in too few patches to be typical.
_RIM = 5
_corners = cache(Stage.corners)


class PatchTrainer(Trainer):
    matrices = ("analysis", "inner", "outer", "synthesis")

    def __init__(self, state: Mapping[str, NDArray], layout: NDArray) -> None:
        super().__init__(state)
        self._layout, self._stages = layout, (stages := stages_of(layout))
        self._step = fused_step if self._device.type == "cpu" else portable_step
        self._resizers = cache(lambda *size: [self._tensor(each) for each in resizers(*size)])
        channels = self._values["analysis"].shape[2] // PATCH_AREA - 1
        seen = [np.isin(range(channels + 1), stage.planes(channels)) for stage in stages]
        self._seen = self._tensor(np.array(seen)[:, None, :, None])
        self._overlaps = self._tensor([[stage.overlap] for stage in stages])

    def trained_arrays(self) -> dict[str, NDArray]:
        tensors = {name: self._values[name] for name in ("momenta", "response")}
        tensors |= self._weights()._asdict()
        tensors["atoms"], tensors["memory"] = tensors.pop("synthesis").tensor_split(
            [-PATCH_AREA], 2
        )
        return as_arrays(tensors) | {"layout": self._layout}

    def _weights(self) -> Weights:
        values, gains = self._values, self._values["log_gains"].exp()

        def atoms(name: str, gain: Tensor) -> Tensor:
            # Atoms with no mean make the model blind to any shift of the image's values.
            planes = values[name].unflatten(-1, (-1, PATCH_AREA))
            centred = planes - planes.mean(-1, keepdim=True)
            return (centred * (gain[..., None, None] * self._seen)).flatten(-2)

        synthesis = atoms("synthesis", gains[:, 1] / self._overlaps)
        analysis = atoms("analysis", gains[:, 0]).mT.contiguous()
        return Weights(analysis, values["inner"], values["outer"], values["biases"], synthesis)

    def _steps(self, batch: Batch) -> Iterator[Weights]:
        """With an analysis and a synthesis for each crop, of the planes that the step sees."""
        weights, crops = self._weights(), batch.clean.shape[1]
        levels = self._tensor(np.ones((len(self._stages), crops, 1)))
        if batch.spectra is not None:
            fitted = (weights.analysis, self._values["response"], self._stages, batch.spectra)
            levels = thresholds(*fitted, self._tensor)
        for stage, level, analysis, inner, outer, biases, synthesis in zip(
            self._stages, *(each.unbind() for each in (levels, *weights)), strict=True
        ):
            if (visible := stage.channels * PATCH_AREA) < len(analysis) - PATCH_AREA:
                analysis = torch.cat([analysis[:visible], analysis[-PATCH_AREA:]])
                synthesis = torch.cat([synthesis[:, :visible], synthesis[:, -PATCH_AREA:]], 1)
            yield Weights(
                analysis / level[:, None], inner, outer, biases, synthesis * level[..., None]
            )

    def restore(self, batch: Batch) -> Tensor:
        steps = list(self._steps(batch))
        holes = None if batch.holes is None else self._tensor(batch.holes)
        levels = np.ones_like(batch.clean[0]) if batch.levels is None else batch.levels
        levels_of = cache(partial(patch_levels, levels))

        def excess(step: int, planes: Tensor) -> Tensor:
            stage, maps = self._stages[step], levels_of(self._stages[step].divisor)
            corners = _corners(stage, maps.shape[1:])
            places = Places(corners, maps.reshape(len(maps), -1).take(corners, axis=1))
            if stage.divisor == 1:
                return self._step(planes, holes, places, steps[step])
            down, up = self._resizers(planes.shape[-1], stage.divisor)
            return up @ self._step(down @ planes @ down.T, holes, places, steps[step]) @ up.T

        start = current = previous = self._tensor(with_memory(batch.damaged))
        for step, (inertia, anchor) in enumerate(self._values["momenta"]):
            coasting = inertia * (current - previous) + anchor * (start - current)
            change = coasting - excess(step, current)
            previous, current = current, current + (change if holes is None else change * holes)
        return current[:-1]

    def _losses(self, batch: Batch) -> Tensor:
        errors = self.restore(batch) - self._tensor(batch.clean)
        return log_errors(errors.swapaxes(0, 1), _RIM, batch.good_enough)
