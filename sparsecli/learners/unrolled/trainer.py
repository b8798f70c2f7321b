"""The trainable form of an unrolled model."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsecli.imaging.dct import BLOCK_DCT, FREQUENCY, N_BANDS
from sparsecli.kernels.blocks import PATCH_AREA
from sparsecli.learners.unrolled import optimizer
from sparsecli.learners.unrolled.examples import Batch
from sparsecli.learners.unrolled.step import fused_step, portable_step
from sparsecli.models import unrolled
from sparsecli.models.unrolled import Weights
from sparsecli.records.kinds import Dictionary

_MATRICES = ("analysis", "inner", "outer", "synthesis")
# Without decay, gates saturate and a long run ends no better than a short one.
_WEIGHT_DECAY = 0.12
# Pixels near a crop's edge lie in too few patches to be typical.
_RIM = 5
_OVERLAP = unrolled.STRIDE**2 / PATCH_AREA
_STATE = "state."


def _first_atoms(channels: int, steps: int, n_atoms: int, rng: np.random.Generator) -> NDArray:
    """Cosines, dealt out over the steps if there are too many, else padded with faint noise."""
    cosines = np.kron(np.eye(channels), BLOCK_DCT[1:])
    cosines = cosines[np.argsort(np.tile(FREQUENCY[1:], channels), kind="stable")]
    hands = -(-len(cosines) // n_atoms)
    extra = rng.standard_normal((n_atoms, channels * PATCH_AREA)) / (16 * np.sqrt(channels))
    # Skipping one at each new frequency gives every hand some of every channel.
    turn = np.arange(len(cosines)) * (channels + 1) // channels % hands
    dealt = (cosines[turn == step % hands] for step in range(steps))
    return np.stack([np.concatenate([hand, extra])[:n_atoms] for hand in dealt])


def first_parameters(
    task: str, channels: int, steps: int, n_atoms: int, rng: np.random.Generator
) -> dict[str, NDArray]:
    gate_inputs = n_atoms + (PATCH_AREA if task == "inpaint" else 0)
    one_step = {
        "inner": 0.2 * np.eye(gate_inputs, n_atoms),
        "outer": np.eye(n_atoms),
        "biases": np.zeros((2, n_atoms)),
        "log_gains": np.repeat([[0.0], [-0.7]], n_atoms, axis=1),
        "momenta": np.zeros(2),
        "response": np.zeros((n_atoms, channels * N_BANDS)),
    }
    values = {name: np.stack([value] * steps) for name, value in one_step.items()}
    atoms = _first_atoms(channels, steps, n_atoms, rng)
    for name, size in (("analysis", 0.02), ("synthesis", 0.05)):
        values[name] = np.dstack([atoms, size * rng.standard_normal((steps, n_atoms, PATCH_AREA))])
    return {f"{_STATE}{name}.value": value for name, value in values.items()}


def parameters_of(model: Dictionary) -> dict[str, NDArray]:
    """The state from which training goes on from a finished model."""
    weights = unrolled.weights_of(model)
    atoms = {"analysis": weights.analysis.swapaxes(1, 2), "synthesis": weights.synthesis / _OVERLAP}
    gains = [np.linalg.norm(each, axis=2, keepdims=True) + 1e-12 for each in atoms.values()]
    values = {**model.extras, "log_gains": np.log(gains)[..., 0].swapaxes(0, 1)}
    del values["memory"]
    values |= {name: atoms[name] / gain for name, gain in zip(atoms, gains, strict=True)}
    return {f"{_STATE}{name}.value": value for name, value in values.items() if "." not in name}


def is_checkpoint(model: Dictionary) -> bool:
    return any(name.startswith(_STATE) for name in model.extras)


class Trainer:
    """Parameters and optimiser state, which `state` gives back in the form that this takes."""

    def __init__(self, state: Mapping[str, NDArray]) -> None:
        torch.set_num_threads(1)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._step = fused_step if self._device.type == "cpu" else portable_step
        self._tensor = partial(torch.tensor, dtype=torch.float32, device=self._device)
        self._moments: dict[str, dict[str, Tensor]] = {}
        for key in state:
            if key.startswith(_STATE):
                name, part = key.removeprefix(_STATE).split(".")
                self._moments.setdefault(name, {})[part] = self._tensor(state[key])
        self._values = {
            name: self._moments[name].pop("value").requires_grad_()
            for name in sorted(self._moments)
        }

    def state(self) -> dict[str, NDArray]:
        return {
            f"{_STATE}{name}.{part}": tensor.numpy(force=True).copy()
            for name, value in self._values.items()
            for part, tensor in {"value": value, **self._moments[name]}.items()
        }

    def trained_arrays(self) -> dict[str, NDArray]:
        tensors = {name: self._values[name] for name in ("momenta", "response")}
        tensors |= self._weights()._asdict()
        tensors["atoms"], tensors["memory"] = tensors.pop("synthesis").tensor_split(
            [-PATCH_AREA], 2
        )
        return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}

    def _weights(self) -> Weights:
        values, gains = self._values, self._values["log_gains"].exp()

        def atoms(name: str, gain: Tensor) -> Tensor:
            # Atoms with no mean make the model blind to any shift of the image's values.
            planes = values[name].unflatten(-1, (-1, PATCH_AREA))
            return (planes - planes.mean(-1, keepdim=True)).flatten(-2) * gain[..., None]

        synthesis = atoms("synthesis", gains[:, 1] * _OVERLAP)
        analysis = atoms("analysis", gains[:, 0]).mT.contiguous()
        return Weights(analysis, values["inner"], values["outer"], values["biases"], synthesis)

    def _loss(self, batch: Batch) -> Tensor:
        weights = self._weights()
        if batch.spectrum is not None:
            response = self._values["response"]
            weights = unrolled.for_spectrum(weights, response, batch.spectrum, self._tensor)
        steps = [Weights(*each) for each in zip(*(all_.unbind() for all_ in weights), strict=True)]
        holes = None if batch.holes is None else self._tensor(batch.holes)
        restored = unrolled.unroll(
            self._tensor(unrolled.with_memory(batch.damaged)),
            self._values["momenta"],
            lambda step, planes: self._step(step, planes, holes, steps[step]),
            holes,
        )
        errors = (restored[:-1] - self._tensor(batch.clean))[..., _RIM:-_RIM, _RIM:-_RIM] ** 2
        # The logarithm makes this the mean PSNR, so that hard crops do not drown easy ones.
        return (errors.mean((0, 2, 3)) + batch.good_enough).log().mean()

    def learn_from(self, batch: Batch, rate: float, count: int) -> float:
        """Take the `count`-th step, and return the loss before it."""
        loss = self._loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._values.values(), 1.0)
        with torch.no_grad():
            for name, value in self._values.items():
                if value.grad is not None:
                    matrix = name in _MATRICES
                    update = optimizer.direction(value.grad, self._moments[name], count, matrix)
                    value.mul_(1 - rate * _WEIGHT_DECAY).sub_(update, alpha=rate)
                    value.grad = None
        return loss.item()
