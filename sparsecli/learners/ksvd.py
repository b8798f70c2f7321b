"""K-SVD (Aharon, Elad and Bruckstein, 2006)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.updates import rank_one_refits
from sparsecli.learners.alternation import Alternation, Round, Update
from sparsecli.records.kinds import Matrix


def _refit(coded: Round, _: NDArray) -> Matrix:
    atoms, codes = coded.atoms.copy(), coded.codes
    # NumPy sorts 16-bit keys in linear time.
    by_atom = np.argsort(codes.indices.astype(np.uint16), kind="stable")
    starts = np.append(0, np.bincount(codes.indices, minlength=len(atoms)).cumsum())
    rank_one_refits(
        atoms, coded.residuals, starts, codes.owners()[by_atom], codes.weights[by_atom],
        coded.floor, coded.solver.l1_weight, coded.solver.positive,
    )  # fmt: skip
    return atoms


@dataclass(frozen=True, kw_only=True)
class Ksvd(Alternation):
    """Code everything, then refit each atom together with its weights."""

    prefers_nonzeros: ClassVar[bool] = True

    def start(self) -> Update:
        return _refit
