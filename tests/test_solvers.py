import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import sparse_encode

import sparsecli
from helpers import unit_rows
from sparsecli import SparsecliError, SparsecliWarning

L1 = ["ista", "fista", "cd", "lars"]
EVERY = [{"solver": name, "lam": 0.1} for name in L1]
EVERY += [{"solver": name, "nonzeros": 4} for name in ("omp", "mp", "iht")]
every_solver = pytest.mark.parametrize("options", EVERY, ids=lambda options: options["solver"])


@pytest.fixture
def some(patches):
    return patches[::15]


def coded(rows, atoms, **options):
    return sparsecli.encode(rows, atoms, **options).toarray().astype(float)


def squared_residuals(rows, codes, atoms):
    return np.sum((rows - codes @ atoms) ** 2, axis=1)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("solver", L1)
def test_l1_codes_are_optimal(solver, positive, some, atoms):
    codes = coded(some, atoms, solver=solver, lam=0.1, positive=positive)
    pull = (some - codes @ atoms) @ atoms.T
    assert_allclose(pull[codes != 0], 0.1 * np.sign(codes[codes != 0]), atol=1e-3)
    assert (pull if positive else np.abs(pull)).max() <= 0.1 + 1e-3
    assert (codes.min() >= 0) == positive


@pytest.mark.parametrize("solver", L1)
def test_l1_objective_is_scikit_learns(solver, some, atoms):
    def objective(codes):
        return squared_residuals(some, codes, atoms).sum() / 2 + 0.15 * np.abs(codes).sum()

    theirs = sparse_encode(np.float64(some), np.float64(atoms), algorithm="lasso_cd", alpha=0.15)
    ours = coded(some, atoms, solver=solver, lam=0.15)
    assert objective(ours) == pytest.approx(objective(theirs), rel=1e-5)


def test_omp_takes_the_best_atom_at_each_step(some, atoms):
    for row, code in zip(some[:8], coded(some[:8], atoms, nonzeros=4), strict=True):
        chosen = []
        for _ in range(4):
            others = [atom for atom in range(len(atoms)) if atom not in chosen]
            fits = [np.linalg.lstsq(np.float64(atoms[[*chosen, x]].T), row)[1][0] for x in others]
            chosen.append(others[np.argmin(fits)])
        assert set(np.flatnonzero(code)) == set(chosen)
        assert_allclose(atoms[chosen] @ (row - code @ atoms), 0, atol=1e-5)


def test_mp_is_its_definition(some, atoms):
    codes, every = np.zeros((len(some), len(atoms))), np.arange(len(some))
    for _ in range(2):
        pull = (some - codes @ atoms) @ atoms.T
        best = np.abs(pull).argmax(axis=1)
        codes[every, best] += pull[every, best]
    close = np.isclose(coded(some, atoms, solver="mp", nonzeros=2), codes, atol=1e-4).all(axis=1)
    assert close.mean() > 0.98  # Near ties may go either way.


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({"solver": "ista", "lam": 0.2}, lambda x: np.sign(x) * np.maximum(abs(x) - 0.04, 0)),
        ({"solver": "iht", "threshold": 0.07}, lambda x: x * (abs(x) >= 0.07)),
        ({"solver": "iht", "lam": 0.025}, lambda x: x * (abs(x) >= 0.1)),
        ({"solver": "iht", "nonzeros": 3}, lambda x: x * (abs(x) >= np.sort(abs(x))[:, -3:-2])),
    ],
)
def test_fixed_steps_are_the_formulas(options, threshold):
    rows, atoms, codes = unit_rows(30, 20), unit_rows(40, 20, seed=1), np.zeros((30, 40))
    for _ in range(7):
        codes = threshold(codes + 0.2 * (rows - codes @ atoms) @ atoms.T)
    assert codes.any()
    assert_allclose(coded(rows, atoms, **options, step=0.2, iterations=7, tol=0), codes, atol=1e-4)


