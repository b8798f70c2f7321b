"""The registry of solvers, and the choice among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sparsecli.errors import OptionError
from sparsecli.runtime.options import accepted, choose, configure
from sparsecli.solvers.base import Coder, Solver
from sparsecli.solvers.cd import Cd
from sparsecli.solvers.lars import Lars
from sparsecli.solvers.mp import Mp
from sparsecli.solvers.omp import Omp
from sparsecli.solvers.thresholding import Fista, Iht, Ista

__all__ = [
    "FASTEST",
    "SOLVERS",
    "USUAL_LAMBDA",
    "Coder",
    "Solver",
    "choose_solver",
    "usual_nonzeros",
]

SOLVERS: dict[str, type[Solver]] = {
    "omp": Omp,
    "mp": Mp,
    "iht": Iht,
    "ista": Ista,
    "fista": Fista,
    "cd": Cd,
    "lars": Lars,
}
FASTEST = ("omp", "lars", "ista", "iht")
USUAL_LAMBDA = 0.15
_RULES = ("lam", "nonzeros", "max_error", "threshold")


def usual_nonzeros(n_features: int) -> int:
    return max(1, min(10, round(n_features / 6.4)))


def choose_solver(
    options: Mapping[str, Any],
    fallback: Mapping[str, Any],
    n_features: int,
    preferred: Sequence[str] = FASTEST,
) -> Solver:
    """The solver that `options` name, or the first `preferred` one that takes them all.

    Where they do not say how sparse codes should be, `fallback` does, as far as it fits.
    """
    options = dict(options)
    name = options.pop("solver", None)
    if not options.keys() & _RULES:
        inherited = fallback.get("solver")
        if not name and inherited and options.keys() <= accepted(choose(SOLVERS, inherited)):
            name = inherited
        takes = accepted(choose(SOLVERS, name, "solver")) if name else set(_RULES)
        # The λ of an ℓ0 penalty and that of an ℓ1 penalty are different things.
        takes -= {"lam"} if (name == "iht") != (inherited == "iht") else set()
        takes &= takes if name == inherited else {*_RULES, "positive"}
        options = {key: value for key, value in fallback.items() if key in takes} | options
    if not options.keys() & _RULES:
        if name in ("ista", "fista", "cd", "lars"):
            options["lam"] = USUAL_LAMBDA
        else:
            options["nonzeros"] = usual_nonzeros(n_features)
    if not name:
        if "lam" in options and options.keys() & {"nonzeros", "max_error"}:
            raise OptionError("give `lam` or another measure of sparsity, or name a `solver`")
        # Without a λ the problem is an ℓ0 one, which `lars` would turn into another.
        suited = [each for each in preferred if each != "lars" or "lam" in options]
        name = min(suited, key=lambda each: len(options.keys() - accepted(SOLVERS[each])))
    return configure(choose(SOLVERS, name, "solver"), options, f"with the solver {name}")
