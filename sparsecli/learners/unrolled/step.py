"""A differentiable step: in PyTorch for a GPU, and on our own kernels, for speed, on a CPU.

Planes are (channels, crops, height, width), and holes (crops, height, width).
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import padded, zeros
from sparsecli.kernels.simd import PATCH_SIDE
from sparsecli.models import unrolled
from sparsecli.models.unrolled import STRIDE, Weights
from sparsecli.runtime.parallel import ordered_map, spans

# Gradients are summed in groups of this many crops, however many threads there are.
_CROPS_PER_TASK = 2


def portable_step(step: int, planes: Tensor, holes: Tensor | None, weights: Weights) -> Tensor:
    top, left = unrolled.offset_of(step)

    def patches(images: Tensor) -> Tensor:
        return functional.unfold(images[..., top:, left:], PATCH_SIDE, stride=STRIDE).mT

    codes = patches(planes.transpose(0, 1)) @ weights.analysis
    scales: Tensor | float = 1.0
    sizes = codes.abs()
    if holes is not None:
        scales = sizes.mean(-1, keepdim=True) + kernels.FLAT_PATCH
        sizes = torch.cat([sizes / scales, patches(holes[:, None])], -1)
    hidden = (sizes @ weights.inner + weights.biases[0]).relu()
    activity = (hidden @ weights.outer + weights.biases[1]).relu()
    removed = (codes / scales).clamp(-1, 1) * scales / (1 + activity)
    size = (planes.shape[2] - top, planes.shape[3] - left)
    out = functional.fold((removed @ weights.synthesis).mT, size, PATCH_SIDE, stride=STRIDE)
    return functional.pad(out, (left, 0, top, 0)).transpose(0, 1)


@cache
def _corner_groups(count: int, height: int, width: int, step: int) -> list[np.ndarray]:
    corners = np.add.outer(
        np.arange(count) * height * width, unrolled.patch_corners((height, width), step)
    )
    return [corners[crops].ravel() for crops in spans(count, _CROPS_PER_TASK)]


def _stacked(planes: Tensor) -> np.ndarray:
    """The crops one below the other."""
    return planes.detach().contiguous().flatten(-3, -2).numpy()


class _FusedStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: int, planes: Tensor, holes: Tensor | None, *tensors: Tensor) -> Any:
        image, mask = _stacked(planes), zeros(0, 0) if holes is None else _stacked(holes)
        weights = Weights(*(tensor.detach().contiguous().numpy() for tensor in tensors))
        groups, out = _corner_groups(*planes.shape[1:], step), np.zeros_like(image)

        def run(corners: np.ndarray) -> tuple[np.ndarray, ...]:
            work = unrolled.workspace(weights)
            kernels.forward(image, mask, corners, tuple(weights), work, out)
            return work

        ctx.saved = image, mask, weights, list(zip(groups, ordered_map(run, groups), strict=True))
        return torch.from_numpy(out).view(planes.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        image, mask, weights, tasks = ctx.saved
        transposed = tuple(padded(matrix.T) for matrix in weights)
        d_out, d_image = _stacked(gradient), np.zeros_like(image)

        def run(task: tuple[np.ndarray, tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
            corners, work = task
            d_weights = tuple(zeros(*matrix.shape) for matrix in weights)
            kernels.backward(
                image, mask, corners, tuple(weights), transposed,
                work, unrolled.workspace(weights), d_out, d_weights, d_image,
            )  # fmt: skip
            return d_weights

        sums = (sum(rest, first) for first, *rest in zip(*ordered_map(run, tasks), strict=True))
        d_planes = torch.from_numpy(d_image).view(gradient.shape)
        return None, d_planes, None, *map(torch.from_numpy, sums)


def fused_step(step: int, planes: Tensor, holes: Tensor | None, weights: Weights) -> Tensor:
    return _FusedStep.apply(step, planes, holes, *weights)
