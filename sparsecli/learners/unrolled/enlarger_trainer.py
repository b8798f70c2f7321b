"""The trainable form of a model that enlarges."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsecli.learners.unrolled.batches import ShrunkBatch
from sparsecli.learners.unrolled.correlation import correlate
from sparsecli.learners.unrolled.trainer import Trainer, as_arrays, log_errors
from sparsecli.models.enlarger import FIRST_SIDE, SIDE

# In small pixels. Those nearer to a crop's edge see too little to be typical.
_RIM = 2
# A squared error, where the image spans 255.
_NEGLIGIBLE_ERROR = 4.0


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
        name: rng.normal(0, size / np.sqrt(shape[-1]), shape)
        for name, (shape, size) in shapes_and_sizes.items()
    }


def _correlate(planes: Tensor, filters: Tensor) -> Tensor:
    return correlate(planes, filters.unflatten(1, (-1, SIDE, SIDE)))


def _centred(atoms: Tensor) -> Tensor:
    """Return them with no mean, so that the model is blind to a shift of the image's values."""
    planes = atoms.unflatten(1, (-1, FIRST_SIDE, FIRST_SIDE))
    return planes - planes.mean((2, 3), keepdim=True)


class EnlargerTrainer(Trainer):
    def __init__(self, values: Mapping[str, NDArray], scales: tuple[int, ...]) -> None:
        super().__init__(values)
        self._scales = scales

    def trained_arrays(self) -> dict[str, NDArray]:
        return as_arrays(self._averages | {"atoms": _centred(self._averages["atoms"])})

    def enlarge(self, small: Tensor) -> list[Tensor]:
        """Enlarge (crops, channels, height, width) planes: an equal run of crops by each scale."""
        values = self._values
        rimmed = functional.pad(small, [FIRST_SIDE // 2] * 4, "replicate")
        rimmed = rimmed.contiguous(memory_format=torch.channels_last)
        features = functional.conv2d(rimmed, _centred(values["atoms"]))
        for analysis, synthesis in zip(values["analysis"], values["synthesis"], strict=True):
            features = features + _correlate(_correlate(features, analysis).relu_(), synthesis)
        details = values["detail"].split([small.shape[1] * scale**2 for scale in self._scales])
        runs = (each.chunk(len(details)) for each in (small, features))
        return [
            functional.pixel_shuffle(
                planes.repeat_interleave(scale**2, 1) + _correlate(seen, detail), scale
            )
            for scale, detail, planes, seen in zip(self._scales, details, *runs, strict=True)
        ]

    def _losses(self, batch: list[ShrunkBatch]) -> Tensor:
        small, losses = self._tensor(np.concatenate([each.small for each in batch])), []
        for scale, large, part in zip(self._scales, self.enlarge(small), batch, strict=True):
            errors = large - self._tensor(part.large)
            losses.append(log_errors(errors, _RIM * scale, _NEGLIGIBLE_ERROR))
        return torch.cat(losses)
