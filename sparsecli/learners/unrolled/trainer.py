"""What the trainable forms of all models share: parameters, their optimiser and the loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsecli.learners.unrolled import optimizer
from sparsecli.learners.unrolled.parameters import STATE

# Without decay, gates saturate and a long run ends no better than a short one.
_WEIGHT_DECAY = 0.12


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Our own pool spreads the crops over the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray]:
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def log_errors(errors: Tensor, rim: int, good_enough: float) -> Tensor:
    """For each crop of (crops, channels, height, width) errors, without its rim.

    The logarithm makes their mean the mean PSNR, so that hard crops do not drown easy ones.
    """
    return (errors[..., rim:-rim, rim:-rim].square().mean((1, 2, 3)) + good_enough).log()


class Trainer(ABC):
    """Parameters and optimiser state, which `state` gives back in the form that this takes."""

    # The parameters whose last two axes the optimiser rotates.
    matrices: ClassVar[tuple[str, ...]]

    def __init__(self, state: Mapping[str, NDArray]) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._tensor = partial(torch.tensor, dtype=torch.float32, device=self._device)
        self._moments: dict[str, dict[str, Tensor]] = {}
        for key in state:
            if key.startswith(STATE):
                name, part = key.removeprefix(STATE).split(".")
                self._moments.setdefault(name, {})[part] = self._tensor(state[key])
        self._values = {
            name: self._moments[name].pop("value").requires_grad_()
            for name in sorted(self._moments)
        }

    def state(self) -> dict[str, NDArray]:
        return {
            f"{STATE}{name}.{part}": tensor.numpy(force=True).copy()
            for name, value in self._values.items()
            for part, tensor in {"value": value, **self._moments[name]}.items()
        }

    @abstractmethod
    def trained_arrays(self) -> dict[str, NDArray]:
        """The model's `atoms`, and its extras."""

    @abstractmethod
    def _losses(self, batch: Any) -> Tensor: ...

    def learn_from(self, batch: Any, rate: float, count: int) -> float:
        """Take the `count`-th step, and return the loss before it."""
        loss = self._losses(batch).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._values.values(), 1.0)
        with torch.no_grad():
            for name, value in self._values.items():
                if value.grad is not None:
                    matrix = name in self.matrices
                    update = optimizer.direction(value.grad, self._moments[name], count, matrix)
                    value.mul_(1 - rate * _WEIGHT_DECAY).sub_(update, alpha=rate)
                    value.grad = None
        return loss.item()
