"""`transform`, with scikit-learn's names and meanings for the solvers."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn import decomposition
from sklearn.utils.validation import check_array, validate_data

from sparsecli.errors import MismatchError, OptionError
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import threads
from sparsecli.solvers import Coder, Solver
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.lars import Lars
from sparsecli.solvers.omp import Omp
from sparsecli.solvers.penalties.l1 import soft_threshold

# Any other type of data becomes the first.
FLOATS = [np.float64, np.float32]
_FEATURES_PER_NONZERO = 10
_MOST_LENGTH_RATIO = 1e15


@dataclass(frozen=True, kw_only=True)
class MostCorrelated(Omp):
    """scikit-learn's OMP adds the atom whose product with the residual is largest, as it stands."""

    def floors(self, atoms: Atoms) -> Matrix:
        shortness = np.minimum(atoms.scales / atoms.scales.min(), _MOST_LENGTH_RATIO)
        return np.maximum(atoms.pad(shortness**2)[0], 1)


@dataclass(frozen=True, kw_only=True)
class LeastAngle(Lars):
    drops_atoms: ClassVar[bool] = False


def threads_for(n_jobs: int | None) -> AbstractContextManager[None]:
    return threads(n_jobs and effective_n_jobs(n_jobs))


def lasso_solver(estimator: Any, algorithm: str, alpha: float) -> Solver:
    """Return the lasso's solver. The path gives what coordinate descent tends to, and sooner."""
    steps = Lars.iterations if algorithm.endswith("cd") else max(1, estimator.transform_max_iter)
    return Lars(lam=float(alpha), positive=bool(estimator.positive_code), iterations=steps)


def dense_codes(solver: Solver, signals: NDArray, atoms: NDArray) -> NDArray:
    """Return the dense codes of the signals, in their type."""
    coder = Coder(solver, atoms, signals.dtype)
    codes = coder(signals).to_dense(len(atoms))
    coder.warn_if_unfinished()
    return codes


def transform_with(estimator: Any, X: Any, dictionary: Any) -> NDArray:
    """Return what an estimator's `transform` does with this dictionary."""
    # Before version 1.8, scikit-learn's SparseCoder has no checks of its arguments.
    if hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()
    signals = validate_data(estimator, X, reset=False, dtype=FLOATS)
    atoms = check_array(dictionary, dtype=FLOATS)
    if atoms.shape[1] != signals.shape[1]:
        raise MismatchError(
            f"Dictionary and X have different numbers of features: {atoms.shape}, {signals.shape}"
        )
    with threads_for(estimator.n_jobs):
        codes = _encode(estimator, signals, atoms)
    if estimator.split_sign:
        return np.hstack([np.maximum(codes, 0), np.maximum(-codes, 0)])
    return codes


def _encode(estimator: Any, signals: NDArray, atoms: NDArray) -> NDArray:
    algorithm, alpha = estimator.transform_algorithm, estimator.transform_alpha
    if alpha is None:
        alpha = getattr(estimator, "alpha", 1.0)
    if algorithm == "threshold":
        codes = soft_threshold(signals @ atoms.T.astype(signals.dtype), float(alpha))
        return np.maximum(codes, 0) if estimator.positive_code else codes
    if algorithm.startswith("lasso"):
        return dense_codes(lasso_solver(estimator, algorithm, alpha), signals, atoms)
    if estimator.positive_code:
        raise OptionError(f"Positive constraint not supported for '{algorithm}' coding method.")
    count = estimator.transform_n_nonzero_coefs or max(1, atoms.shape[1] // _FEATURES_PER_NONZERO)
    kind = MostCorrelated if algorithm == "omp" else LeastAngle
    return dense_codes(kind(nonzeros=count), signals, atoms)


class SparseCoder(decomposition.SparseCoder):
    """Sparse codes on a fixed dictionary. See `sklearn.decomposition.SparseCoder`."""

    def transform(self, X: Any, y: Any = None) -> NDArray:
        """Return the (n_samples, n_components) codes of the rows of X."""
        return transform_with(self, X, self.dictionary)
