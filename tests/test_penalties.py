"""Penalties and masks, in coding and in learning."""

from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import coded, psnr, read, unit_rows, write
from sparsecli import SparsecliError

RNG = np.random.default_rng(0)
ROWS, ATOMS = np.float64(unit_rows(11, 12)), np.float64(unit_rows(25, 12, seed=1))
ROWS, ATOMS = ROWS * RNG.uniform(1, 3, (11, 1)), ATOMS * RNG.uniform(0.7, 1.5, (25, 1))
MISSING, LABELS = RNG.random(ROWS.shape) < 0.4, RNG.integers(6, size=25)
WEIGHTS = RNG.uniform(0.5, 2, (11, 25)) * (np.arange(25) > 1)
PLACES = np.arange(11 * 25).reshape(11, 25)
# A root, three children, and seven leaves under each.
SUBTREES = [
    range(25),
    *(range(x, x + 8) for x in (1, 9, 17)),
    *([x] for x in range(25) if x % 8 != 1 and x),
]
SQUARES = [
    [(y + a) % 5 * 5 + (x + b) % 5 for a in (0, 1) for b in (0, 1)] for y, x in np.ndindex(5, 5)
]


def in_each_row(groups):
    return [row[list(group)] for row in PLACES for group in groups]


# Each penalty's option, and the entries of the codes whose norms it sums.
PENALTIES = {
    "l1": ({}, PLACES.reshape(-1, 1)),
    "weights": ({"weights": WEIGHTS}, PLACES.reshape(-1, 1)),
    "groups": ({"groups": 5}, PLACES.reshape(-1, 5)),
    "labels": ({"groups": LABELS}, in_each_row([np.flatnonzero(x == LABELS) for x in range(6)])),
    "tree": ({"tree": (3, 7)}, in_each_row(SUBTREES)),
    "grid": ({"grid": 2}, in_each_row(SQUARES)),
    "joint": ({"joint": 4}, [PLACES[at : at + 4, atom] for at in (0, 4, 8) for atom in range(25)]),
}


class Objective:
    """Written from the definitions, and minimised by reweighted least squares."""

    def __init__(self, name, lam, ridge=0, mask=None):
        options, groups = PENALTIES[name]
        self.members = np.array([np.isin(PLACES.ravel(), group) for group in groups], float)
        self.lams = lam * np.ravel(options.get("weights", 1))
        self.known, self.ridge = np.ones(ROWS.shape) if mask is None else ~mask, ridge

    def norms(self, codes):
        return np.sqrt(self.members @ codes.ravel() ** 2)

    def __call__(self, codes):
        squares = np.sum((self.known * (ROWS - codes @ ATOMS)) ** 2) + self.ridge * np.sum(codes**2)
        return squares / 2 + np.sum(self.lams * self.norms(codes))

    def minimum(self):
        codes, grams = np.ones(PLACES.shape), ATOMS * self.known[:, None] @ ATOMS.T
        for _ in range(400):
            stiffness = self.ridge + self.lams / (self.norms(codes) + 1e-9) @ self.members
            systems = grams + stiffness.reshape(11, 25, 1) * np.eye(25)
            codes = np.linalg.solve(systems, (ROWS * self.known @ ATOMS.T)[..., None])[..., 0]
        return codes


@pytest.mark.parametrize("more", [{}, {"ridge": 0.5}, {"mask": MISSING}], ids=["", "ridge", "mask"])
@pytest.mark.parametrize("name", PENALTIES)
def test_every_solver_that_takes_a_penalty_minimises_it(name, more):
    objective, options = Objective(name, 0.2, **more), PENALTIES[name][0] | more | {"lam": 0.2}
    least = objective(best := objective.minimum())
    assert objective(coded(ROWS, ATOMS, **options)) == pytest.approx(least, rel=1e-3)
    solvers = ["fista", "ista"]
    if "mask" not in more:
        solvers += ["admm", "cd"] if name in ("l1", "weights") else ["admm"]
    for solver in solvers:
        codes = coded(ROWS, ATOMS, solver=solver, tol=1e-5, **options)
        assert objective(codes) == pytest.approx(least, rel=3e-5), solver
        assert np.mean(codes[np.abs(best) < 1e-7] == 0) > 0.9, solver


