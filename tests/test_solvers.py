import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import sparse_encode

import sparsecli
from helpers import coded, unit_rows
from sparsecli import SparsecliError, SparsecliWarning
from sparsecli.solvers import admm, cd, fista, iht, ista, lars, mp, omp
from sparsecli.solvers.penalties.l1 import soft_threshold

L1 = ["ista", "fista", "cd", "lars"]
EVERY = [{"solver": name, "lam": 0.1} for name in (*L1, "admm")]
EVERY += [{"solver": name, "nonzeros": 4} for name in ("omp", "mp", "iht")]
every_solver = pytest.mark.parametrize("options", EVERY, ids=lambda options: options["solver"])


@pytest.fixture
def some(patches):
    return patches[::15]


def squared_residuals(rows, codes, atoms):
    return np.sum((rows - codes @ atoms) ** 2, axis=1)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("solver", L1)
def test_l1_codes_are_optimal(solver, positive, some, atoms):
    codes = coded(some, atoms, solver=solver, lam=0.1, positive=positive)
    correlations = (some - codes @ atoms) @ atoms.T
    assert_allclose(correlations[codes != 0], 0.1 * np.sign(codes[codes != 0]), atol=1e-3)
    assert (correlations if positive else np.abs(correlations)).max() <= 0.1 + 1e-3
    assert (codes.min() >= 0) == positive


@pytest.mark.parametrize("solver", L1)
def test_l1_objective_is_scikit_learns(solver, some, atoms):
    def objective(codes):
        return squared_residuals(some, codes, atoms).sum() / 2 + 0.15 * np.abs(codes).sum()

    theirs = sparse_encode(np.float64(some), np.float64(atoms), algorithm="lasso_cd", alpha=0.15)
    ours = coded(some, atoms, solver=solver, lam=0.15)
    assert objective(ours) == pytest.approx(objective(theirs), rel=1e-5)


@pytest.fixture(scope="module")
def small():
    """Rows and atoms, neither of unit length."""
    return 3 * unit_rows(30, 20).astype(float), 2 * unit_rows(40, 20, seed=1).astype(float)


def test_omp_is_its_reference(some, atoms):
    expected = [omp.reference(np.float64([row]), np.float64(atoms), 4)[0] for row in some[:8]]
    assert_allclose(coded(some[:8], atoms, nonzeros=4), expected, atol=1e-5)


def test_joint_omp_is_its_reference(small):
    rows, atoms = small
    expected = np.vstack([omp.reference(rows[at : at + 7], atoms, 4) for at in range(0, 30, 7)])
    assert_allclose(coded(rows, atoms, nonzeros=4, joint=7), expected, atol=1e-5)


def test_mp_is_its_reference(small):
    rows, atoms = small[0], small[1] / 2
    expected = [mp.reference(row, atoms, 9) for row in rows]
    assert_allclose(coded(rows, atoms, solver="mp", nonzeros=9), expected, atol=1e-5)


def test_lars_and_cd_are_their_references(small):
    rows, atoms = small
    expected = [lars.reference(row, atoms, 0.1) for row in rows]
    assert_allclose(coded(rows, atoms, solver="lars", lam=0.1), expected, atol=1e-4)
    found = coded(rows, atoms, solver="cd", lam=0.5, tol=1e-6)
    assert_allclose(found, cd.reference(rows, atoms, 0.5, sweeps=300), atol=1e-4)


# A weight of 1 for each atom is the same penalty, but takes the path that serves any.
@pytest.mark.parametrize("weights", [None, np.ones(40)], ids=["plain", "general"])
def test_gradient_steps_are_their_references(small, weights):
    rows, atoms = small
    steps = {"lam": 0.5, "step": 0.04, "iterations": 25, "tol": 0, "weights": weights}
    plain = ista.reference(rows, atoms, 0.5, soft_threshold, 0.04, 25)
    assert_allclose(coded(rows, atoms, solver="ista", **steps), plain, atol=1e-5)
    quick = [fista.reference(row, atoms, 0.5, soft_threshold, 0.04, 25) for row in rows]
    assert_allclose(coded(rows, atoms, solver="fista", **steps), quick, atol=1e-5)
    assert np.abs(quick - plain).max() > 0.05


