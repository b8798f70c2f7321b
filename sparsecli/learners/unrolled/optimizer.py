"""Muon (Jordan et al., 2024) for matrices, and Adam for the other parameters.

Muon steps equally far along each singular direction of the gradient's momentum. That costs a few
small products, and needs far fewer iterations than Adam.
"""

import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

# Where the processor multiplies them itself, 16-bit floats train much faster, and as well.
FAST_FLOAT = torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32
_MOMENTUM, _MEMORY = 0.93, 0.98
# Five rounds of this odd polynomial take each singular value from (0, 1] to about 1.
_ROUNDS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315
# The root mean square of a step, which is about that of Adam's.
_STEP = 0.3


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Return about UVᵀ for each USVᵀ in the last two axes, by Newton–Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return _orthogonalise(matrices.mT).mT
    scaled = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    batch = scaled.to(FAST_FLOAT).reshape(-1, *matrices.shape[-2:])
    for _ in range(_ROUNDS):
        gram = batch @ batch.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        batch = torch.baddbmm(batch, polynomial, batch, beta=_LINEAR)
    return batch.float().reshape(matrices.shape)


def muon(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """Return the step for a learning rate of 1, and update `state`."""
    if not state:
        state["mean"] = torch.zeros_like(gradient)
    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    return _orthogonalise(gradient.lerp(mean, _MOMENTUM)) * (
        _STEP * max(gradient.shape[-2:]) ** 0.5
    )


def adam(gradient: Tensor, state: dict[str, Tensor], count: int) -> Tensor:
    """Return the `count`-th step, from 1, for a learning rate of 1, and update `state`."""
    if not state:
        state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM) / (1 - _MOMENTUM**count)
    square = state["square"].lerp_(gradient**2, 1 - _MEMORY) / (1 - _MEMORY**count)
    return mean / (square.sqrt() + 1e-12)
