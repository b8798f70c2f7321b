"""The registry of solvers."""

from sparsecli.solvers.admm import Admm
from sparsecli.solvers.base import Solver
from sparsecli.solvers.cd import Cd
from sparsecli.solvers.coder import Coder
from sparsecli.solvers.fista import Fista
from sparsecli.solvers.iht import Iht
from sparsecli.solvers.ista import Ista
from sparsecli.solvers.lars import Lars
from sparsecli.solvers.mp import Mp
from sparsecli.solvers.omp import Omp

__all__ = ["SOLVERS", "Coder", "Solver"]

# Of those that handle a problem, the first is the default.
SOLVERS: dict[str, type[Solver]] = {
    each.__name__.lower(): each for each in (Omp, Lars, Admm, Fista, Ista, Iht, Cd, Mp)
}
