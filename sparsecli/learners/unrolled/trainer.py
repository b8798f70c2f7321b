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

# Without decay, weights grow and a long run ends no better than a short one.
_WEIGHT_DECAY = 0.05
# The average of the weights remembers about this share of the run so far.
_AVERAGED_SHARE = 0.03


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Keep the result from depending on the number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray]:
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def log_errors(errors: Tensor, rim: int, negligible: float) -> Tensor:
    """Return the loss of each crop of (crops, channels, height, width) errors, without its rim.

    The logarithm makes their mean the mean PSNR, so that hard crops do not drown easy ones. A
    `negligible` squared error is not worth the model's capacity to lower.
    """
    inner = errors[..., rim : -rim or None, rim : -rim or None]
    return (inner.square().mean((1, 2, 3)) + negligible).log()


class Trainer(ABC):
    """Holds the parameters, their averages, and what the optimiser remembers of each."""

    # The parameters with two axes or more that are no matrices.
    tables: ClassVar[tuple[str, ...]] = ()

    def __init__(self, values: Mapping[str, NDArray]) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._tensor = partial(torch.tensor, dtype=torch.float32, device=self._device)
        self._values = {
            name: self._tensor(values[name]).requires_grad_() for name in sorted(values)
        }
        self._averages = {name: value.detach().clone() for name, value in self._values.items()}
        self._moments: dict[str, dict[str, Tensor]] = {name: {} for name in values}

    def state(self) -> dict[str, NDArray]:
        """Return "NAME.value", "NAME.average", and the optimiser's memory as "NAME.PART"."""
        tensors: dict[str, Tensor] = {}
        for name, value in self._values.items():
            parts = {"value": value, "average": self._averages[name], **self._moments[name]}
            tensors |= {f"{name}.{part}": tensor for part, tensor in parts.items()}
        return as_arrays(tensors)

    def resume(self, state: Mapping[str, NDArray]) -> None:
        for key, array in state.items():
            name, part = key.split(".")
            if part == "value":
                self._values[name] = self._tensor(array).requires_grad_()
            elif part == "average":
                self._averages[name] = self._tensor(array)
            else:
                self._moments[name][part] = self._tensor(array)

    @abstractmethod
    def trained_arrays(self) -> dict[str, NDArray]:
        """Return the model's `atoms` and its weights, from the averages."""

    @abstractmethod
    def _losses(self, batch: Any) -> Tensor: ...

    def learn_from(self, batch: Any, rate: float, count: int) -> float:
        """Take the `count`-th step, and return the loss before it."""
        loss = self._losses(batch).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._values.values(), 1.0)
        with torch.no_grad():
            for name, value in self._values.items():
                if value.ndim > 1 and name not in self.tables:
                    step = optimizer.muon(value.grad, self._moments[name])
                else:
                    step = optimizer.adam(value.grad, self._moments[name], count)
                value.mul_(1 - rate * _WEIGHT_DECAY).sub_(step, alpha=rate)
                self._averages[name].lerp_(value, 1 / (1 + _AVERAGED_SHARE * count))
                value.grad = None
        return loss.item()
