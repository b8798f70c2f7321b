"""The numbers that training changes: their first values, and those of a finished model."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_DCT, FREQUENCY, N_BANDS
from sparsecli.kernels.blocks import PATCH_AREA
from sparsecli.models.unrolled.stages import Stage, stages_of
from sparsecli.models.unrolled.weights import layout_of, weights_of
from sparsecli.records.kinds import Dictionary

# In a checkpoint, "state.NAME.value" is a parameter, and "state.NAME.PART" the optimiser's memory.
STATE = "state."


def _first_atoms(channels: int, step: int, n_atoms: int, rng: np.random.Generator) -> NDArray:
    """Cosines, dealt out over the steps if there are too many, else padded with faint noise."""
    cosines = np.kron(np.eye(channels), BLOCK_DCT[1:])
    cosines = cosines[np.argsort(np.tile(FREQUENCY[1:], channels), kind="stable")]
    hands = -(-len(cosines) // n_atoms)
    extra = rng.standard_normal((n_atoms, channels * PATCH_AREA)) / (16 * np.sqrt(channels))
    # Skipping one at each new frequency gives every hand some of every channel.
    turn = np.arange(len(cosines)) * (channels + 1) // channels % hands
    return np.concatenate([cosines[turn == step % hands], extra])[:n_atoms]


def first_parameters(
    stages: list[Stage], channels: int, n_atoms: int, gate_planes: int, rng: np.random.Generator
) -> dict[str, NDArray]:
    one_step = {
        "inner": 0.2 * np.eye(n_atoms + gate_planes * PATCH_AREA, n_atoms),
        "outer": np.eye(n_atoms),
        "biases": np.zeros((2, n_atoms)),
        "log_gains": np.repeat([[0.0], [-0.7]], n_atoms, axis=1),
        "momenta": np.zeros(2),
        "response": np.zeros((n_atoms, channels * N_BANDS)),
    }
    values = {name: np.stack([value] * len(stages)) for name, value in one_step.items()}
    atoms = np.zeros((len(stages), n_atoms, channels * PATCH_AREA))
    for step, stage in enumerate(stages):
        cosines = _first_atoms(stage.channels, step, n_atoms, rng)
        atoms[step, :, : cosines.shape[1]] = cosines
    for name, size in (("analysis", 0.02), ("synthesis", 0.05)):
        memory = size * rng.standard_normal((len(stages), n_atoms, PATCH_AREA))
        values[name] = np.dstack([atoms, memory])
    return {f"{STATE}{name}.value": value for name, value in values.items()}


def parameters_of(model: Dictionary) -> dict[str, NDArray]:
    """The state from which training goes on from a finished model."""
    weights = weights_of(model)
    overlaps = np.array([stage.overlap for stage in stages_of(layout_of(model))])[:, None, None]
    atoms = {"analysis": weights.analysis.swapaxes(1, 2), "synthesis": weights.synthesis * overlaps}
    gains = [np.linalg.norm(each, axis=2, keepdims=True) + 1e-12 for each in atoms.values()]
    values = {name: model.extras[name] for name in ("inner", "outer", "biases", "momenta")}
    values |= {"response": model.extras["response"]}
    values |= {"log_gains": np.log(gains)[..., 0].swapaxes(0, 1)}
    values |= {name: atoms[name] / gain for name, gain in zip(atoms, gains, strict=True)}
    return {f"{STATE}{name}.value": value for name, value in values.items()}


def is_checkpoint(model: Dictionary) -> bool:
    return any(name.startswith(STATE) for name in model.extras)
