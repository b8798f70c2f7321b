"""Ridge regression from features to classes."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import run_all, spans, threads

# The ridges that are tried, as shares of an example's mean squared norm.
_RIDGES = np.geomspace(1e-4, 3, 10)
_FEATURES_PER_TASK = 512
# Keeps sums of single-precision products positive definite, as a share of the largest.
_ROUNDING = 1e-6


def reference(features: Matrix, classes: NDArray, ridge: float) -> tuple[NDArray, NDArray]:
    """Return the W and b that minimise ‖Y − XW − b‖² + ridge · ‖W‖², for one-hot rows Y.

    Hoerl and Kennard (1970).
    """
    targets = np.eye(classes.max() + 1)[classes]
    mean = features.mean(axis=0, dtype=float)
    centred = features - mean
    weights = np.linalg.solve(centred.T @ centred + ridge * np.eye(len(mean)), centred.T @ targets)
    return weights, targets.mean(axis=0) - mean @ weights


def leave_one_out(features: Matrix, classes: NDArray) -> Iterator[tuple[NDArray, float]]:
    """Yield every example's scores under the fit to all the others, and the ridge of that fit.

    All the ridges come in closed form, from one eigendecomposition.
    """
    centred = features - features.mean(axis=0)
    kernel = (centred @ centred.T).astype(np.float64)
    energy = np.trace(kernel) / len(kernel) or 1.0
    # The constant is the intercept.
    values, vectors = np.linalg.eigh(kernel + energy)
    targets = np.eye(classes.max() + 1)[classes]
    projected = vectors.T @ targets
    for ridge in _RIDGES * energy:
        inverse = 1 / (values.clip(0) + ridge)
        misses = vectors @ (projected * inverse[:, None]) / (vectors**2 @ inverse)[:, None]
        yield targets - misses, float(ridge)


def fit(batches: Iterator[Matrix], classes: NDArray, ridge: float) -> tuple[NDArray, NDArray]:
    """Return weights and biases, in memory that does not grow with the number of examples."""
    from scipy.linalg import solve

    targets = np.eye(classes.max() + 1, dtype=np.float32)[classes]
    first = next(batches)
    origin, prior = first.mean(axis=0), targets.mean(axis=0)
    with threads(None):  # SciPy has just loaded a BLAS of its own.
        if len(first) == len(targets):  # With few examples, the dual problem is the smaller.
            centred = (first - origin).astype(np.float64)
            kernel = centred @ centred.T + ridge * np.eye(len(first))
            weights = centred.T @ solve(kernel, targets - prior, assume_a="pos")
            return weights, prior - origin @ weights
        shifted = (batch - origin for batch in chain([first], batches))
        second, cross, mean = _moments(shifted, targets - prior, len(origin))
        second[np.diag_indices(len(origin))] += ridge + _ROUNDING * second.diagonal().max()
        weights = solve(second.T, cross, lower=True, assume_a="pos", overwrite_a=True)
    return weights, prior - (origin + mean) @ weights


def _moments(batches: Iterator[Matrix], targets: Matrix, width: int) -> tuple[NDArray, ...]:
    """Return the upper triangle of XᵀX and all of XᵀY, about the mean; and that mean."""
    second = np.zeros((width, width))
    cross = np.zeros((width, targets.shape[1]))
    mean = np.zeros(width)
    done = 0
    for rows in batches:

        def add(band: slice, rows: Matrix = rows) -> None:
            second[band, band.start :] += rows[:, band].T @ rows[:, band.start :]

        run_all(add, spans(width, _FEATURES_PER_TASK))
        cross += rows.T @ targets[done : done + len(rows)]
        mean += rows.sum(axis=0) / len(targets)
        done += len(rows)
        listener().progress(done, len(targets))
    second -= np.outer(len(targets) * mean, mean)
    return second, cross, mean
