"""`sparsecli.sklearn` beside scikit-learn, with the same arguments."""

from collections.abc import Iterator
from functools import partial

from sklearn import decomposition

import sparsecli.sklearn
from benchmarks.coding import LAMBDA, Row, cost
from benchmarks.data import patches
from benchmarks.measuring import CORES, duration, race, table, times


def _rows() -> Iterator[Row]:
    rows, unseen = patches(50_000)[:10_240], patches(20_000, seed=2)
    same = {"n_components": 256, "alpha": LAMBDA, "max_iter": 1, "random_state": 0}
    peer = decomposition.MiniBatchDictionaryLearning
    models = {
        "ours": sparsecli.sklearn.MiniBatchDictionaryLearning(**same),
        "scikit-learn": peer(**same),
        "scikit-learn, `cd`": peer(**same, fit_algorithm="cd"),
    }
    if CORES > 1:
        models["scikit-learn, `cd`, every core"] = peer(**same, fit_algorithm="cd", n_jobs=CORES)
    timed = race(*(partial(model.fit, rows) for model in models.values()))
    for name, (seconds, model) in zip(models, timed, strict=True):
        codes = sparsecli.encode(unseen, atoms := model.components_, lam=LAMBDA)
        objective = cost(unseen, codes, atoms, LAMBDA)
        yield [name, duration(seconds), times(seconds / timed[0].seconds), f"{objective:.4f}"]


def main() -> None:
    title = "`MiniBatchDictionaryLearning`, one pass over 10,240 patches"
    table(title, "Estimator | Time | Beside ours | Objective", _rows())
