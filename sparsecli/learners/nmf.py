"""Non-negative matrix factorisation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.learners.alternation import Update
from sparsecli.learners.online import Memory, Online
from sparsecli.records.kinds import NORMALIZE, Matrix
from sparsecli.solvers import Solver

# Non-negative atoms overlap so much that one sweep leaves them far from their best.
SWEEPS = 10
# They also move slowly, so there are many small batches, and the old ones fade soon.
_FORGETTING = 60


def reference(patches: NDArray, atoms: NDArray) -> NDArray:
    """Return the atoms after a round of alternating least squares on ‖X − AD‖², with A, D ≥ 0.

    The problem is that of Lee and Seung (1999). Atoms are refitted one by one and kept in the unit
    ball, as in Mairal, Bach, Ponce and Sapiro (2010).
    """
    from scipy.optimize import nnls

    codes = np.array([nnls(atoms.T, patch)[0] for patch in patches])
    atoms = atoms.copy()
    for _ in range(SWEEPS):
        for atom, weights in zip(atoms, codes.T, strict=True):
            atom[:] = np.maximum(
                atom + weights @ (patches - codes @ atoms) / (weights @ weights), 0
            )
            atom /= max(1, np.linalg.norm(atom))
    return atoms


@dataclass(frozen=True, kw_only=True)
class Nmf(Online):
    """Learn as `Online` does, with no negative atom or code, and by default no penalty."""

    fixed_coding: ClassVar[Mapping[str, Any]] = {"positive": True}
    preprocessing: ClassVar[tuple[str, ...]] = (NORMALIZE,)

    batch_size: int = 256

    def default_coding(self, n_features: int) -> dict[str, Any]:
        return {"lam": 0.0}

    def floor_for(self, patches: Matrix, solver: Solver) -> float:
        if patches.min() < 0:
            raise SparsecliError(
                "`method='nmf'` needs data with no negative values; do not centre or whiten it"
            )
        return 0.0

    def start(self) -> Update:
        return Memory(SWEEPS, _FORGETTING)
