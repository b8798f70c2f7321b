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
    """Return the orthonormal D with the least ‖X − XDᵀD‖²: the leading eigenvectors of XᵀX / N.

    Pearson (1901); Hotelling (1933). The mean patch is not removed, since codes have no offset.
    """
    return np.linalg.eigh(patches.T @ patches / len(patches))[1].T[::-1][:n_atoms]


def leading_axes(patches: Matrix, n_atoms: int | None) -> tuple[NDArray, NDArray, NDArray]:
    """Return the leading deviations, their axes as rows, and the deviations of the rest."""
    deviations, axes = principal_axes(patches[span] for span in spans(len(patches), CHUNK))
    rank = int(np.sum(deviations > NULL_LEVEL * deviations[0]))
    if not rank:
        raise SparsecliError("the patches are all blank or all alike, so they have no components")
    n_atoms = n_atoms or rank
    if n_atoms > rank:
        raise SparsecliError(f"the patches have rank {rank}, so `n_atoms` cannot be {n_atoms}")
    return deviations[:n_atoms], axes[:n_atoms], deviations[n_atoms:]


def as_learned(atoms: NDArray, objective: NDArray, dtype: np.dtype) -> Learned:
    """Return the atoms with unit length and a positive peak, since a component has no sign."""
    peaks = np.take_along_axis(atoms, np.abs(atoms).argmax(axis=1, keepdims=True), axis=1)
    atoms = atoms * np.sign(peaks) / np.linalg.norm(atoms, axis=1, keepdims=True)
    usage = np.ones(len(atoms), np.float32)
    return Learned(atoms.astype(dtype, order="C"), objective.astype(dtype), usage)


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Take the eigenvectors of XᵀX, largest first. The objective is what remains after each."""

    def __call__(self, patches: Matrix, n_atoms: int | None, rng: np.random.Generator) -> Learned:
        deviations, axes, rest = leading_axes(patches, n_atoms)
        unexplained = np.sum(rest**2) + np.cumsum(deviations[::-1] ** 2)[::-1] - deviations**2
        return as_learned(axes, unexplained / 2, patches.dtype)
