"""The lasso by coordinate descent."""

from dataclasses import dataclass

from sparsecli.kernels.descent import coordinate_descent
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.base import Plan, Solver


@dataclass(frozen=True, kw_only=True)
class Cd(Solver):
    """Minimise ½‖x − αD‖² + λ‖α‖₁ one weight at a time."""

    lam: float
    iterations: int = 10_000
    tol: float = 1e-4

    def plan(self, atoms: Matrix) -> Plan:
        arguments = (float(self.lam), self.positive, int(self.iterations), float(self.tol))
        return Plan(coordinate_descent, arguments, len(atoms))
