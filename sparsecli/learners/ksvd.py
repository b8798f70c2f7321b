"""K-SVD."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.updates import ksvd_sweep
from sparsecli.learners.alternation import Alternation, Round, Update
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.choice import default_nonzeros


def reference(patches: NDArray, codes: NDArray, atoms: NDArray) -> NDArray:
    """Return the atoms after one sweep of approximate K-SVD.

    For each atom in turn, with g its weights, and E its users' residuals without it:

        d ← gE / ‖gE‖,   g ← Edᵀ

    That is one power step towards E's best rank-one fit. Aharon, Elad and Bruckstein (2006);
    Rubinstein, Zibulevsky and Elad (2008).
    """
    codes, atoms = codes.copy(), atoms.copy()
    for atom in np.flatnonzero(codes.any(axis=0)):
        users = codes[:, atom] != 0
        weights = codes[users, atom]
        without = patches[users] - codes[users] @ atoms + np.outer(weights, atoms[atom])
        atoms[atom] = weights @ without / np.linalg.norm(weights @ without)
        codes[users, atom] = without @ atoms[atom]
    return atoms


def _refit(coded: Round, _: NDArray) -> Matrix:
    atoms = coded.atoms.copy()
    codes = coded.codes
    solver = coded.solver
    # Under any other penalty a weight has no best value that is so easy to find.
    refit_weights = solver.penalty.plain and not solver.amount("ridge")
    # NumPy sorts 16-bit keys in linear time.
    by_atom = np.argsort(codes.indices.astype(np.uint16), kind="stable")
    starts = np.append(0, np.bincount(codes.indices, minlength=len(atoms)).cumsum())
    ksvd_sweep(
        atoms,
        coded.residuals,
        starts,
        codes.row_indices()[by_atom],
        codes.weights[by_atom],
        coded.floor,
        solver.amount("lam") if solver.convex else 0.0,
        solver.positive,
        refit_weights,
    )
    return atoms


@dataclass(frozen=True, kw_only=True)
class Ksvd(Alternation):
    """Code everything, then refit each atom together with its weights."""

    def default_coding(self, n_features: int) -> dict[str, Any]:
        return {"nonzeros": default_nonzeros(n_features)}

    def start(self) -> Update:
        return _refit
