"""A patchwise model's arrays, and their fit to a noise's spectrum."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import FREQUENCY, RING_EDGES, RINGS, block_basis
from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE, ROW_MULTIPLE
from sparsecli.models.patchwise.stages import DIVISORS, Stage, plain_layout
from sparsecli.records.kinds import Model
from sparsecli.records.validation import require, require_array


class Weights(NamedTuple):
    """What `kernels.unrolled` takes for one step, or with a leading axis for all steps."""

    analysis: Any  # (n_features, n_atoms)
    inner: Any  # (n_atoms, plus 64 when inpainting; n_atoms)
    outer: Any  # (n_atoms, n_atoms)
    biases: Any  # (2, n_atoms)
    synthesis: Any  # (n_atoms, n_features)


def weights_of(model: Model) -> Weights:
    """Return the model's arrays. They are checked, since the kernels trust every shape."""
    analysis = require_array(model.weights.get("analysis"), (None, None, None), "analysis")
    steps, n_features, n_atoms = analysis.shape
    visible = model.channels * PATCH_AREA
    require(n_features == visible + PATCH_AREA and n_atoms % ROW_MULTIPLE == 0, "analysis")
    require(model.atoms.shape == (steps * n_atoms, visible), "atoms")

    def each_step(name: str, *shape: int) -> NDArray:
        return require_array(model.weights.get(name), (steps, *shape), name)

    each_step("momenta", 2)
    atoms, memory = (
        model.atoms.reshape(steps, n_atoms, -1),
        each_step("memory", n_atoms, PATCH_AREA),
    )
    return Weights(
        analysis,
        inner=each_step(
            "inner", n_atoms + PATCH_AREA if model.task == "inpaint" else n_atoms, n_atoms
        ),
        outer=each_step("outer", n_atoms, n_atoms),
        biases=each_step("biases", 2, n_atoms),
        synthesis=np.concatenate([atoms, memory], axis=2),
    )


def layout_of(model: Model) -> NDArray:
    """Return what `stages_of` takes. Files of version 1 have none, and holes have one size."""
    plain = plain_layout(len(model.weights["analysis"]), model.channels)
    layout = require_array(model.weights.get("layout", plain), plain.shape, "layout")
    allowed = (DIVISORS, (1, model.channels), (False, True))
    require(all(np.isin(*pair).all() for pair in zip(layout.T, allowed, strict=True)), "layout")
    require(model.task != "inpaint" or np.array_equal(layout[:, :2], plain[:, :2]), "layout")
    return layout


def thresholds(model: Model, stages: list[Stage], rings: NDArray) -> NDArray:
    """Return the level of the noise that each atom sees, as (steps, 1, n_atoms).

    `rings` is the σ in each colour and ring of frequency. The model's `response` is a trained
    correction to the level that follows from an atom's own spectrum.
    """
    analysis = model.weights["analysis"]
    steps, _, n_atoms = analysis.shape
    response = require_array(
        model.weights.get("response"), (steps, n_atoms, rings.size), "response"
    )
    atoms = analysis.swapaxes(1, 2).reshape(steps, n_atoms, -1, PATCH_AREA)[:, :, :-1]
    powers = np.square(atoms @ block_basis(PATCH_SIDE).T)
    # The cosines of a reduced image are so much coarser.
    ring_of = np.array([np.digitize(FREQUENCY / stage.divisor, RING_EDGES) for stage in stages])
    members = np.eye(RINGS.shape[1])[ring_of] * RINGS.any(axis=1, keepdims=True)
    shares = (powers @ members[:, None]).reshape(steps, n_atoms, -1)
    variances = rings.ravel() ** 2
    corrections = 2 ** (response @ np.log(variances / variances.mean()) / 4)
    return (np.sqrt(shares @ variances / shares.sum(axis=-1)) * corrections)[:, None]