@pytest.mark.parametrize("name", PENALTIES)
def test_positive_codes_are_optimal_among_their_kind(name):
    objective, options = Objective(name, 0.2), PENALTIES[name][0]
    codes = coded(ROWS, ATOMS, lam=0.2, positive=True, tol=1e-5, **options)
    nudged = (
        np.maximum(codes + step * x, 0)
        for x in np.eye(275).reshape(-1, 11, 25)
        for step in (-0.02, 0.02)
    )
    assert codes.min() == 0 < codes.max() and min(map(objective, nudged)) > objective(codes) - 2e-5


@pytest.mark.parametrize("name", ["l1", "groups", "tree", "grid", "joint"])
def test_the_learning_curve_is_the_objective(name):
    atoms, options = ATOMS / np.linalg.norm(ATOMS, axis=1)[:, None], PENALTIES[name][0]
    learned = sparsecli.learn(
        ROWS, method="bcd", init=atoms, iterations=1, lam=0.2, ridge=0.3, **options
    )
    codes = coded(ROWS, atoms, lam=0.2, ridge=0.3, **options)
    squares = np.sum((ROWS - codes @ atoms) ** 2) + 0.3 * np.sum(codes**2)
    expected = squares / 2 + 0.2 * Objective(name, 0.2).norms(codes).sum()
    assert learned.objective[0] * 11 == pytest.approx(expected, rel=1e-4)


def test_rows_of_weights_and_runs_keep_their_places_across_chunks(patches, atoms):
    rows, weights = np.tile(patches, (2, 1)), np.random.default_rng(0).uniform(1, 3, (6000, 128))
    whole = coded(rows, atoms, lam=0.2, weights=weights, jobs=2)
    assert_allclose(whole[-9:], coded(rows[-9:], atoms, lam=0.2, weights=weights[-9:]), atol=1e-5)
    runs = (coded(rows, atoms, nonzeros=3, joint=5) != 0).reshape(-1, 5, 128)
    assert runs.any(axis=1).sum(axis=1).max() == 3


@pytest.mark.parametrize("rule", [{"nonzeros": 3}, {"lam": 0.5, "tol": 1e-6}], ids=str)
def test_a_run_may_be_longer_than_the_data(rule):
    assert_allclose(*(coded(ROWS, ATOMS, joint=run, **rule) for run in (11, 10**12)), atol=1e-3)


def test_a_joint_error_bound_is_on_the_mean_square_of_a_run():
    squares = np.sum((ROWS - coded(ROWS, ATOMS, max_error=0.7, joint=4) @ ATOMS) ** 2, axis=1)
    assert all(0.1 < squares[at : at + 4].mean() <= 0.49 for at in (0, 4, 8))


@pytest.mark.parametrize(
    "rule",
    [{"nonzeros": 3}, {"lam": 0.02}, {"lam": 0.02, "ridge": 0.3}, {"max_error": 0.3}],
    ids=str,
)
def test_a_mask_is_the_same_as_leaving_entries_out(rule):
    # From none to most, since sums run over whichever entries are fewer.
    shares = np.array([0, 0.1, 0.2, 0.3, 0.4, 1, 0.5, 0.55, 0.6, 0.65, 0.7])[:, None]
    missing = np.random.default_rng(0).random(ROWS.shape).argsort(axis=1) < shares * ROWS.shape[1]
    codes = coded(np.where(missing, np.nan, ROWS), ATOMS, mask=missing, **rule)
    assert not codes[5].any()
    for row, seen, code in zip(ROWS, ~missing, codes, strict=True):
        if seen.any():
            assert_allclose(code, coded(row[None, seen], ATOMS[:, seen], **rule)[0], atol=1e-4)
    assert_array_equal(coded(np.ma.array(ROWS, mask=missing), ATOMS, **rule), codes)


