"""The method of optimal directions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners.alternation import Alternation, Round, Update
from sparsecli.records.kinds import Matrix

# A slight pull to the old atoms, which leaves unused ones where they are.
_DAMPING = 1e-6


def reference(patches: NDArray, codes: NDArray) -> NDArray:
    """Return the atoms  D = (αᵀα)⁻¹αᵀX,  each scaled to unit length.

    Engan, Aase and Husøy (1999).
    """
    atoms = np.linalg.lstsq(codes, patches)[0]
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def _least_squares(coded: Round, _: NDArray) -> Matrix:
    second, cross = (each.astype(np.float64) for each in coded.statistics)
    damping = _DAMPING * second.diagonal().mean() or 1.0
    atoms = np.linalg.solve(
        second + damping * np.eye(len(second)),
        cross[:, : coded.atoms.shape[1]] + damping * coded.atoms,
    ).clip(coded.floor)
    norms = np.linalg.norm(atoms, axis=1, keepdims=True)
    return np.divide(atoms, norms, out=coded.atoms.copy(), where=norms > 0, casting="same_kind")


@dataclass(frozen=True, kw_only=True)
class Mod(Alternation):
    """Code everything, then solve least squares for all atoms at once."""

    def start(self) -> Update:
        return _least_squares
