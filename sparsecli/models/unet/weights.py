"""The arrays of a denoising network, and the order of its steps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.models.unet.inputs import condition_count, feature_count
from sparsecli.records.kinds import Model
from sparsecli.records.validation import require, require_array

# The sizes at which steps work: a half, a quarter and an eighth of the image's.
N_SIZES = 3
ATOM_MULTIPLE = 64
_EMBEDDING = 64


class Weights(NamedTuple):
    """A filter is a row, flattened as (row, column, plane). Training holds tensors here."""

    first: Any  # (n_atoms, 3 · 3 · features)
    analysis: Any  # (steps, n_atoms, 3 · 3 · n_atoms)
    synthesis: Any  # (steps, n_atoms, n_atoms)
    reduce: Any  # (sizes − 1, n_atoms, 2 · 2 · n_atoms)
    enlarge: Any  # (sizes − 1, 2 · 2 · n_atoms, n_atoms)
    last: Any  # (4 · channels, n_atoms)
    embedding: Any  # (64, conditions)
    response: Any  # ((1 + steps) · n_atoms, 64)
    embedding_biases: Any  # (64,)
    biases: Any  # ((1 + steps) · n_atoms,)

    def biases_for(self, conditions: Any) -> Any:
        """Return (..., 1 + steps, n_atoms): the first layer's biases, and each step's."""
        hidden = (conditions @ self.embedding.T + self.embedding_biases).clip(0)
        biases = hidden @ self.response.T + self.biases
        return biases.reshape(*biases.shape[:-1], -1, len(self.first))


def shapes(steps: int, n_atoms: int, channels: int) -> Weights:
    return Weights(
        first=(n_atoms, 9 * feature_count(channels)),
        analysis=(steps, n_atoms, 9 * n_atoms),
        synthesis=(steps, n_atoms, n_atoms),
        reduce=(N_SIZES - 1, n_atoms, 4 * n_atoms),
        enlarge=(N_SIZES - 1, 4 * n_atoms, n_atoms),
        last=(4 * channels, n_atoms),
        embedding=(_EMBEDDING, condition_count(channels)),
        response=((1 + steps) * n_atoms, _EMBEDDING),
        embedding_biases=(_EMBEDDING,),
        biases=((1 + steps) * n_atoms,),
    )


def weights_of(model: Model) -> Weights:
    """Return the model's arrays. They are checked, since the kernel trusts every shape."""
    steps, n_atoms, _ = require_array(model.weights.get("analysis"), (None,) * 3, "analysis").shape
    require(n_atoms and n_atoms % ATOM_MULTIPLE == 0, "analysis")
    expected = shapes(steps, n_atoms, model.channels)._asdict().items()
    return Weights(
        *(
            require_array(model.weights.get(name), shape, name).astype("f")
            for name, shape in expected
        )
    )


def stages(steps: int) -> list[NDArray[np.int64]]:
    """Return the numbers of the steps at each size, on the way down and then up again.

    Steps are dealt out in turn, to the largest size first.
    """
    turns = np.resize([4, 0, 3, 1, 2], steps)
    return np.split(np.arange(steps), np.cumsum(np.bincount(turns, minlength=2 * N_SIZES - 1))[:-1])
