"""The trainable form of a model that enlarges."""

from collections.abc import Mapping

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.parameters import STATE
from sparsecli.learners.unrolled.trainer import Trainer, as_arrays, log_errors
from sparsecli.models.enlarger import FIRST_SIDE, SIDE, filters_of
from sparsecli.records.kinds import Dictionary

# In small pixels. Those nearer to a crop's edge see too little to be typical.
_RIM = 2
# Where the processor multiplies them itself, 16-bit floats train twice as fast, and as well.
_REAL = torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32


def first_parameters(
    steps: int, n_atoms: int, channels: int, scales: tuple[int, ...], seed: int
) -> dict[str, NDArray]:
    rng, taps = np.random.default_rng(seed), n_atoms * SIDE**2
    shapes_and_sizes = {
        "atoms": ((n_atoms, channels * FIRST_SIDE**2), 1.0),
        "analysis": ((steps, n_atoms, taps), 1.0),
        "synthesis": ((steps, n_atoms, taps), 0.3),
        "detail": ((channels * sum(scale**2 for scale in scales), taps), 0.03),
    }
    return {
        f"{STATE}{name}.value": rng.normal(0, size / np.sqrt(shape[-1]), shape)
        for name, (shape, size) in shapes_and_sizes.items()
    }


def parameters_of(model: Dictionary) -> dict[str, NDArray]:
    return {f"{STATE}{name}.value": each for name, each in filters_of(model)._asdict().items()}


def _correlated(planes: Tensor, filters: Tensor) -> Tensor:
    shaped = filters.to(planes.dtype).unflatten(1, (-1, SIDE, SIDE))
    return functional.conv2d(planes, shaped, padding=SIDE // 2)


class EnlargerTrainer(Trainer):
    matrices = ("atoms", "analysis", "synthesis", "detail")

    def __init__(self, state: Mapping[str, NDArray], scales: tuple[int, ...]) -> None:
        super().__init__(state)
        self._scales = scales

    def _atoms(self) -> Tensor:
        """With no mean, so that the model is blind to any shift of the image's values."""
        atoms = self._values["atoms"].unflatten(1, (-1, FIRST_SIDE, FIRST_SIDE))
        return atoms - atoms.mean((2, 3), keepdim=True)

    def trained_arrays(self) -> dict[str, NDArray]:
        return as_arrays(self._values | {"atoms": self._atoms()})

    def enlarge(self, small: Tensor) -> list[Tensor]:
        """(crops, channels, height, width) planes, with an equal run of crops for each scale."""
        values = self._values
        rimmed = functional.pad(small, [FIRST_SIDE // 2] * 4, "replicate")
        rimmed = rimmed.contiguous(memory_format=torch.channels_last)
        features = functional.conv2d(rimmed, self._atoms()).to(_REAL)
        for analysis, synthesis in zip(values["analysis"], values["synthesis"], strict=True):
            features = features + _correlated(_correlated(features, analysis).relu_(), synthesis)
        details = values["detail"].split([small.shape[1] * scale**2 for scale in self._scales])
        runs = (each.chunk(len(details)) for each in (small, features))
        return [
            functional.pixel_shuffle(
                planes.repeat_interleave(scale**2, 1) + _correlated(seen, detail), scale
            )
            for scale, detail, planes, seen in zip(self._scales, details, *runs, strict=True)
        ]

    def _losses(self, batch: list[Batch]) -> Tensor:
        small = self._tensor(np.hstack([each.damaged for each in batch])).swapaxes(0, 1)
        losses = []
        for scale, large, part in zip(self._scales, self.enlarge(small), batch, strict=True):
            errors = large - self._tensor(part.clean).swapaxes(0, 1)
            losses.append(log_errors(errors, _RIM * scale, part.good_enough))
        return torch.cat(losses)
