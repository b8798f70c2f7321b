"""Block coordinate descent."""

from dataclasses import dataclass

import numpy as np

from sparsecli.kernels.blocks import padded
from sparsecli.kernels.updates import block_descent
from sparsecli.learners.alternation import Alternation, Update
from sparsecli.records.kinds import Matrix

_SWEEPS = 5


def descend(atoms: Matrix, second: Matrix, cross: Matrix, floor: float, sweeps: int) -> Matrix:
    """Refit each atom in turn, from `Round.statistics`."""
    wide = padded(atoms, *cross.shape)
    for _ in range(sweeps):
        block_descent(wide, second, cross, floor)
    return np.ascontiguousarray(wide[:, : atoms.shape[1]])


@dataclass(frozen=True, kw_only=True)
class Bcd(Alternation):
    """Code everything, then update atom by atom."""

    def start(self) -> Update:
        return lambda coded, _: descend(coded.atoms, *coded.statistics, coded.floor, _SWEEPS)