def test_adaptive_iht_comes_near_omp(some, atoms):
    iht, omp = (coded(some, atoms, solver=name, nonzeros=5) for name in ("iht", "omp"))
    assert np.count_nonzero(iht, axis=1).max() == 5
    errors = [squared_residuals(some, codes, atoms).mean() for codes in (iht, omp)]
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.parametrize("solver", ["omp", "mp", "lars"])
def test_max_error_bounds_the_norm_and_stops_there(solver, some, atoms):
    codes = coded(some, atoms, solver=solver, max_error=0.4)
    norms = np.sqrt(squared_residuals(some, codes, atoms))
    assert norms.max() < 0.401 and np.median(norms) > 0.3
    assert not codes[np.linalg.norm(some, axis=1) < 0.4].any()


@every_solver
def test_positive_codes_still_explain_the_patches(options, some, atoms):
    codes = coded(some, atoms, **options, positive=True)
    assert codes.min() == 0
    assert squared_residuals(some, codes, atoms).sum() < 0.5 * np.sum(some**2)


@every_solver
def test_zero_patches_give_zero_codes(options, atoms):
    assert sparsecli.encode(np.zeros((3, 64)), atoms, **options).nnz == 0
    assert sparsecli.encode(np.zeros((0, 64)), atoms, **options).shape == (0, len(atoms))


@every_solver
def test_duplicate_and_zero_atoms_change_nothing(options):
    rows, atoms = unit_rows(50, 12), np.eye(12)
    spoilt = np.vstack([np.zeros((2, 12)), atoms, atoms[:5], -atoms[:2]])
    plain = squared_residuals(rows, coded(rows, atoms, **options), atoms).mean()
    found = squared_residuals(rows, coded(rows, spoilt, **options), spoilt).mean()
    assert found == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("solver", ["omp", "mp"])
def test_the_length_of_atoms_changes_only_the_weights(solver, some, atoms):
    lengths = 2.0 ** (np.arange(len(atoms)) % 9 - 4)
    scaled = coded(some, atoms * lengths[:, None], solver=solver, nonzeros=5)
    assert_allclose(scaled * lengths, coded(some, atoms, solver=solver, nonzeros=5), atol=1e-5)


@given(st.integers(1, 20), st.integers(1, 140), st.integers(0, 99))
def test_any_shape_is_solved(features, count, seed):
    rows = unit_rows(6, features, seed)
    atoms = unit_rows(count, features, seed + 1) * np.linspace(0.5, 2, count)[:, None]
    best = rows @ np.linalg.pinv(atoms, 1e-6) @ atoms
    assert_allclose(coded(rows, atoms, nonzeros=features + 5) @ atoms, best, atol=2e-2)
    pull = (rows - coded(rows, atoms, lam=0.05) @ atoms) @ atoms.T
    assert np.abs(pull).max() <= 0.051


@pytest.mark.parametrize("solver", ["ista", "fista", "iht"])
def test_a_diverging_step_names_a_safe_one(solver, some, atoms):
    with pytest.raises(SparsecliError, match="diverges") as caught:
        coded(some, atoms, solver=solver, lam=0.001, step=3)
    safe = float(str(caught.value).split()[-1])
    assert safe == pytest.approx(np.linalg.norm(atoms, 2) ** -2, rel=1e-3)


def test_stopping_short_is_said_once(patches, atoms):
    with pytest.warns(SparsecliWarning, match=r"[\d,]+ patches stopped short") as said:
        coded(patches, atoms, solver="ista", lam=0.1, iterations=3)
    assert len(said) == 1


@every_solver
def test_threads_change_nothing(options, patches, atoms):
    rows = patches[:1000] if options["solver"] == "ista" else patches
    assert_array_equal(*(coded(rows, atoms, **options, jobs=jobs) for jobs in (1, 3)))


@pytest.mark.parametrize(
    "options",
    ["--solver omp --lambda 0.1", "--solver cd --step 0.1", "--solver lars --threshold 1",
     "--nonzeros 0", "--lambda -1", "--lambda nan", "--solver omp --nonzeros 3 --tol 0.1"],
)  # fmt: skip
def test_ignored_or_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"encode gray.png -d atoms.npz {options} -o out.npz", options.split()[-2], status=2)
