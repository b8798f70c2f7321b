"""A differentiable inpainting step: in PyTorch for a GPU, and on our faster kernels for a CPU.

Planes are (channels, crops, height, width), holes (crops, height, width), and `corners` the flat
offsets of the patches in one crop.
"""

import threading
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import PATCH_SIDE, padded, zeros
from sparsecli.models.patchwise.network import NO_LEVELS, workspace
from sparsecli.models.patchwise.weights import Weights
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import run_all


def portable_step(planes: Tensor, holes: Tensor, corners: NDArray, weights: Weights) -> Tensor:
    channels, crops, _, width = planes.shape
    within = np.add.outer(np.arange(PATCH_SIDE) * width, np.arange(PATCH_SIDE)).ravel()
    pixels = torch.tensor(np.add.outer(corners, within), device=planes.device)
    codes = planes.flatten(2)[..., pixels].permute(1, 2, 0, 3).flatten(2) @ weights.analysis
    scales = codes.abs().mean(-1, keepdim=True) + kernels.FLAT_PATCH
    sizes = torch.cat([codes.abs() / scales, holes.flatten(1)[:, pixels]], -1)
    hidden = functional.relu(sizes @ weights.inner + weights.biases[0])
    activity = functional.relu(hidden @ weights.outer + weights.biases[1])
    removed = (codes / scales).clamp(-1, 1) * scales / (1 + activity)
    patches = (removed @ weights.synthesis).unflatten(2, (channels, -1)).permute(2, 0, 1, 3)
    sums = torch.zeros_like(planes).flatten(2)
    return sums.index_add(2, pixels.flatten(), patches.reshape(channels, crops, -1)).view_as(planes)


@cache
def _workspaces(n_features: int, gate: tuple[int, int], thread: int) -> list[tuple[Matrix, ...]]:
    like = Weights(zeros(n_features, gate[1]), zeros(*gate), None, None, None)
    return [workspace(like), workspace(like)]


def _stack_crops(planes: Tensor) -> Matrix:
    """Return the crops one below the other."""
    return planes.detach().contiguous().flatten(-3, -2).numpy()


class _FusedStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, holes: Tensor, corners: NDArray, *tensors: Tensor) -> Any:
        image, mask = _stack_crops(planes), _stack_crops(holes)
        weights = Weights(*(tensor.detach().contiguous().numpy() for tensor in tensors))
        area, out = planes[0, 0].numel(), np.zeros_like(image)

        def inputs(crop: int) -> tuple[Any, ...]:
            return image, mask, corners + crop * area, NO_LEVELS, tuple(weights)

        def work() -> list[tuple[Matrix, ...]]:
            return _workspaces(len(weights.analysis), weights.inner.shape, threading.get_ident())

        run_all(lambda crop: kernels.forward(*inputs(crop), work()[0], out), range(planes.shape[1]))
        ctx.saved = inputs, work, weights
        return torch.from_numpy(out).view(planes.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs, work, weights = ctx.saved
        crops, d_out = gradient.shape[1], _stack_crops(gradient)
        transposed = tuple(padded(array.T) for array in weights)
        d_weights = [zeros(crops, *array.shape) for array in weights]
        d_image = np.zeros_like(d_out)

        def run(crop: int) -> None:
            own = tuple(each[crop] for each in d_weights)
            kernels.backward(*inputs(crop), transposed, *work(), d_out, own, d_image)

        run_all(run, range(crops))
        # Autograd sums the weights' gradients over the crops.
        d_planes = torch.from_numpy(d_image).view(gradient.shape)
        return d_planes, None, None, *map(torch.from_numpy, d_weights)


def fused_step(planes: Tensor, holes: Tensor, corners: NDArray, weights: Weights) -> Tensor:
    return _FusedStep.apply(planes, holes, corners, *weights)
