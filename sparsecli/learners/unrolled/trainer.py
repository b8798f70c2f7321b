"""The trainable form of an unrolled model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsecli.kernels.blocks import PATCH_AREA
from sparsecli.learners.unrolled import optimizer
from sparsecli.learners.unrolled.parameters import STATE
from sparsecli.learners.unrolled.step import Places, fused_step, portable_step
from sparsecli.learners.unrolled.task import Batch
from sparsecli.models.unrolled.network import patch_levels, unroll, with_memory
from sparsecli.models.unrolled.stages import Stage, resizers
from sparsecli.models.unrolled.weights import Weights, thresholds

_MATRICES = ("analysis", "inner", "outer", "synthesis")
# Without decay, gates saturate and a long run ends no better than a short one.
_WEIGHT_DECAY = 0.12
# Pixels near a crop's edge lie in too few patches to be typical.
_RIM = 5
_corners = cache(Stage.corners)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Our own pool spreads the crops over the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Trainer:
    """Parameters and optimiser state, which `state` gives back in the form that this takes."""

    def __init__(self, state: Mapping[str, NDArray], stages: list[Stage]) -> None:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._stages, self._step = stages, fused_step if device.type == "cpu" else portable_step
        self._tensor = partial(torch.tensor, dtype=torch.float32, device=device)
        self._resizers = cache(lambda *size: [self._tensor(each) for each in resizers(*size)])
        self._moments: dict[str, dict[str, Tensor]] = {}
        for key in state:
            if key.startswith(STATE):
                name, part = key.removeprefix(STATE).split(".")
                self._moments.setdefault(name, {})[part] = self._tensor(state[key])
        self._values = {
            name: self._moments[name].pop("value").requires_grad_()
            for name in sorted(self._moments)
        }
        channels = self._values["analysis"].shape[2] // PATCH_AREA - 1
        seen = [np.isin(range(channels + 1), stage.planes(channels)) for stage in stages]
        self._seen = self._tensor(np.array(seen)[:, None, :, None])
        self._overlaps = self._tensor([[stage.overlap] for stage in stages])

    def state(self) -> dict[str, NDArray]:
        return {
            f"{STATE}{name}.{part}": tensor.numpy(force=True).copy()
            for name, value in self._values.items()
            for part, tensor in {"value": value, **self._moments[name]}.items()
        }

    def trained_arrays(self) -> dict[str, NDArray]:
        tensors = {name: self._values[name] for name in ("momenta", "response")}
        tensors |= self._weights()._asdict()
        tensors["atoms"], tensors["memory"] = tensors.pop("synthesis").tensor_split(
            [-PATCH_AREA], 2
        )
        return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}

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

        start = self._tensor(with_memory(batch.damaged))
        return unroll(start, self._values["momenta"], excess, holes)[:-1]

    def learn_from(self, batch: Batch, rate: float, count: int) -> float:
        """Take the `count`-th step, and return the loss before it."""
        errors = (self.restore(batch) - self._tensor(batch.clean))[..., _RIM:-_RIM, _RIM:-_RIM]
        # The logarithm makes this the mean PSNR, so that hard crops do not drown easy ones.
        loss = (errors.square().mean((0, 2, 3)) + batch.good_enough).log().mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._values.values(), 1.0)
        with torch.no_grad():
            for name, value in self._values.items():
                if value.grad is not None:
                    matrix = name in _MATRICES
                    update = optimizer.direction(value.grad, self._moments[name], count, matrix)
                    value.mul_(1 - rate * _WEIGHT_DECAY).sub_(update, alpha=rate)
                    value.grad = None
        return loss.item()
