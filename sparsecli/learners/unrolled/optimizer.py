"""Adam in the eigenbasis of each matrix's gradients (SOAP; Vyas et al., 2024).

The matrices are small, so this costs little, and it needs far fewer iterations than Adam.
"""

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.93, 0.98
_REFRESH_EVERY = 20


def _eigenbasis(moments: Tensor, previous: Tensor | None) -> Tensor:
    if previous is None:
        return torch.linalg.eigh(moments.double()).eigenvectors.float().flip(-1).contiguous()
    # A power iteration keeps each direction in its place, where its variance is remembered.
    return torch.linalg.qr(moments @ previous).Q.contiguous()


def direction(gradient: Tensor, state: dict[str, Tensor], count: int, rotate: bool) -> Tensor:
    """The update for a learning rate of 1 at iteration `count`, from 1. Changes `state`."""
    if not state:
        state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    if rotate:
        for side, moments in (("left", gradient @ gradient.mT), ("right", gradient.mT @ gradient)):
            state[f"{side}_moments"] = moments.add_(state.get(f"{side}_moments", 0), alpha=_MEMORY)
            if count % _REFRESH_EVERY == 1:
                state[side] = _eigenbasis(moments, state.get(side))
        gradient, mean = (state["left"].mT @ each @ state["right"] for each in (gradient, mean))
    update = mean / state["square"].lerp_(gradient**2, 1 - _MEMORY).sqrt().add_(1e-12)
    if rotate:
        update = state["left"] @ update @ state["right"].mT
    return update * ((1 - _MEMORY**count) ** 0.5 / (1 - _MOMENTUM**count))
