"""Penalties, masks and float64 beside their twins in SPAMS."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import spams
from numpy.typing import NDArray
from scipy.sparse import csc_matrix, csr_array

import sparsecli
from benchmarks.coding import FIGURES, LAMBDA, Row, atoms_for, rate
from benchmarks.data import patches
from benchmarks.measuring import CORES, race, table, times

RIDGE, GROUP, RUN, TREE = 0.1, 4, 8, (15, 4, 3)
# An iterative peer runs until it has our objective, and also until it is only this near to it.
NEAR = (1.0, 1.001)
# Takes dense codes, and gives their mean cost.
Cost = Callable[[NDArray], float]
_SCORED, _TRIED = 5000, 200


def _cost(rows: NDArray, penalty: Callable[[NDArray], Any] | None, known: Any = 1) -> Cost:
    """The mean objective, or with no penalty the mean squared residual, of the first rows."""

    def cost(codes: NDArray) -> float:
        squares = np.sum(((rows[: len(codes)] - codes @ atoms_for()) * known) ** 2)
        return (squares / 2 + np.sum(penalty(codes)) if penalty else squares) / len(codes)

    return cost


def _dense(codes: Any, count: int) -> NDArray:
    return csr_array(codes[:count]).toarray().astype(float)


def _beside(ours: Callable[[], Any], peer: Callable[[], Any], cost: Cost) -> Row:
    """The peer gives a column for each patch, and may be given fewer than we are."""
    mine, theirs = race(ours, lambda: peer().T)
    rates = [each.result.shape[0] / each.seconds for each in (mine, theirs)]
    count = min(_SCORED, theirs.result.shape[0])
    costs = [cost(_dense(each.result, count)) for each in (mine, theirs)]
    ratio = f"{costs[0] / costs[1]:.5f}"
    return [*map(rate, rates), times(rates[0] / rates[1]), f"{costs[0]:.4f}", ratio]


def _exact(rows: NDArray, atoms: NDArray) -> Iterator[Row]:
    rng, encode = np.random.default_rng(0), partial(sparsecli.encode, rows, atoms)
    weights = rng.uniform(0.5, 1.5, (len(rows), len(atoms))).astype(np.float32)
    known = rng.random((len(rows), 64)).argsort(axis=1) < 32
    missing, seen, doubles = ~known, known[:_SCORED], (np.float64(rows), np.float64(atoms))

    def peer(function: Callable, *more: NDArray, **options: Any) -> Callable[[], Any]:
        return partial(function, rows.T, atoms.T, *more, numThreads=CORES, **options)

    yield [
        f"Elastic net, `--ridge {RIDGE}`",
        "`lasso`",
        *_beside(
            partial(encode, lam=LAMBDA, ridge=RIDGE),
            peer(spams.lasso, lambda1=LAMBDA, lambda2=RIDGE),
            _cost(rows, lambda codes: LAMBDA * abs(codes) + RIDGE / 2 * codes**2),
        ),
    ]
    yield [
        "`--weights`, a row for each patch",
        "`lassoWeighted`",
        *_beside(
            partial(encode, lam=LAMBDA, weights=weights),
            peer(spams.lassoWeighted, weights.T, lambda1=LAMBDA),
            _cost(rows, lambda codes: LAMBDA * abs(codes) * weights[:_SCORED]),
        ),
    ]
    yield [
        "OMP, half missing",
        "`ompMask`",
        *_beside(
            partial(encode, nonzeros=10, mask=missing),
            peer(spams.ompMask, known.T, L=10, eps=0.0),
            _cost(rows, None, seen),
        ),
    ]
    # SPAMS scales λ by the share that is known.
    yield [
        f"Lasso, half missing, λ {LAMBDA / 2}",
        "`lassoMask`",
        *_beside(
            partial(encode, lam=LAMBDA / 2, mask=missing),
            peer(spams.lassoMask, known.T, lambda1=LAMBDA),
            _cost(rows, lambda codes: LAMBDA / 2 * abs(codes), seen),
        ),
    ]
    yield [
        f"OMP, `--joint {RUN}`",
        "`somp`",
        *_beside(
            partial(encode, nonzeros=10, joint=RUN),
            peer(spams.somp, np.arange(0, len(rows), RUN, np.int32), L=10, eps=0.0),
            _cost(rows, None),
        ),
    ]
    precise = partial(sparsecli.encode, *doubles, lam=LAMBDA, dtype="float64")
    violation = _violation(precise(), *doubles)
    yield [
        f"Lasso in float64, optimal to {violation:.0e}",
        "`lasso`",
        *_beside(
            precise,
            partial(spams.lasso, doubles[0].T, doubles[1].T, lambda1=LAMBDA, numThreads=CORES),
            _cost(rows, lambda codes: LAMBDA * abs(codes)),
        ),
    ]


def _violation(codes: csr_array, rows: NDArray, atoms: NDArray) -> float:
    pull, signs = (rows - codes @ atoms) @ atoms.T, codes.sign().toarray()
    return np.where(signs, abs(pull - LAMBDA * signs), abs(pull) - LAMBDA).max()


def _parents(branching: tuple[int, ...], node: int = 0) -> list[int]:
    """Of each node below this one, in depth-first order."""
    parents: list[int] = []
    for _ in range(branching[0] if branching else 0):
        parents += [node, *_parents(branching[1:], node + len(parents) + 1)]
    return parents


def _fastest(
    fista: Callable[..., NDArray], rows: NDArray, cost: Cost, goal: float
) -> dict[str, Any]:
    """Of FISTA's step rules, each with the fewest iterations that reach `goal`, the quickest."""
    largest, settings = float(np.linalg.norm(atoms_for(), 2) ** 2), []
    for rule in (
        {"L0": 1.0},
        {"L0": 0.1, "linesearch_mode": 2},
        {"L0": largest / 1.3, "fixed_step": True},
        {"L0": 0.1, "linesearch_mode": 2, "ista": True},
    ):
        ladder = (rule | {"max_it": round(count)} for count in np.geomspace(10, 200, 32))
        reaching = (each for each in ladder if cost(np.float64(fista(rows, **each).T)) <= goal)
        settings += filter(None, [next(reaching, None)])
    timed = race(*(partial(fista, rows, **each) for each in settings))
    return settings[np.argmin([each.seconds for each in timed])]


