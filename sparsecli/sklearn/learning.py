"""`fit` and `partial_fit`, with scikit-learn's rules for when to stop."""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import decomposition
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from sparsecli.errors import MismatchError, OptionError
from sparsecli.learners.alternation import Training, Update
from sparsecli.learners.bcd import refit
from sparsecli.learners.learning import check_patches
from sparsecli.learners.online import FORGETTING, Memory, Online
from sparsecli.learners.renewal import from_patches, unit_atoms
from sparsecli.runtime.parallel import spans
from sparsecli.sklearn.coding import FLOATS, dense_codes, lasso_solver, threads_for, transform_with
from sparsecli.solvers import Solver

# scikit-learn stops no sooner than after this many batches, or one pass.
_WARM_UP = 100
_CALLBACK_EVERY = 5


def _check_signals(estimator: Any, X: Any, reset: bool = True) -> NDArray:
    estimator._validate_params()
    signals = validate_data(estimator, X, dtype=FLOATS, reset=reset)
    return check_patches(signals, signals.dtype)


def _fit_solver(estimator: Any) -> Solver:
    if estimator.positive_code and estimator.fit_algorithm == "lars":
        raise OptionError("Positive constraint not supported for 'lars' coding method.")
    return lasso_solver(estimator, estimator.fit_algorithm, estimator.alpha)


def _start_training(
    estimator: Any, signals: NDArray, update: Update, n_signals: float
) -> tuple[Training, np.random.Generator]:
    """Return a training and its generator. The first atoms are `dict_init`, and then signals."""
    rng = np.random.default_rng(check_random_state(estimator.random_state).randint(2**31 - 1))
    n_atoms = estimator.n_components or signals.shape[1]
    floor = 0.0 if estimator.positive_dict else -np.inf
    atoms = unit_atoms(from_patches(signals, n_atoms, rng, float), floor, rng, signals.dtype)
    if estimator.dict_init is not None:
        first = check_array(estimator.dict_init, dtype=FLOATS)[:n_atoms]
        if first.shape[1] != signals.shape[1]:
            raise MismatchError(f"dict_init has the shape {first.shape}, and X {signals.shape}")
        atoms[: len(first)] = first / np.maximum(1, np.linalg.norm(first, axis=1, keepdims=True))
    solver = _fit_solver(estimator)
    return Training(update, atoms, solver, floor, n_signals, rng, renew_weak=False), rng


def _report(estimator: Any, number: int, cost: float) -> None:
    if estimator.verbose:
        print(f"[dict_learning] step {number}: cost {cost:.6g}")


class DictionaryLearning(decomposition.DictionaryLearning):
    """Learn atoms from all signals at once. See `sklearn.decomposition.DictionaryLearning`."""

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """Learn from the rows of X, and return their (n_samples, n_components) lasso codes."""
        signals = _check_signals(self, X)
        training, _ = _start_training(self, signals, refit, len(signals))
        errors = list[float]()
        with threads_for(self.n_jobs):
            for number in range(self.max_iter):
                errors.append(training.step(signals).objective * len(signals))
                _report(self, number, errors[-1])
                if number and errors[-2] - errors[-1] < self.tol * errors[-1]:
                    break
                if self.callback and number % _CALLBACK_EVERY == 0:
                    self.callback({"ii": number, "dictionary": training.atoms, "errors": errors})
            self.components_ = training.atoms
            self.error_ = errors
            self.n_iter_ = len(errors)
            return dense_codes(training.solver, signals, training.atoms)

    def transform(self, X: Any) -> NDArray:
        """Return the (n_samples, n_components) codes of the rows of X."""
        check_is_fitted(self)
        return transform_with(self, X, self.components_)


class MiniBatchDictionaryLearning(decomposition.MiniBatchDictionaryLearning):
    """Learn atoms a batch at a time. See `sklearn.decomposition.MiniBatchDictionaryLearning`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows of X, in up to `max_iter` passes."""
        signals = _check_signals(self, X)
        size = min(self.batch_size, len(signals))
        batches = spans(len(signals), size)
        training, rng = _start_training(self, signals, _make_update(size), len(signals))
        order = rng.permutation(len(signals)) if self.shuffle else np.arange(len(signals))
        has_stalled = self._stall_detector(size / (len(signals) + 1))
        max_steps = self.max_iter * len(batches)
        with threads_for(self.n_jobs):
            for number, span in zip(range(1, max_steps + 1), cycle(batches), strict=False):
                before, cost = training.atoms, training.step(signals[order[span]]).objective
                _report(self, number, cost)
                if number > min(_WARM_UP, len(signals) / size):
                    change = np.linalg.norm(training.atoms - before) / len(before)
                    if (self.tol and change <= self.tol) or has_stalled(cost):
                        break
                if self.callback:
                    facts = {"i": number - 1, "dictionary": training.atoms, "batch_cost": cost}
                    self.callback({"self": self, "n_steps": max_steps, **facts})
        self.n_iter_ = math.ceil(training.number / len(batches))
        return self._store(training)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows of X as one more batch."""
        started = hasattr(self, "_training")
        signals = _check_signals(self, X, reset=not started)
        if started:
            training = self._training
            dtype = training.atoms.dtype
            training.solver = _fit_solver(self)
            training.atoms = np.asarray(self.components_, dtype)
            signals = check_patches(signals, dtype)
        else:
            training, _ = _start_training(self, signals, _make_update(len(signals)), np.inf)
        with threads_for(self.n_jobs):
            training.step(signals)
        return self._store(training)

    def transform(self, X: Any) -> NDArray:
        """Return the (n_samples, n_components) codes of the rows of X."""
        check_is_fitted(self)
        return transform_with(self, X, self.components_)

    def _store(self, training: Training) -> Self:
        self._training: Training = training
        self.components_, self.n_steps_ = training.atoms, training.number
        return self

    def _stall_detector(self, smoothing: float) -> Callable[[float], bool]:
        """Return a test for no new low of the smoothed cost in `max_no_improvement` batches."""
        smoothed = math.nan
        least = math.inf
        since = 0

        def has_stalled(cost: float) -> bool:
            nonlocal smoothed, least, since
            smoothed = cost if math.isnan(smoothed) else smoothed + smoothing * (cost - smoothed)
            if smoothed < least:
                least = smoothed
                since = 0
            else:
                since += 1
            return self.max_no_improvement is not None and since >= self.max_no_improvement

        return has_stalled


def _make_update(batch_size: int) -> Memory:
    """Return the dictionary step. Small batches say little, so it remembers more of them."""
    return Memory(
        forgetting=float(np.clip(FORGETTING * batch_size / Online.batch_size, 1, FORGETTING))
    )
