"""Learners beside their twins in SPAMS and scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import spams
from numpy.typing import NDArray
from sklearn import decomposition

import sparsecli
from benchmarks.coding import LAMBDA, Row, cost
from benchmarks.data import patches
from benchmarks.measuring import CORES, duration, race, table

Learner = Callable[[NDArray], NDArray]


def our_learner(method: str, **options: int) -> Learner:
    return lambda rows: sparsecli.learn(rows, method=method, **options).atoms


def spams_learner(n_atoms: int = 256, **options: object) -> Learner:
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


def quality(atoms: NDArray, unseen: NDArray) -> list[str]:
    l1, l0 = (sparsecli.encode(unseen, atoms, **x) for x in ({"lam": LAMBDA}, {"nonzeros": 10}))
    return [f"{cost(unseen, l1, atoms, LAMBDA):.4f}", f"{cost(unseen, l0, atoms):.4f}"]


def _learners() -> Iterator[Row]:
    for count, learners in [
        (
            200_000,
            {
                "`online`": our_learner("online"),
                "`spams.trainDL`, 400 batches of 512": spams_learner(),
                "`sgd`": our_learner("sgd"),
            },
        ),
        (
            50_000,
            {
                "`online`": our_learner("online"),
                "`ksvd`": our_learner("ksvd"),
                "`mod`": our_learner("mod"),
                "`bcd`": our_learner("bcd"),
                "`spams.trainDL`, 40 whole passes": spams_learner(batch=True, iter=40),
                "`pca`": our_learner("pca"),
                "scikit-learn `PCA`": _scikit(decomposition.PCA, n_components=63),
                "`ica`": our_learner("ica"),
                "scikit-learn `FastICA`": _scikit(
                    decomposition.FastICA, "mixing_", n_components=63
                ),
            },
        ),
    ]:
        results = race(*(partial(learn, patches(count)) for learn in learners.values()))
        for name, (seconds, atoms) in zip(learners, results, strict=True):
            yield [name, f"{count:,}", duration(seconds), *quality(atoms, patches(50_000, seed=2))]


def main() -> None:
    table("Learners", "Learner | Patches | Time | Objective | Residual, 10 nonzeros", _learners())