def _structured(rows: NDArray, atoms: NDArray) -> Iterator[Row]:
    count, parents = len(atoms), _parents(TREE)
    children = csc_matrix((np.ones(count - 1, bool), (range(1, count), parents)), (count, count))
    subtrees = np.linalg.inv(np.eye(count) - children.toarray()).round()
    tree = {
        "eta_g": np.ones(count, np.float32),
        "groups": children,
        "own_variables": np.arange(count, dtype=np.int32),
        "N_own_variables": np.ones(count, np.int32),
    }
    for name, options, function, own, members in (
        (
            f"`--groups {GROUP}`",
            {"groups": GROUP},
            spams.fistaFlat,
            {"regul": "group-lasso-l2", "size_group": GROUP},
            np.eye(count // GROUP).repeat(GROUP, 0),
        ),
        (
            f"`--tree {','.join(map(str, TREE))}`",
            {"tree": TREE},
            spams.fistaTree,
            {"regul": "tree-l2", "tree": tree},
            subtrees,
        ),
    ):

        def fista(some: NDArray, function: Callable = function, own: Any = own, **rule: Any) -> Any:
            start = np.zeros((count, len(some)), np.float32, order="F")
            return function(
                some.T,
                atoms.T,
                start,
                loss="square",
                lambda1=LAMBDA,
                numThreads=CORES,
                it0=1000,
                **own,
                **rule,
            )

        ours = partial(sparsecli.encode, rows, atoms, lam=LAMBDA, **options)
        cost = _cost(rows, lambda codes, members=members: LAMBDA * np.sqrt(codes**2 @ members))
        reached = cost(_dense(ours(), _TRIED))
        for near in NEAR:
            rule = _fastest(fista, rows[:_TRIED], cost, near * reached)
            peer = f"`{function.__name__}`, {rule['max_it']} iterations"
            yield [name, peer, *_beside(ours, partial(fista, rows[:_SCORED], **rule), cost)]


def main() -> None:
    rows, atoms = patches(50_000), atoms_for()
    table(
        "Penalties, masks and float64",
        f"Problem | SPAMS | {FIGURES}",
        (row for part in (_exact, _structured) for row in part(rows, atoms)),
    )