def test_preprocessing_counts_only_what_is_known(gray, dictionary):
    raw = sparsecli.extract(gray, count=50)
    missing = np.random.default_rng(0).random(raw.patches.shape) < 0.4
    codes, seen = (
        sparsecli.encode(raw, dictionary, mask=missing),
        np.ma.array(raw.patches, mask=missing),
    )
    assert_allclose(codes.means[:, 0], seen.mean(axis=1), rtol=1e-5)
    norms = np.sqrt((seen.anom(axis=1) ** 2).sum(axis=1))
    assert_allclose(codes.norms, np.maximum(norms, 0.2 * norms.mean()), rtol=1e-4)


def test_an_automatic_lambda_allows_for_the_weights():
    assert_allclose(
        *(coded(ROWS, ATOMS, lam="auto", weights=x * WEIGHTS[0]) for x in (1, 50)), atol=1e-5
    )


def test_an_automatic_lambda_allows_for_the_length_of_a_run():
    alone = coded(ROWS, ATOMS, lam="auto")
    together = coded(ROWS.repeat(4, axis=0), ATOMS, lam="auto", joint=4, tol=1e-6)
    assert_allclose(together[::4], alone, atol=5e-3)


def test_a_masked_array_is_never_unmasked_silently(gray):
    image = np.ma.masked_greater(gray, 200)[..., None]
    assert sparsecli.extract(image).patches.max() <= 200 / 255 + 1e-6
    assert_array_equal(sparsecli.preprocess(image).mask, image.mask)
    for call in (sparsecli.preprocess, lambda rows: sparsecli.learn(rows, method="pca")):
        with pytest.raises(SparsecliError, match="mask"):
            call(image[..., 0])


def test_learning_sees_through_a_mask():
    atoms, rng = unit_rows(24, 24), np.random.default_rng(1)
    rows = np.einsum(
        "sk,skf->sf", rng.normal(size=(3000, 2)), atoms[rng.integers(24, size=(3000, 2))]
    )
    missing = rng.random(rows.shape) < 0.4
    learned = sparsecli.learn(np.where(missing, np.nan, rows), mask=missing, n_atoms=24, nonzeros=2)
    assert np.median(np.abs(atoms @ learned.atoms.T).max(axis=1)) > 0.999


def test_an_image_with_holes_is_learned_from_and_filled(cli, gray):
    np.save("holes.npy", holes := np.random.default_rng(0).random(gray.shape) < 0.3)
    rebuilt = []
    for value in (0, 255):
        write("holed.png", np.where(holes, np.uint8(value), gray))
        cli("learn holed.png --mask holes.npy --atoms 64 --iterations 15 --lambda 0.05 -o own.npz")
        rebuilt.append(cli("encode holed.png -d own.npz --mask holes.npy | decode -d own.npz"))
    assert rebuilt[0] == rebuilt[1] and psnr(read(BytesIO(rebuilt[0]))[holes], gray[holes]) > 24


@pytest.mark.parametrize("method", ["online", "ksvd"])
def test_learning_with_groups_finds_planted_planes(method):
    rng, planes = np.random.default_rng(0), unit_rows(12, 20).reshape(6, 2, 20)
    rows = np.einsum("sk,skf->sf", rng.normal(size=(600, 2)), planes[rng.integers(6, size=600)])
    learned = sparsecli.learn(rows, method=method, n_atoms=16, groups=2, lam=0.3, iterations=40)
    spans = np.linalg.qr(learned.atoms.reshape(8, 2, 20).swapaxes(1, 2))[0]
    inside = np.linalg.norm(planes[:, None] @ spans, axis=3).min(axis=2).max(axis=1)
    assert np.mean(inside > 0.98) > 0.6


def test_batches_keep_runs_whole():
    rows = np.repeat(np.eye(8)[np.random.default_rng(0).integers(8, size=200)], 3, axis=0)
    learned = sparsecli.learn(
        rows, init=np.eye(8), nonzeros=1, joint=3, batch_size=50, iterations=3, hold_out=0.2
    )
    assert learned.objective.max() < 1e-9 and learned.held_out.max() < 1e-9


