"""From the options that were given, and those that a dictionary was learned with, to a solver."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.kernels.codes import row_norms
from sparsecli.runtime.options import choose, refuse
from sparsecli.solvers import SOLVERS, Solver
from sparsecli.solvers.fista import Fista
from sparsecli.solvers.penalties import PENALTIES, Penalty, penalty_in

# It suits patches and atoms of unit length.
DEFAULT_LAMBDA = 0.15
# A λ that nobody stated gives way if it is this many times too large or too small.
_FAR_OFF = 3.0
# It is halved until this share of a few patches gets a code.
_LEAST_CODED, _MOST_HALVINGS, _FEW = 0.5, 6, 128
_SAMPLE_SIZE = 2048
_FEATURES_PER_NONZERO, _MAX_NONZEROS = 6.4, 10
# The options that say how sparse codes should be, and those that change what is minimised.
_SPARSITY_OPTIONS = ("lam", "nonzeros", "max_error", "threshold")
_OBJECTIVE_OPTIONS = (*PENALTIES, "ridge", "mask")

Options = dict[str, Any]
SolverType = type[Solver]
# It returns some patches and the atoms, in case λ has to be suited to them.
Sample = Callable[[], tuple[NDArray, NDArray]]


class Unstated(NamedTuple):
    """A λ that nobody asked for: the default, or a dictionary's own."""

    value: float = DEFAULT_LAMBDA
    is_learned: bool = False


def default_nonzeros(n_features: int) -> int:
    return max(1, min(_MAX_NONZEROS, round(n_features / _FEATURES_PER_NONZERO)))