def test_admm_is_its_reference():
    rows, atoms = unit_rows(30, 20), unit_rows(40, 20, seed=1)
    expected = admm.reference(rows, atoms, 0.1, soft_threshold, admm.RHO_PER_LEVEL * 0.1, 9)
    found = coded(rows, atoms, solver="admm", lam=0.1, iterations=9, tol=0)
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "threshold", "nonzeros"),
    [({"threshold": 0.1}, 0.1, 40), ({"lam": 0.1}, 0.1, 40), ({"nonzeros": 3}, 0, 3)],
)
def test_iht_with_a_step_is_its_reference(small, options, threshold, nonzeros):
    expected = iht.reference(*small, threshold, nonzeros, 0.05, 7)
    assert expected.any() and not expected.all()
    found = coded(*small, solver="iht", **options, step=0.05, iterations=7, tol=0)
    assert_allclose(found, expected, atol=1e-4)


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
    correlations = (rows - coded(rows, atoms, lam=0.05) @ atoms) @ atoms.T
    assert np.abs(correlations).max() <= 0.051


@pytest.mark.parametrize("solver", ["ista", "fista", "iht"])
def test_a_diverging_step_names_a_safe_one(solver, some, atoms):
    with pytest.raises(SparsecliError, match="diverges") as caught:
        coded(some, atoms, solver=solver, lam=0.001, step=3)
    safe = float(str(caught.value).split()[-1])
    assert safe == pytest.approx(np.linalg.norm(atoms, 2) ** -2, rel=1e-3)


def test_the_lasso_path_has_every_kink(small):
    signal, atoms = small[0][0], small[1] * np.linspace(0.5, 2, 40)[:, None]
    lams, weights = sparsecli.lasso_path(signal, atoms)
    assert lams[0] == pytest.approx(np.abs(atoms @ signal).max()) and not weights[0].any()
    assert (np.diff(lams) < 0).all() and lams[-1] == 0
    assert_allclose(weights[-1] @ atoms, signal, atol=1e-9)
    between = [lars.reference(signal, atoms, lam) for lam in (lams[1:] + lams[:-1]) / 2]
    assert_allclose((weights[1:] + weights[:-1]) / 2, between, atol=1e-9)
    assert (np.diff(np.count_nonzero(between, axis=1)) < 0).any()  # Some atom leaves.
    lams, weights = sparsecli.lasso_path(signal, atoms, lam=0.3, positive=True)
    assert lams[-1] == 0.3
    assert_allclose(weights[-1:], coded(signal[None], atoms, lam=0.3, positive=True), atol=1e-5)
    assert [each.tolist() for each in sparsecli.lasso_path([0, 0], np.eye(2))] == [[0], [[0, 0]]]


def test_float64_is_optimal_to_its_own_precision(some, atoms):
    rows, atoms = some * (1 + 1e-8), np.float64(atoms) * (1 - 1e-8)
    codes = sparsecli.encode(rows, atoms, lam=0.15, dtype="float64").toarray()
    correlations = (rows - codes @ atoms) @ atoms.T
    assert_allclose(correlations[codes != 0], 0.15 * np.sign(codes[codes != 0]), atol=1e-12, rtol=0)
    assert np.abs(correlations).max() < 0.15 + 1e-12
    assert sparsecli.encode(rows, atoms, lam=0.15).dtype == np.float32


@pytest.mark.parametrize("solver", ["lars", "iht"])
def test_an_automatic_lambda_follows_the_scale(solver, some, atoms):
    codes = coded(some, atoms, solver=solver, lam="auto")
    assert 3 < np.count_nonzero(codes, axis=1).mean() < 20
    assert_allclose(
        coded(some * 512, atoms / 8, solver=solver, lam="auto"), codes * 4096, rtol=1e-4
    )


def test_a_default_lambda_that_is_far_off_gives_way(cli, some, atoms):
    assert_array_equal(coded(some, atoms, solver="lars"), coded(some, atoms, lam=0.15))
    for rows in (some * 30, some * 0.03):
        assert_array_equal(coded(rows, atoms, solver="lars"), coded(rows, atoms, lam="auto"))
    white = "extract gray.png --count 999 | preprocess --center --whiten"
    cli(f"{white} | learn --iterations 2 -o white.npz")
    assert 1 < sparsecli.load("white.npz").options["coding"]["lam"] < 4


def test_the_lambda_of_a_norm_is_not_inherited_by_hard_thresholding(some, dictionary):
    assert "lam" in dictionary.options["coding"]
    found = coded(some, dictionary, solver="iht")
    assert_array_equal(found, coded(some, dictionary.atoms, solver="iht"))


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
    [
        "--solver omp --lambda 0.1",
        "--solver cd --step 0.1",
        "--solver lars --threshold 1",
        "--nonzeros 0",
        "--lambda much",
        "--lambda -1",
        "--lambda nan",
        "--solver omp --nonzeros 3 --tol 0.1",
    ],
)
def test_ignored_or_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"encode gray.png -d atoms.npz {options} -o out.npz", options.split()[-2], status=2)
