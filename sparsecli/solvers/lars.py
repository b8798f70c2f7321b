"""The lasso by its homotopy path."""

from dataclasses import dataclass

from sparsecli.kernels.blocks import round_up
from sparsecli.kernels.homotopy import follow_path
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.base import Plan, Solver


@dataclass(frozen=True, kw_only=True)
class Lars(Solver):
    """Follow the exact solution as λ falls, until the first of the stopping rules is met."""

    lam: float | None = None
    nonzeros: int | None = None
    max_error: float | None = None
    iterations: int = 10_000
    tol: float = 0.0  # Turns of the path that are this near its end are skipped.

    def plan(self, atoms: Matrix) -> Plan:
        most = int(min(self.nonzeros or len(atoms), *atoms.shape))
        rules = (float(self.max_error or 0), self.positive, float(self.lam or 0))
        arguments = (most, *rules, int(self.iterations), float(self.tol))
        return Plan(follow_path, arguments, most, 9 + most, round_up(most))
