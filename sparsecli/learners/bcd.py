"""Block coordinate descent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import padded
from sparsecli.kernels.updates import block_descent
from sparsecli.learners.alternation import Alternation, Round, Update
from sparsecli.records.kinds import Matrix

_SWEEPS = 5


def reference(atoms: NDArray, second: NDArray, cross: NDArray, sweeps: int = _SWEEPS) -> NDArray:
    """Return the atoms after some sweeps of block coordinate descent, with A = αᵀα and B = αᵀX.

        d_j ← d_j + (B_j − A_j·D) / A_jj,   scaled into the unit ball, for each atom in turn

    Mairal, Bach, Ponce and Sapiro (2010), algorithm 2.
    """
    atoms = atoms.copy()
    for _ in range(sweeps):
        for atom in np.flatnonzero(second.diagonal()):
            atoms[atom] += (cross[atom] - second[atom] @ atoms) / second[atom, atom]
            atoms[atom] /= max(1, np.linalg.norm(atoms[atom]))
    return atoms


def descend(atoms: Matrix, second: Matrix, cross: Matrix, floor: float, sweeps: int) -> Matrix:
    """Return the atoms, each refitted in turn from `Round.statistics`."""
    wide = padded(atoms, *cross.shape, dtype=atoms.dtype)
    for _ in range(sweeps):
        block_descent(wide, second, cross, floor)
    return np.ascontiguousarray(wide[:, : atoms.shape[1]])


def refit(coded: Round, _: NDArray) -> Matrix:
    return descend(coded.atoms, *coded.statistics, coded.floor, _SWEEPS)


@dataclass(frozen=True, kw_only=True)
class Bcd(Alternation):
    """Code everything, then update atom by atom."""

    def start(self) -> Update:
        return refit