def sample_of(count: int) -> slice:
    """Return a slice of enough patches to tell their scale. Its odd step misses any period."""
    return slice(None, None, count // _SAMPLE_SIZE | 1)


def choose_solver(
    options: Mapping[str, Any],
    learned: Mapping[str, Any],
    shape: tuple[int, ...],
    sample: Sample,
    preferred: Sequence[SolverType] = (),
) -> Solver:
    """Return the solver that `options` name, or else the fastest that takes them.

    `shape` is that of the atoms. What the options leave open is as in `learned`, as far as that
    fits.
    """
    options = dict(options)
    named = choose(SOLVERS, options.pop("solver"), "solver") if "solver" in options else None
    if "lam" in options and options.keys() & {"nonzeros", "max_error"} and not named:
        raise OptionError("give `lam` or another measure of sparsity, or name a `solver`")
    named = named or _learned_solver(options, learned)

    def solver_for(options: Options) -> SolverType:
        return named or _fastest_solver(options, preferred)

    def fits(options: Options) -> bool:
        return not solver_for(options).unhandled(options)

    for more in _inherited_options(options, learned, named):
        if fits(more | options):
            options |= _questioned(more)
    if not options.keys() & _SPARSITY_OPTIONS:
        counted = options | {"nonzeros": default_nonzeros(shape[1])}
        convex = named.convex if named else not fits(counted)
        options = options | {"lam": Unstated()} if convex else counted
    solver_type = solver_for(options)
    _require_handled(solver_type, options)
    settings: Options = {key: options[key] for key in options if key not in (*PENALTIES, "mask")}
    penalty = penalty_in(options, shape[0])
    lam = options.get("lam")
    if isinstance(lam, Unstated | str):
        settings["lam"] = _choose_lambda(lam, solver_type, penalty, sample)
    return solver_type(**settings, penalty=penalty)


def _questioned(learned: Options) -> Options:
    """Return a dictionary's options, with its λ open to doubt."""
    lam = learned.get("lam")
    return {"lam": Unstated(lam, True)} if isinstance(lam, float) and lam else learned


def _fastest_solver(options: Options, preferred: Sequence[SolverType]) -> SolverType:
    candidates = [*preferred, *SOLVERS.values()]
    # Without a λ the problem is to count atoms, which a convex solver would turn into another.
    if "lam" not in options:
        candidates = [each for each in candidates if not each.convex]
    # Whoever sets the step but no solver expects the textbook iteration.
    if "step" in options and Fista not in preferred:
        candidates = [each for each in candidates if each is not Fista]
    return min(candidates, key=lambda each: len(each.unhandled(options)))


def _learned_solver(options: Options, learned: Mapping[str, Any]) -> SolverType | None:
    """Return the solver that the dictionary was learned with, if it suits the options."""
    if "solver" not in learned or options.keys() & {*_SPARSITY_OPTIONS, *PENALTIES}:
        return None
    solver_type = choose(SOLVERS, learned["solver"], "solver")
    return None if solver_type.unhandled([*options, *learned.keys() - {"solver"}]) else solver_type


def _inherited_options(
    options: Options, learned: Mapping[str, Any], named: SolverType | None
) -> list[Options]:
    """Return what may be taken over from `learned`, in the order in which it is tried."""
    keys = ["ridge"]
    if not options.keys() & PENALTIES:
        keys.extend(PENALTIES)
    if not options.keys() & _SPARSITY_OPTIONS:
        earlier = SOLVERS.get(learned.get("solver", ""))
        # The λ of an ℓ0 penalty and that of a norm are different things.
        same_lam = (named is None or named.convex) == (earlier is None or earlier.convex)
        rules = [each for each in _SPARSITY_OPTIONS if each != "lam" or same_lam]
        keys = list(learned) if named and named is earlier else [*rules, *keys, "positive"]
    return [
        {key: learned[key]} for key in keys if key in learned and key not in ("solver", *options)
    ]


def _require_handled(solver_type: SolverType, options: Options) -> None:
    name = solver_type.__name__.lower()
    unhandled = solver_type.unhandled(options)
    terms = [each for each in options if each in (*_OBJECTIVE_OPTIONS, "positive")]
    if beyond := solver_type.unhandled(terms):
        able = next(each for each in SOLVERS if not SOLVERS[each].unhandled(terms))
        rule = " with `lam`" if SOLVERS[able].convex and "lam" not in options else ""
        # Terms that it takes one at a time, but not together, are all named.
        culprits = beyond if solver_type.unhandled(beyond) else terms
        what = " with ".join(f"`{each}`" for each in culprits)
        raise OptionError(f"the solver {name} cannot handle {what}; use `solver={able!r}`{rule}")
    refuse(unhandled, f"with the solver {name}")


def _share_coded(patches: NDArray, atoms: NDArray, penalty: Penalty, lam: float) -> float:
    """Return the share of the patches' energy that gets a code: what outlasts a proximal step."""
    unit = max(np.abs(patches).max(), np.finfo(float).tiny)
    correlations = np.ascontiguousarray(atoms @ patches.T / unit)
    # Weights of each patch's own cannot be matched to a sample.
    shared = penalty.select(np.zeros(len(patches), np.int64))
    shared.prox(correlations, np.full(len(patches), lam / unit))
    energies = row_norms(patches / unit) ** 2
    return float(energies @ correlations.any(axis=0) / energies.sum())


def _choose_lambda(lam: object, kind: SolverType, penalty: Penalty, sample: Sample) -> float:
    """Return λ for 'auto'. One that is `Unstated` is kept, unless it is far from suitable.

    A suitable λ grows with the patches and the atoms, and falls with the penalty's density.
    """
    if not isinstance(lam, Unstated) and lam != "auto":
        raise OptionError(f"`lam` must be a number or auto, not {verbatim(repr(lam))}")
    patches, atoms = (np.array(each, float, order="C") for each in sample())
    norms, lengths = row_norms(patches), row_norms(atoms)
    usual = lam.value if isinstance(lam, Unstated) else DEFAULT_LAMBDA
    if not (0 < norms.sum() < np.inf and lengths.any()):
        return usual
    # Weighted by the norms themselves, so that flat patches have no say.
    norm = np.average(norms, weights=norms / norms.max())
    length = np.median(lengths[lengths > 0])
    correlation = DEFAULT_LAMBDA * norm * length / (penalty.density(len(atoms)) or 1)
    chosen = float(kind.lam_for(correlation, length))
    few = patches[norms > 0][:: len(patches) // _FEW | 1]
    if isinstance(lam, Unstated) and lam.is_learned:
        is_idle = usual > _FAR_OFF * chosen and not _share_coded(few, atoms, penalty, usual)
        return chosen if kind.convex and is_idle else usual
    if lam != "auto" and 1 / _FAR_OFF < chosen / usual < _FAR_OFF:
        chosen = usual
    # Long signals may correlate with no atom even so much.
    for _ in range(_MOST_HALVINGS if kind.convex else 0):
        if _share_coded(few, atoms, penalty, chosen) > _LEAST_CODED:
            break
        chosen /= 2
    return chosen
