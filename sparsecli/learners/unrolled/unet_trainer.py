"""The trainable form of the denoising network."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsecli.learners.unrolled.batches import NoisyBatch
from sparsecli.learners.unrolled.correlation import correlate
from sparsecli.learners.unrolled.optimizer import FAST_FLOAT
from sparsecli.learners.unrolled.trainer import Trainer, as_arrays, log_errors
from sparsecli.models.unet.inputs import pixel_filters
from sparsecli.models.unet.weights import N_SIZES, Weights, shapes, stages

# A squared error, over the noise's variance. With less, the gradients of flat crops drown the rest.
_NEGLIGIBLE_ERROR = 0.1
# The length of each row at the start. Small syntheses make a deep model start near the identity.
_FIRST_LENGTHS = {"first": 0.7, "synthesis": 0.3, "enlarge": 0.3, "last": 0.1, "response": 0.1}


def first_weights(steps: int, n_atoms: int, channels: int, seed: int) -> dict[str, NDArray]:
    rng, weights = np.random.default_rng(seed), {}
    for name, shape in shapes(steps, n_atoms, channels)._asdict().items():
        length = 0 if len(shape) == 1 else _FIRST_LENGTHS.get(name, 1)
        weights[name] = rng.normal(0, length / np.sqrt(shape[-1]), shape)
    return weights


def _filters(rows: Tensor, side: int) -> Tensor:
    return rows.unflatten(1, (side, side, -1)).permute(0, 3, 1, 2)


def _mix(planes: Tensor, rows: Tensor) -> Tensor:
    """Correlate with 1×1 filters, for which `conv2d` on one thread takes a slow path."""
    return (planes.permute(0, 2, 3, 1) @ rows.T).permute(0, 3, 1, 2)


class UNetTrainer(Trainer):
    def trained_arrays(self) -> dict[str, NDArray]:
        arrays = as_arrays(self._averages)
        return arrays | {"atoms": pixel_filters(arrays["first"], len(arrays["last"]) // 4)}

    def predict_noise(self, features: Tensor, conditions: Tensor) -> Tensor:
        """Return the noise in each cell, over its σ, for (crops, features, rows, columns)."""
        exact = Weights(**self._values)
        weights = Weights(*(each.to(FAST_FLOAT) for each in exact))
        first_biases, *biases = (
            exact.biases_for(conditions).to(FAST_FLOAT)[..., None, None].unbind(1)
        )
        analyses, syntheses = weights.analysis.unbind(), weights.synthesis.unbind()
        stage = stages(len(analyses))

        def threshold(state: Tensor, steps: Iterable[int]) -> Tensor:
            for step in steps:
                codes = correlate(state, _filters(analyses[step], 3))
                codes = codes.add_(biases[step]).relu_()
                state = state + _mix(codes, syntheses[step])
            return state

        def descend(state: Tensor, size: int) -> Tensor:
            state = threshold(state, stage[size])
            if size == N_SIZES - 1:
                return state
            small = functional.conv2d(state, _filters(weights.reduce[size], 2), stride=2)
            enlarge = weights.enlarge[size].unflatten(0, (2, 2, -1)).permute(3, 2, 0, 1)
            large = functional.conv_transpose2d(descend(small, size + 1), enlarge, stride=2)
            return threshold(large.add_(state), stage[-1 - size])

        planes = features.to(FAST_FLOAT, memory_format=torch.channels_last)
        state = functional.conv2d(planes, _filters(weights.first, 3), padding=1).add_(first_biases)
        return _mix(descend(state, 0), weights.last).float()

    def _losses(self, batch: NoisyBatch) -> Tensor:
        features, conditions, levels, noise = map(self._tensor, batch)
        errors = self.predict_noise(features, conditions) * levels - noise
        return log_errors(errors, 0, _NEGLIGIBLE_ERROR)
