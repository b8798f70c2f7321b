"""Matching pursuit."""

from dataclasses import dataclass
from typing import ClassVar

from sparsecli.kernels.greedy import matching_pursuit
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.base import Plan, Solver


@dataclass(frozen=True, kw_only=True)
class Mp(Solver):
    """Add the atom most correlated with the residual, and update only its weight."""

    unit_atoms: ClassVar[bool] = True

    nonzeros: int | None = None
    max_error: float | None = None
    iterations: int = 10_000

    def plan(self, atoms: Matrix) -> Plan:
        most = int(min(self.nonzeros or len(atoms), len(atoms)))
        # Using every atom is no reason to stop, unless that was asked for.
        stop_at = int(self.nonzeros or len(atoms) + 1)
        arguments = (stop_at, float(self.max_error or 0), self.positive, int(self.iterations))
        return Plan(matching_pursuit, arguments, most)
