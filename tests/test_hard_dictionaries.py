"""Solvers are right on coherent, repeated, tiny and huge atoms."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsecli
from helpers import coded, unit_rows
from sparsecli import SparsecliError, SparsecliWarning

CONVEX = ["lars", "cd", "ista", "fista", "admm"]


def case(name):
    """Shifted Gaussians or many cosines, and the signals on which float32 alone fails worst."""
    with np.load(Path(__file__).parent / f"coherent/{name}.npz") as file:
        return np.float64(file["signals"]), np.float64(file["atoms"])


def residuals(rows, codes, atoms):
    return np.linalg.norm(rows - codes @ atoms, axis=1) / np.linalg.norm(rows, axis=1)


def gaps(rows, codes, atoms, lam):
    """Each lasso objective's distance from a lower bound, as a share of the objective."""
    left = rows - codes @ atoms
    dual = left * np.minimum(1, lam / np.abs(left @ atoms.T).max(axis=1, keepdims=True))
    objective = np.sum(left**2, axis=1) / 2 + lam * np.abs(codes).sum(axis=1)
    return 1 - np.sum(dual * (rows - dual / 2), axis=1) / objective


@pytest.mark.parametrize(("name", "worst"), [("blobs", 0.13), ("dct", 1e-4)])
def test_more_nonzeros_never_raise_a_residual(name, worst):
    rows, atoms = case(name)
    codes = [coded(rows, atoms, nonzeros=count) for count in range(1, 49)]
    found = np.array([residuals(rows, each, atoms) for each in codes])
    assert np.diff(found, axis=0).max() < 1e-4 and found[31].max() < worst
    assert np.abs(codes).max() < 100


@pytest.mark.parametrize("lam", [0.1, 0.01, 0.001])
@pytest.mark.parametrize("name", ["blobs", "dct"])
def test_the_path_ends_at_the_minimum(name, lam):
    rows, atoms = case(name)
    assert gaps(rows, coded(rows, atoms, lam=lam), atoms, lam).max() < 1e-3


def test_a_path_that_rounding_spoils_is_cut_short():
    rows, atoms = case("blobs")
    with pytest.warns(SparsecliWarning, match="ends early"):
        lams, weights = sparsecli.lasso_path(rows[0], atoms)
    assert lams[-1] < 1e-5
    assert_allclose(np.abs((rows[0] - weights @ atoms) @ atoms.T).max(axis=1), lams, atol=1e-8)


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    features, count = draw(st.integers(2, 24)), draw(st.integers(2, 70))
    places = np.subtract.outer(np.linspace(0, features, count), np.arange(features))
    atoms = {
        "blobs": np.exp(-((places / rng.uniform(1, 6)) ** 2)),
        "near": rng.normal(size=features)
        + 10 ** rng.uniform(-5, -1) * rng.normal(size=places.shape),
        "repeated": rng.normal(size=(4, features))[rng.integers(4, size=count)],
        "tied": rng.integers(-1, 2, places.shape) * 1.0,
    }[draw(st.sampled_from(["blobs", "near", "repeated", "tied"]))]
    rows = rng.integers(-2, 3, (12, count)) * (rng.random((12, count)) < 3 / count) @ atoms
    rows[6:] += rng.normal(size=(6, features)) * 10 ** rng.uniform(-3, 0)
    atoms *= 10 ** (draw(st.sampled_from([0, 1, 8])) * rng.uniform(-1, 1, (count, 1)))
    sizes = st.sampled_from([1e-10, 1.0, 1e10])
    return [np.float64(np.float32(each * draw(sizes))) for each in (rows[rows.any(axis=1)], atoms)]


@settings(max_examples=150)
@given(problems(), st.sampled_from([*CONVEX, "omp", "mp", "iht"]), st.booleans(), st.floats(-5, 0))
def test_no_code_is_worse_than_zero(problem, solver, positive, power):
    rows, atoms = problem
    lam = np.abs(rows @ atoms.T).max() * 10**power if solver in CONVEX else 0
    options = {"lam": lam} if solver in CONVEX else {"nonzeros": 1 - int(power * 5)}
    options |= {} if solver in ("omp", "lars") else {"iterations": 50}
    with warnings.catch_warnings(action="ignore" if "iterations" in options else "error"):
        codes = coded(rows, atoms, solver=solver, positive=positive, **options)
    costs = 2 * lam * np.abs(codes).sum(axis=1) / np.sum(rows**2, axis=1)
    assert (residuals(rows, codes, atoms) ** 2 + costs).max() <= 1 + 1e-5
    assert not (positive and codes.min() < 0)


@settings(max_examples=100)
@given(problems(), st.floats(-3, -0.1))
def test_lars_finds_the_minimum_on_any_atoms(problem, power):
    rows, atoms = problem
    lam = np.linalg.norm(rows, axis=1).max() * np.linalg.norm(atoms, axis=1).max() * 10**power
    assert gaps(rows, coded(rows, atoms, lam=lam), atoms, lam).max() < 2e-3


@pytest.mark.parametrize("solver", [*CONVEX, "omp", "mp", "iht"])
@pytest.mark.parametrize(
    ("data", "length"), [(1, 1e-20), (1, 1e-3), (1, 1e20), (1e25, 1), (1e-25, 1)]
)
def test_scale_changes_only_the_units(solver, data, length):
    rows, atoms = unit_rows(20, 16), unit_rows(32, 16, seed=1)

    def codes(data, length):
        rule = {"lam": 0.1 * data * length} if solver in CONVEX else {"nonzeros": 3}
        return coded(rows * data, atoms * length, solver=solver, **rule) * length / data

    assert_allclose(codes(data, length), codes(1, 1), atol=1e-3)


def test_an_unfinished_code_that_is_worse_than_zero_is_dropped():
    rows, atoms = np.ones((1, 1)), np.ones((5, 1))
    with pytest.warns(SparsecliWarning, match="stopped short"):
        assert not coded(rows, atoms, solver="iht", nonzeros=5, step=0.5, iterations=1).any()


def test_codes_that_their_type_cannot_hold_are_not_passed_off():
    rows, atoms = np.float64(unit_rows(5, 8)), np.float64(unit_rows(9, 8, seed=1))
    with pytest.raises(SparsecliError, match=r"too large for float32.*float64"):
        coded(rows * 1e30, atoms * 1e-30, nonzeros=2)
    with pytest.warns(SparsecliWarning, match="5 patches are too small for float32"):
        coded(rows * 1e-30, atoms * 1e30, nonzeros=2)
    wide = coded(rows * 1e200, atoms * 1e-100, nonzeros=2, dtype="float64")
    assert_allclose(wide / 1e300, coded(rows, atoms, nonzeros=2), atol=1e-5)
