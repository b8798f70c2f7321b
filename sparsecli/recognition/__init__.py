"""Telling classes of images apart. Each method is a module with `train` and `scorer`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.recognition import pooled, residual
from sparsecli.recognition.examples import Example
from sparsecli.recognition.validation import softmax
from sparsecli.records.kinds import Classifier
from sparsecli.records.validation import require
from sparsecli.runtime.options import choose

METHODS: dict[str, Any] = {"pooled": pooled, "residual": residual}


def train_on(
    examples: list[Example], labels: Iterable[object], method: str | None, seed: int
) -> Classifier:
    """Return a classifier that is trained on the examples. Labels are kept as text."""
    method = method or "pooled"
    module = choose(METHODS, method)
    names, classes = np.unique([str(label) for label in labels], return_inverse=True)
    if len(classes) != len(examples):
        raise SparsecliError(f"there are {len(examples)} images but {len(classes)} labels")
    if len(names) < 2:
        raise SparsecliError("telling classes apart takes at least two of them")
    atoms, options, extras = module.train(examples, classes, np.random.default_rng(seed))
    return Classifier(
        atoms,
        tuple(names.tolist()),
        options={"method": method, "seed": seed, **options},
        color_space="gray" if options["view"]["channels"] == 1 else "rgb",
        extras=extras,
    )


@lru_cache(maxsize=1)
def scorer_of(model: Classifier) -> Callable[[Example], NDArray]:
    """Check a model, and return the function that gives an example a score for each class."""
    method = model.options.get("method")
    sharpness = model.options.get("sharpness")
    require(method in tuple(METHODS) and isinstance(sharpness, float) and model.labels, "options")
    return METHODS[str(method)].scorer(model)


def predict(model: Classifier, example: Example) -> tuple[str, float]:
    """Return the likeliest label, and its probability."""
    probabilities = softmax(scorer_of(model)(example), model.options["sharpness"])
    return model.labels[probabilities.argmax()], float(probabilities.max())
