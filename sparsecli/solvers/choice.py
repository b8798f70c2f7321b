"""From the options that were given, and those that a dictionary was learned with, to a solver."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.kernels.codes import row_norms
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, refuse
from sparsecli.solvers import SOLVERS, Solver
from sparsecli.solvers.fista import Fista
from sparsecli.solvers.penalties import PENALTIES, penalty_in

# It suits patches and atoms of unit length.
USUAL_LAMBDA = 0.15
# Stands for the usual λ where nobody asked for it, so that it can be questioned.
UNSTATED = object()
# The usual λ is worth a warning if it is this many times too large or too small.
_FAR_OFF = 3.0
_SAMPLE_SIZE = 2048
_FEATURES_PER_NONZERO, _MOST_NONZEROS = 6.4, 10
# The options that say how sparse codes should be, and those that change what is minimised.
_RULES = ("lam", "nonzeros", "max_error", "threshold")
_TERMS = (*PENALTIES, "ridge", "mask")

Options = dict[str, Any]
Kind = type[Solver]
# Gives some patches and the atoms, in case λ has to be suited to them.
Sample = Callable[[], tuple[NDArray, NDArray]]


def usual_nonzeros(n_features: int) -> int:
    return max(1, min(_MOST_NONZEROS, round(n_features / _FEATURES_PER_NONZERO)))


def sample_of(count: int) -> slice:
    """Enough of so many patches to tell their scale. The step is odd, so as to miss any period."""
    return slice(None, None, count // _SAMPLE_SIZE | 1)


def choose_solver(
    options: Mapping[str, Any], learned: Mapping[str, Any], shape: tuple[int, ...], sample: Sample,
    preferred: Sequence[Kind] = (),
) -> Solver:  # fmt: skip
    """The solver that `options` name, or else the fastest that takes them, for atoms of `shape`.

    What they leave open is as in `learned`, as far as that fits.
    """
    options = dict(options)
    named = choose(SOLVERS, options.pop("solver"), "solver") if "solver" in options else None
    if "lam" in options and options.keys() & {"nonzeros", "max_error"} and not named:
        raise OptionError("give `lam` or another measure of sparsity, or name a `solver`")
    named = named or _as_learned(options, learned)

    def kind_for(options: Options) -> Kind:
        return named or _fastest(options, preferred)

    def fits(options: Options) -> bool:
        return not kind_for(options).unhandled(options)

    for more in _inheritance(options, learned, named):
        options |= more if fits(more | options) else {}
    if not options.keys() & _RULES:
        counted = options | {"nonzeros": usual_nonzeros(shape[1])}
        convex = named.convex if named else not fits(counted)
        options = options | {"lam": UNSTATED} if convex else counted
    _require_handled(kind := kind_for(options), options)
    settings: Options = {key: options[key] for key in options if key not in (*PENALTIES, "mask")}
    penalty, lam = penalty_in(options, shape[0]), options.get("lam")
    if lam is UNSTATED or isinstance(lam, str):
        settings["lam"] = _suited_lambda(lam, kind, penalty.density(shape[0]), sample)
    return kind(**settings, penalty=penalty)


def _fastest(options: Options, preferred: Sequence[Kind]) -> Kind:
    # Without a λ the problem is to count atoms, which a convex solver would turn into another.
    kinds = [
        each for each in (*preferred, *SOLVERS.values()) if "lam" in options or not each.convex
    ]
    # Who sets the step alone expects the textbook iteration.
    kinds = [
        each for each in kinds if each in preferred or not (each is Fista and "step" in options)
    ]
    return min(kinds, key=lambda each: len(each.unhandled(options)))


def _as_learned(options: Options, learned: Mapping[str, Any]) -> Kind | None:
    if "solver" not in learned or options.keys() & {*_RULES, *PENALTIES}:
        return None
    kind = choose(SOLVERS, learned["solver"], "solver")
    return None if kind.unhandled([*options, *learned.keys() - {"solver"}]) else kind


def _inheritance(options: Options, learned: Mapping[str, Any], named: Kind | None) -> list[Options]:
    """What may be taken over from `learned`, in the order in which it is tried."""
    keys = ["ridge", *(() if options.keys() & PENALTIES else PENALTIES)]
    if not options.keys() & _RULES:
        earlier = SOLVERS.get(learned.get("solver", ""))
        # The λ of an ℓ0 penalty and that of a norm are different things.
        same_lam = (named is None or named.convex) == (earlier is None or earlier.convex)
        rules = [each for each in _RULES if each != "lam" or same_lam]
        keys = list(learned) if named and named is earlier else [*rules, *keys, "positive"]
    return [
        {key: learned[key]} for key in keys if key in learned and key not in ("solver", *options)
    ]


def _require_handled(kind: Kind, options: Options) -> None:
    name, unhandled = kind.__name__.lower(), kind.unhandled(options)
    terms = [each for each in options if each in (*_TERMS, "positive")]
    if beyond := kind.unhandled(terms):
        able = next(each for each in SOLVERS if not SOLVERS[each].unhandled(terms))
        rule = " with `lam`" * (SOLVERS[able].convex and "lam" not in options)
        what = " with ".join(
            f"`{each}`" for each in (terms if kind.unhandled(beyond) == [] else beyond)
        )
        raise OptionError(f"the solver {name} cannot handle {what}; use `solver={able!r}`{rule}")
    refuse(unhandled, f"with the solver {name}")


def _suited_lambda(lam: object, kind: Kind, density: float, sample: Sample) -> float:
    """The usual λ scales with the patches and the atoms, and against how much a penalty counts."""
    if lam not in (UNSTATED, "auto"):
        raise OptionError(f"`lam` must be a number or auto, not {verbatim(repr(lam))}")
    norms, lengths = (row_norms(np.array(each, float, order="C")) for each in sample())
    if not (0 < norms.sum() < np.inf and lengths.any()):
        return USUAL_LAMBDA
    # Weighted by the norms themselves, so that flat patches have no say.
    norm, length = np.average(norms, weights=norms / norms.max()), np.median(lengths[lengths > 0])
    correlation = USUAL_LAMBDA * norm * length / (density or 1)
    suited = float(kind.lam_for(correlation, length))
    if lam == "auto":
        return suited
    if not 1 / _FAR_OFF < suited / USUAL_LAMBDA < _FAR_OFF:
        listener().warn(
            f"the default `lam={USUAL_LAMBDA}` will make the codes too "
            f"{'dense' if suited > USUAL_LAMBDA else 'sparse'}; `lam='auto'` takes {suited:.2g}"
        )
    return USUAL_LAMBDA
