"""The numbers that training changes in a patchwise model: at the start, and of a finished one."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import FREQUENCY, block_basis
from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE
from sparsecli.models.patchwise.stages import stages_of
from sparsecli.models.patchwise.weights import layout_of, weights_of
from sparsecli.records.kinds import Model


def _first_atoms(channels: int, step: int, n_atoms: int, rng: np.random.Generator) -> NDArray:
    """Return cosines, dealt out over the steps if they are too many, else with faint noise."""
    cosines = np.kron(np.eye(channels), block_basis(PATCH_SIDE)[1:])
    cosines = cosines[np.argsort(np.tile(FREQUENCY[1:], channels), kind="stable")]
    hands = -(-len(cosines) // n_atoms)
    extra = rng.standard_normal((n_atoms, channels * PATCH_AREA)) / (16 * np.sqrt(channels))
    # Skipping one at each new frequency gives every hand some of every channel.
    turn = np.arange(len(cosines)) * (channels + 1) // channels % hands
    return np.concatenate([cosines[turn == step % hands], extra])[:n_atoms]


def first_parameters(steps: int, n_atoms: int, channels: int, seed: int) -> dict[str, NDArray]:
    rng = np.random.default_rng(seed)
    one_step = {
        "inner": 0.2 * np.eye(n_atoms + PATCH_AREA, n_atoms),
        "outer": np.eye(n_atoms),
        "biases": np.zeros((2, n_atoms)),
        "log_gains": np.repeat([[0.0], [-0.7]], n_atoms, axis=1),
        "momenta": np.zeros(2),
    }
    values = {name: np.stack([value] * steps) for name, value in one_step.items()}
    atoms = np.stack([_first_atoms(channels, step, n_atoms, rng) for step in range(steps)])
    for name, size in (("analysis", 0.02), ("synthesis", 0.05)):
        values[name] = np.dstack([atoms, size * rng.standard_normal((steps, n_atoms, PATCH_AREA))])
    return values


def parameters_of(model: Model) -> dict[str, NDArray]:
    weights = weights_of(model)
    overlaps = np.array([stage.overlap for stage in stages_of(layout_of(model))])[:, None, None]
    atoms = {"analysis": weights.analysis.swapaxes(1, 2), "synthesis": weights.synthesis * overlaps}
    gains = [np.linalg.norm(each, axis=2, keepdims=True) + 1e-12 for each in atoms.values()]
    values = {name: model.weights[name] for name in ("inner", "outer", "biases", "momenta")}
    values |= {"log_gains": np.log(gains)[..., 0].swapaxes(0, 1)}
    return values | {name: atoms[name] / gain for name, gain in zip(atoms, gains, strict=True)}
