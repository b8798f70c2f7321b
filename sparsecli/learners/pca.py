"""Principal components, as an ordinary dictionary."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.learners.alternation import Learned
from sparsecli.patches.preprocessing import NULL_LEVEL, principal_axes
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import spans

CHUNK = 4096


def reference(patches: NDArray, n_atoms: int) -> NDArray:
    """The orthonormal D with the least ‖X − XDᵀD‖²: the leading eigenvectors of Σ = XᵀX / N.

    Pearson (1901); Hotelling (1933). The mean patch is not removed, since codes have no offset.
    """
    return np.linalg.eigh(patches.T @ patches / len(patches))[1].T[::-1][:n_atoms]


def leading_axes(patches: Matrix, n_atoms: int | None) -> tuple[NDArray, NDArray, NDArray]:
    """The levels and axes that are asked for, and the levels of the rest."""
    levels, axes = principal_axes(patches[span] for span in spans(len(patches), CHUNK))
    rank = int(np.sum(levels > NULL_LEVEL * levels[0]))
    if not rank:
        raise SparsecliError("the patches are all blank or all alike, so they have no components")
    if (n_atoms := n_atoms or rank) > rank:
        raise SparsecliError(f"the patches have rank {rank}, so `n_atoms` cannot be {n_atoms}")
    return levels[:n_atoms], axes[:n_atoms], levels[n_atoms:]


def as_learned(atoms: NDArray, objective: NDArray, dtype: np.dtype) -> Learned:
    """Of unit length, and with a positive peak, since a component has no sign of its own."""
    peaks = np.take_along_axis(atoms, np.abs(atoms).argmax(axis=1, keepdims=True), axis=1)
    atoms = atoms * np.sign(peaks) / np.linalg.norm(atoms, axis=1, keepdims=True)
    usage = np.ones(len(atoms), np.float32)
    return Learned(atoms.astype(dtype, order="C"), objective.astype(dtype), usage)


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Eigenvectors of Σ, largest first. The objective is what each further one leaves."""

    def __call__(self, patches: Matrix, n_atoms: int | None, rng: np.random.Generator) -> Learned:
        levels, axes, rest = leading_axes(patches, n_atoms)
        left = np.sum(rest**2) + np.cumsum(levels[::-1] ** 2)[::-1] - levels**2
        return as_learned(axes, left / 2, patches.dtype)
