"""Orthogonal matching pursuit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparsecli.kernels.blocks import zeros
from sparsecli.kernels.greedy import orthogonal_pursuit
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.base import Coder, Plan, Solver
from sparsecli.solvers.sparse import Sparse

_NO_MASK = (zeros(0, 0), zeros(0, 0))


@dataclass(frozen=True, kw_only=True)
class Omp(Solver):
    """Add the atom that lowers the residual most once all weights are refitted."""

    unit_atoms: ClassVar[bool] = True

    nonzeros: int | None = None
    max_error: float | None = None

    def plan(self, atoms: Matrix) -> Plan:
        most = int(min(self.nonzeros or len(atoms), *atoms.shape))
        arguments = (most, float(self.max_error or 0), self.positive, *_NO_MASK)
        return Plan(orthogonal_pursuit, arguments, most, 5 + most)


def code_known_pixels(coder: Coder, patches: Matrix, known: Matrix, ridge: float) -> Sparse:
    """OMP where `known` is 1. `ridge` holds back atoms that are barely seen there."""
    arguments = (*coder.plan.arguments[: -len(_NO_MASK)], known, coder.columns)
    lengths = known @ coder.columns**2 + np.float32(ridge)
    return coder.code_chunk(patches * known, lengths, coder.plan._replace(arguments=arguments))