def test_a_dictionary_remembers_its_penalty_and_is_drawn_by_it(cli, patches):
    np.save("rows.npy", patches[:300])
    cli("learn rows.npy --tree 3,2 --lambda 0.05 --ridge 0.1 --iterations 5 -o tree.npz")
    tree = sparsecli.load("tree.npz")
    for change in ({}, {"lam": 0.02}):
        expected = coded(patches[:9], tree.atoms, **{"lam": 0.05} | change, tree="3,2", ridge=0.1)
        assert_array_equal(coded(patches[:9], tree, **change), expected)
    assert_array_equal(*(coded(patches[:9], each, nonzeros=2) for each in (tree, tree.atoms)))
    tiles = read(BytesIO(cli("show tree.npz --zoom 1")))[1:, 1:].reshape(3, 9, 6, 9)[:, :8, :, :8]
    table = [[-1, -1, 1, -1, 2, 3], [0, -1, 4, -1, 5, 6], [-1, -1, 7, -1, 8, 9]]
    for tile, atom in zip(tiles.swapaxes(1, 2).reshape(-1, 64), np.ravel(table), strict=True):
        assert np.corrcoef(tile, tree.atoms[atom])[0, 1] > 0.999 if atom >= 0 else not np.ptp(tile)


def test_files_of_labels_and_weights_say_how_many_atoms_there_are(cli):
    np.save("labels.npy", [7, 3, 7, 3, 3])
    np.save("weights.npy", [1, 2, 0.5])
    cli("learn gray.png --groups labels.npy --iterations 2 -o groups.npz")
    assert read(BytesIO(cli("show groups.npz --zoom 1"))).shape == (19, 28)
    cli("learn gray.png --weights weights.npy --iterations 2 | encode gray.png -d - -o codes.npz")
    assert sparsecli.load("codes.npz").options["coding"]["weights"] == [1, 2, 0.5]


@pytest.mark.parametrize(
    ("options", "words", "status"),
    [
        ("--groups 4 --joint 2", "--groups --joint combined", 2),
        ("--solver omp --groups 4", "omp --groups admm --lambda", 2),
        ("--solver cd --mask five.npy", "cd --mask omp", 2),
        ("--solver admm --groups 4 --mask five.npy", "admm --mask fista", 2),
        ("--nonzeros 3 --joint 2 --positive", "--joint --positive admm", 2),
        ("--nonzeros 3 --ridge 1", "--ridge lars", 2),
        ("--tree 2,x", "--tree 10,2,2", 2),
        ("--groups 0", "--groups", 2),
        ("--groups 5", "128 5", 1),
        ("--groups five.npy", "128 5", 1),
        ("--weights five.npy", "128 5", 1),
        ("--weights rows.npy", "1,085 3", 1),
        ("--weights gray.png", "gray.png .npy", 1),
        ("--mask five.npy", "(5,) 144", 1),
        ("--tree 3,2", "128 10", 1),
        ("--grid 3", "128 square", 1),
    ],
)
def test_what_does_not_fit_is_explained(cli, options, words, status):
    np.save("five.npy", np.ones(5))
    np.save("rows.npy", np.ones((3, 128)))
    cli.fails(f"encode gray.png -d atoms.npz {options} -o out.npz", *words.split(), status=status)


@given(st.integers(-8, 8), st.sampled_from([{}, {"groups": 4}, {"joint": 2}]))
def test_the_default_lambda_gives_codes_at_any_scale(power, options):
    rows, atoms = unit_rows(80, 600) * np.float32(10.0**power), unit_rows(32, 600, seed=1)
    assert coded(rows, atoms, solver="fista", **options).any(axis=1).mean() > 0.5
    learned = sparsecli.learn(rows[:, :20], n_atoms=16, iterations=3, **options)
    for gain in (1, 1e-3):
        assert coded(rows[:, :20] * gain, learned).any(axis=1).mean() > 0.5
