"""A dictionary for each class. The one that codes an image's patches best wins."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners.ksvd import Ksvd
from sparsecli.learners.renewal import from_patches
from sparsecli.recognition.examples import (
    Example,
    View,
    candidate_views,
    read_view,
    sample_rows,
    stratified_sample,
)
from sparsecli.recognition.validation import calibrate
from sparsecli.records.kinds import Classifier, Matrix
from sparsecli.records.validation import require
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import Omp

_SIDE, _ATOMS, _ROUNDS = 8, 128, 12
_NONZEROS_TO_LEARN = 3
_NONZEROS_TO_TRY = (1, 2, 4, 8)
_PATCHES_PER_CLASS = 12_000
# Settings are chosen on one example in so many, and on no more than this.
_HELD_ONE_IN, _VALIDATED = 3, 400
# Colour counts for something, and the constant beside it makes each dictionary's span affine.
_MEAN_WEIGHT, _CONSTANT = 0.2, 0.2


def _feature_rows(view: View, example: Example) -> Matrix:
    patches, means, _ = view.patches(example)
    constant = np.full((len(means), 1), _CONSTANT)
    return np.concatenate([patches, _MEAN_WEIGHT * means, constant], axis=1, dtype=np.float32)


def _learn_class(view: View, members: list[Example], seed: int) -> Matrix:
    rng = np.random.default_rng(seed)
    share = -(-_PATCHES_PER_CLASS // len(members))
    rows = np.concatenate([sample_rows(_feature_rows(view, each), share, rng) for each in members])
    atoms = from_patches(rows, _ATOMS, rng)
    if len(rows) <= _ATOMS:  # The examples are their own dictionary.
        atoms[len(rows) :] = 0
        return atoms
    return Ksvd(iterations=_ROUNDS)(rows, atoms, Omp(nonzeros=_NONZEROS_TO_LEARN), rng).atoms


def _scorer(view: View, dictionaries: list[Matrix], nonzeros: int) -> Callable[[Example], NDArray]:
    coders = [Coder(Omp(nonzeros=nonzeros), atoms) for atoms in dictionaries]

    def scores(example: Example) -> NDArray:
        rows = _feature_rows(view, example)
        pairs = zip(coders, dictionaries, strict=True)
        costs = [np.mean(coder(rows).residuals(rows, atoms) ** 2) for coder, atoms in pairs]
        return -np.log(np.array(costs) + 1e-12)

    return scores


def train(
    examples: list[Example], classes: NDArray, rng: np.random.Generator
) -> tuple[Matrix, dict[str, Any], dict[str, NDArray]]:
    """Return all the classes' atoms, the model's options, and no other arrays."""
    seed = int(rng.integers(2**32))
    views = candidate_views(examples, _SIDE)
    # Shapes are told apart best as wholes.
    whole = views[-1].size
    assert whole is not None
    views.append(replace(views[-1], patch_shape=whole))

    def dictionaries(view: View, allowed: NDArray) -> list[Matrix]:
        groups = (
            [examples[index] for index in np.flatnonzero(allowed & (classes == number))]
            for number in range(classes.max() + 1)
        )
        return list(ordered_map(lambda members: _learn_class(view, members, seed), groups))

    fewest = np.bincount(classes).min()
    per_class = max(1, fewest // _HELD_ONE_IN)
    held = stratified_sample(classes, min(_VALIDATED, per_class * (classes.max() + 1)), rng)
    everything = np.ones(len(classes), bool)
    rest = ~np.isin(np.arange(len(classes)), held) if fewest > 1 else everything
    trials = []
    for done, view in enumerate(views if fewest > 1 else views[:1], 1):
        learned = dictionaries(view, rest)
        for nonzeros in _NONZEROS_TO_TRY:
            scores = ordered_map(
                _scorer(view, learned, nonzeros), (examples[index] for index in held)
            )
            trials.append((calibrate(np.array(list(scores)), classes[held]), nonzeros, view))
        listener().progress(done, len(views) + 1)
    calibration, nonzeros, view = min(trials, key=lambda trial: trial[0])
    options = {"view": asdict(view), "nonzeros": nonzeros, "sharpness": calibration.sharpness}
    return np.concatenate(dictionaries(view, everything)), options, {}


def scorer(model: Classifier) -> Callable[[Example], NDArray]:
    """Check a model, and return the function that gives an example a score for each class."""
    view = read_view(model)
    nonzeros = model.options.get("nonzeros")
    require(isinstance(nonzeros, int) and len(model.atoms) % len(model.labels) == 0, "options")
    require(model.atoms.shape[1] == view.n_features + view.channels + 1, "atoms")
    assert nonzeros is not None
    return _scorer(view, np.split(model.atoms, len(model.labels)), nonzeros)
