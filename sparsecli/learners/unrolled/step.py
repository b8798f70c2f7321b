"""A differentiable step: in PyTorch for a GPU, and on our own kernels, for speed, on a CPU.

Planes are (channels, crops, height, width), and holes (crops, height, width). Each crop has its
own analysis and synthesis, since it has its own noise.
"""

import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE, padded, zeros
from sparsecli.models.unrolled.network import NO_MASK, workspace
from sparsecli.models.unrolled.weights import Weights
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import run_all


class Places(NamedTuple):
    """The patches' flat offsets in one crop, and their (crops, patches) levels of noise."""

    corners: NDArray[np.int64]
    levels: Matrix


def portable_step(planes: Tensor, holes: Tensor | None, places: Places, weights: Weights) -> Tensor:
    crops, width, channels = (
        planes.shape[1],
        planes.shape[3],
        weights.analysis.shape[1] // PATCH_AREA,
    )
    seen = torch.tensor([*range(channels - 1), len(planes) - 1], device=planes.device)
    within = np.add.outer(np.arange(PATCH_SIDE) * width, np.arange(PATCH_SIDE)).ravel()
    pixels = torch.tensor(np.add.outer(places.corners, within), device=planes.device)
    codes = planes[seen].flatten(2)[..., pixels].permute(1, 2, 0, 3).flatten(2) @ weights.analysis
    if holes is None:
        scales = torch.tensor(places.levels, device=planes.device)[..., None]
        sizes = codes.abs() / scales
    else:
        scales = codes.abs().mean(-1, keepdim=True) + kernels.FLAT_PATCH
        sizes = torch.cat([codes.abs() / scales, holes.flatten(1)[:, pixels]], -1)
    hidden = functional.relu(sizes @ weights.inner + weights.biases[0])
    activity = functional.relu(hidden @ weights.outer + weights.biases[1])
    removed = (codes / scales).clamp(-1, 1) * scales / (1 + activity)
    patches = (removed @ weights.synthesis).unflatten(2, (channels, -1)).permute(2, 0, 1, 3)
    sums = torch.zeros_like(planes[seen]).flatten(2)
    sums = sums.index_add(2, pixels.flatten(), patches.reshape(channels, crops, -1))
    return torch.zeros_like(planes).index_add(0, seen, sums.unflatten(2, (-1, width)))


@cache
def _workspaces(n_features: int, gate: tuple[int, int], thread: int) -> list[tuple[Matrix, ...]]:
    like = Weights(zeros(n_features, gate[1]), zeros(*gate), None, None, None)
    return [workspace(like), workspace(like)]


def _of_crop(arrays: Weights, crop: int) -> tuple[Matrix, ...]:
    return tuple(array[crop] if array.ndim == 3 else array for array in arrays)


def _stacked(planes: Tensor) -> Matrix:
    """The crops one below the other."""
    return planes.detach().contiguous().flatten(-3, -2).numpy()


class _FusedStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, holes: Any, places: Places, *tensors: Tensor) -> Any:
        image, mask = _stacked(planes), NO_MASK if holes is None else _stacked(holes)
        weights = Weights(*(tensor.detach().contiguous().numpy() for tensor in tensors))
        area, out = planes[0, 0].numel(), np.zeros_like(image)

        def inputs(crop: int) -> tuple[Any, ...]:
            corners = places.corners + crop * area
            return image, mask, corners, places.levels[crop], _of_crop(weights, crop)

        def work() -> list[tuple[Matrix, ...]]:
            return _workspaces(
                weights.analysis.shape[1], weights.inner.shape, threading.get_ident()
            )

        run_all(lambda crop: kernels.forward(*inputs(crop), work()[0], out), range(planes.shape[1]))
        ctx.saved = inputs, work, weights
        return torch.from_numpy(out).view(planes.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs, work, weights = ctx.saved
        crops, d_out = gradient.shape[1], _stacked(gradient)
        transposed = Weights(*(padded(array.swapaxes(-1, -2)) for array in weights))
        d_weights = Weights(*(zeros(crops, *array.shape[-2:]) for array in weights))
        d_image = np.zeros_like(d_out)

        def run(crop: int) -> None:
            kernels.backward(
                *inputs(crop), _of_crop(transposed, crop), *work(),
                d_out, _of_crop(d_weights, crop), d_image,
            )  # fmt: skip

        run_all(run, range(crops))
        # Autograd sums over the crops for the arrays that they share.
        d_planes = torch.from_numpy(d_image).view(gradient.shape)
        return d_planes, None, None, *map(torch.from_numpy, d_weights)


def fused_step(planes: Tensor, holes: Tensor | None, places: Places, weights: Weights) -> Tensor:
    return _FusedStep.apply(planes, holes, places, *weights)
