"""A differentiable correlation with 3×3 filters, which is most of a training step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from sparsecli.kernels import convolution
from sparsecli.kernels.blocks import Array


def _planes_last(planes: Tensor) -> Array:
    return planes.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _by_winograd(planes: Tensor, filters: Tensor) -> Tensor:
    out = planes.new_empty(len(planes), *planes.shape[2:], len(filters))
    transformed = convolution.transformed(filters.detach().permute(2, 3, 1, 0).numpy())
    convolution.correlate(_planes_last(planes), transformed, out.numpy())
    return out.permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, filters: Tensor) -> Tensor:
        ctx.save_for_backward(planes, filters)
        # Detached, since a view that a function returns may not be changed in place.
        return _by_winograd(planes, filters).detach()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        planes, filters = ctx.saved_tensors
        d_planes = _by_winograd(d_out, filters.transpose(0, 1).flip(2, 3))
        d_filters = convolution.filter_gradient(_planes_last(planes), _planes_last(d_out))
        return d_planes, torch.from_numpy(d_filters).permute(3, 2, 0, 1)


def correlate(planes: Tensor, filters: Tensor) -> Tensor:
    """Return `conv2d(planes, filters, padding=1)`, on our faster kernel where that applies."""
    fills_vectors = not any(count % convolution.PLANE_MULTIPLE for count in filters.shape[:2])
    if planes.is_cpu and planes.dtype == torch.float32 and fills_vectors:
        return _Winograd.apply(planes, filters)
    return functional.conv2d(planes, filters, padding=1)
