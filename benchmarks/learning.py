"""Learners beside their twins in SPAMS and scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import spams
from numpy.typing import NDArray
from sklearn import decomposition

import sparsecli
from benchmarks.coding import LAMBDA, SHAPES, Row, cost
from benchmarks.data import patches
from benchmarks.measuring import CORES, duration, race, table, times

Learner = Callable[[NDArray], NDArray]


def _ours(method: str, **options: int) -> Learner:
    return lambda rows: sparsecli.learn(rows, method=method, **options).atoms


def _spams(n_atoms: int = 256, **options: object) -> Learner:
    options = {"lambda1": LAMBDA, "iter": 400, "batchsize": 512} | options
    return lambda rows: (
        spams.trainDL(rows.T, K=n_atoms, numThreads=CORES, verbose=False, **options).T
    )


def _scikit(kind: type, result: str = "components_", **options: object) -> Learner:
    def learn(rows: NDArray) -> NDArray:
        found = getattr(kind(random_state=0, **options).fit(rows), result)
        atoms = found.T if result == "mixing_" else found
        return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)

    return learn


def _quality(atoms: NDArray, unseen: NDArray) -> list[str]:
    l1, l0 = (sparsecli.encode(unseen, atoms, **x) for x in ({"lam": LAMBDA}, {"nonzeros": 10}))
    return [f"{cost(unseen, l1, atoms, LAMBDA):.4f}", f"{cost(unseen, l0, atoms):.4f}"]


def _learners() -> Iterator[Row]:
    online = _scikit(
        decomposition.MiniBatchDictionaryLearning, n_components=256, alpha=LAMBDA, batch_size=512,
        fit_algorithm="cd", max_iter=1,
    )  # fmt: skip
    for count, learners in [
        (200_000, {
            "`online`": _ours("online"),
            "`spams.trainDL`, 400 batches of 512": _spams(),
            "`sgd`": _ours("sgd"),
        }),
        (50_000, {
            "`online`": _ours("online"),
            "scikit-learn `MiniBatchDictionaryLearning`, one pass": online,
            "`ksvd`": _ours("ksvd"),
            "`mod`": _ours("mod"),
            "`bcd`": _ours("bcd"),
            "`spams.trainDL`, 40 whole passes": _spams(batch=True, iter=40),
            "`pca`": _ours("pca"),
            "scikit-learn `PCA`": _scikit(decomposition.PCA, n_components=63),
            "`ica`": _ours("ica"),
            "scikit-learn `FastICA`": _scikit(decomposition.FastICA, "mixing_", n_components=63),
        }),
    ]:  # fmt: skip
        results = race(*(partial(learn, patches(count)) for learn in learners.values()))
        for name, (seconds, atoms) in zip(learners, results, strict=True):
            yield [name, f"{count:,}", duration(seconds), *_quality(atoms, patches(50_000, seed=2))]


def _shapes() -> Iterator[Row]:
    for side, space, count in SHAPES:
        rows, unseen = patches(200_000, side, space), patches(20_000, side, space, seed=2)
        ours, theirs = race(
            partial(_ours("online", n_atoms=count), rows), partial(_spams(count), rows)
        )
        costs = [_quality(each.result, unseen)[0] for each in (ours, theirs)]
        speed = times(theirs.seconds / ours.seconds)
        yield [f"{side}×{side} {space}, {count} atoms", duration(ours.seconds), speed, *costs]


def main() -> None:
    table("Learners", "Learner | Patches | Time | Objective | Residual, 10 nonzeros", _learners())
    table(
        "`online` on other shapes, beside SPAMS",
        "Shape | Time | Speed | Objective | SPAMS's",
        _shapes(),
    )
