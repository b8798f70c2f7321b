"""`sparsecli.sklearn` beside scikit-learn's own."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition as theirs
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils._test_common.instance_generator import (
    PER_ESTIMATOR_CHECK_PARAMS as FOR_EACH_CHECK,
)
from sklearn.utils.estimator_checks import check_estimator

import sparsecli.sklearn as ours
from helpers import coded, unit_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


@pytest.fixture(scope="module")
def rows(patches):
    return np.float64(patches[::10])


def cost(rows, atoms):
    codes = coded(rows, atoms, lam=0.15)
    return np.sum((rows - codes @ atoms) ** 2) / 2 + 0.15 * np.abs(codes).sum()


@pytest.mark.parametrize("kind", [ours.DictionaryLearning, ours.MiniBatchDictionaryLearning])
def test_learners_pass_the_checks(kind):
    check_estimator(kind(max_iter=5, transform_algorithm="lasso_lars"))


@pytest.mark.skipif(theirs.SparseCoder not in FOR_EACH_CHECK, reason="no checks before version 1.8")
def test_the_coder_passes_the_checks(monkeypatch):
    # The checks bring data of many widths. scikit-learn has a dictionary for each, by class.
    monkeypatch.setitem(FOR_EACH_CHECK, ours.SparseCoder, FOR_EACH_CHECK[theirs.SparseCoder])
    check_estimator(ours.SparseCoder(np.float64(unit_rows(5, 3))))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform_n_nonzero_coefs": 7, "split_sign": True},
        {"transform_algorithm": "lars", "transform_n_nonzero_coefs": 3},
        {"transform_algorithm": "lasso_lars"},
        {"transform_algorithm": "lasso_cd", "transform_alpha": 0.5, "positive_code": True},
        {"transform_algorithm": "threshold", "transform_alpha": 0.5, "positive_code": True},
    ],
    ids=lambda options: options.get("transform_algorithm", "omp"),
)
def test_codes_are_scikit_learns(options):
    signals = 4 * np.float64(unit_rows(20, 30))
    atoms = unit_rows(40, 30, seed=1) * np.linspace(0.5, 2, 40)[:, None]
    found, expected = (each.SparseCoder(atoms, **options) for each in (ours, theirs))
    assert_allclose(found.transform(signals), expected.transform(signals), atol=1e-6)
    assert found.transform(np.float32(signals)).dtype == np.float32


@pytest.mark.parametrize(
    ("name", "options"),
    [("DictionaryLearning", {"max_iter": 3}), ("MiniBatchDictionaryLearning", {"batch_size": 20})],
)
def test_atoms_are_as_good_as_scikit_learns(rows, name, options):
    options = {"alpha": 0.15, "max_iter": 2, "random_state": 0} | options
    found, expected = (getattr(each, name)(16, **options).fit(rows) for each in (ours, theirs))
    assert cost(rows, found.components_) < 1.02 * cost(rows, expected.components_)
    assert found.n_iter_ == expected.n_iter_


def test_the_stopping_rules_and_constraints_hold(rows):
    full = ours.DictionaryLearning(8, alpha=0.15, tol=1e-3, positive_dict=True, random_state=0)
    drops = -np.diff(full.fit(rows).error_) / full.error_[1:]
    assert drops[-1] < 1e-3 <= drops[:-1].min() and full.components_.min() == 0
    steps = [
        ours.MiniBatchDictionaryLearning(
            8, alpha=0.15, max_iter=30, batch_size=60, random_state=0, **rule
        )
        .fit(rows)
        .n_steps_
        for rule in (
            {"tol": 0, "max_no_improvement": None},
            {"tol": 9},
            {"tol": 0, "max_no_improvement": 1},
        )
    ]
    assert steps[:2] == [150, 6] and 6 < steps[2] < 150


def test_sorted_signals_are_shuffled():
    signals = np.eye(4).repeat(50, axis=0)
    costs = []
    ours.MiniBatchDictionaryLearning(
        1,
        alpha=0.1,
        batch_size=50,
        max_iter=1,
        dict_init=signals[:1],
        random_state=0,
        callback=lambda facts: costs.append(facts["batch_cost"]),
    ).fit(signals)
    assert costs[0] == pytest.approx(0.75 * 0.5 + 0.25 * 0.095, abs=0.07)


def test_partial_fit_goes_on_where_it_was_pickled(rows):
    options = {"alpha": 0.15, "dict_init": unit_rows(16, 64), "batch_size": 30, "random_state": 0}
    whole = ours.MiniBatchDictionaryLearning(16, shuffle=False, max_iter=1, **options).fit(rows)
    model = ours.MiniBatchDictionaryLearning(16, **options)
    for batch in np.split(rows, 10):
        model = pickle.loads(pickle.dumps(model)).partial_fit(batch)
    assert_array_equal(model.components_, whole.components_)
    assert model.n_steps_ == 10


def test_a_search_over_a_pipeline_picks_the_alpha_that_works():
    labels = np.arange(90) % 3
    signals = unit_rows(3, 10)[labels] + 0.3 * unit_rows(90, 10, seed=1)
    learner = ours.MiniBatchDictionaryLearning(
        6, transform_algorithm="lasso_cd", max_iter=5, random_state=0
    )
    search = GridSearchCV(
        make_pipeline(learner, RidgeClassifier()),
        {"minibatchdictionarylearning__alpha": [10, 0.1]},
        cv=2,
    ).fit(signals, labels)
    assert search.best_index_ == 1 and search.best_score_ > 0.95
