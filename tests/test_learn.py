from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsecli
from helpers import unit_rows, write
from sparsecli import SparsecliError

ALTERNATING = ["online", "sgd", "ksvd", "mod", "bcd"]


@pytest.fixture(scope="module")
def planted():
    atoms, rng = unit_rows(50, 20), np.random.default_rng(1)
    chosen = rng.random((6000, 50)).argsort(axis=1)[:, :3]
    weights = rng.uniform(0.5, 1, chosen.shape) * rng.choice([-1, 1], chosen.shape)
    signals = np.einsum("sk,skf->sf", weights, atoms[chosen])
    return atoms, signals + 0.01 * rng.standard_normal(signals.shape)


def recovered(truth, learned, correlation=0.98):
    return np.mean(np.abs(truth @ learned.T).max(axis=1) > correlation)


@pytest.mark.parametrize("sparsity", [{"lam": 0.15}, {"nonzeros": 3}], ids=["l1", "l0"])
@pytest.mark.parametrize("method", ALTERNATING)
def test_a_planted_dictionary_is_recovered(method, sparsity, planted):
    learned = sparsecli.learn(planted[1], method=method, n_atoms=50, **sparsity)
    assert recovered(planted[0], learned.atoms) >= 0.85
    assert_allclose(np.linalg.norm(learned.atoms, axis=1), 1, atol=1e-5)
    assert learned.objective[-1] < 0.8 * learned.objective[0]


def test_sgd_learns_from_one_signal_at_a_time(planted):
    learned = sparsecli.learn(
        planted[1], method="sgd", n_atoms=50, nonzeros=3, batch_size=1, iterations=5000
    )
    assert recovered(planted[0], learned.atoms, 0.9) > 0.6


def test_an_sgd_step_is_the_formula(planted):
    rows, start = planted[1][:200].astype("f"), unit_rows(30, 20, seed=5)
    codes = sparsecli.encode(rows, start, solver="lars", lam=0.1).toarray()
    moved = start - 0.5 * codes.T @ (codes @ start - rows) / len(rows)
    learned = sparsecli.learn(
        rows, method="sgd", solver="lars", lam=0.1, init=start, iterations=1, learning_rate=0.5
    )
    assert_allclose(learned.atoms, moved / np.linalg.norm(moved, axis=1)[:, None], atol=1e-4)


def test_a_diverging_rate_names_a_safe_one(patches):
    with pytest.raises(SparsecliError, match=r"diverges; \S+ is safe") as caught:
        sparsecli.learn(patches, n_atoms=32, learning_rate=1e6)
    safe = float(str(caught.value).split()[-3])
    objective = sparsecli.learn(patches, n_atoms=32, learning_rate=safe, iterations=30).objective
    assert objective[-5:].mean() < objective[0]


def test_pca_gives_the_eigenvectors_in_order(patches):
    atoms = sparsecli.learn(patches, method="pca").atoms
    axes = np.linalg.svd(np.float64(patches), full_matrices=False)[2]
    assert len(atoms) == 63
    assert_allclose(np.abs(np.sum(atoms[:10] * axes[:10], axis=1)), 1, atol=1e-4)
    with pytest.raises(SparsecliError, match="rank 63"):
        sparsecli.learn(patches, method="pca", n_atoms=64)


def test_ica_unmixes_independent_sources():
    mixing, sources = unit_rows(8, 8), np.random.default_rng(0).laplace(size=(20000, 8))
    assert recovered(mixing, sparsecli.learn(sources @ mixing, method="ica").atoms) == 1


@pytest.mark.parametrize("method", ALTERNATING)
def test_positive_data_gives_positive_atoms(method, planted):
    rows = np.abs(planted[1][:1000])
    learned = sparsecli.learn(rows, method=method, n_atoms=30, positive=True, iterations=10)
    codes = sparsecli.encode(rows, learned).toarray()
    assert learned.atoms.min() >= 0 and codes.min() >= 0
    assert np.sum((rows - codes @ learned.atoms) ** 2) < 0.2 * np.sum(rows**2)


@pytest.mark.parametrize("method", ALTERNATING)
@pytest.mark.parametrize("rows", [np.zeros((50, 16)), unit_rows(5, 16)], ids=["blank", "few"])
def test_poor_data_leaves_no_dead_or_repeated_atom(method, rows):
    atoms = sparsecli.learn(rows, method=method, n_atoms=24, iterations=8).atoms
    assert_allclose(np.linalg.norm(atoms, axis=1), 1, atol=1e-5)
    assert len(np.unique(atoms, axis=0)) == 24


def test_a_blank_image_among_others_leaves_every_atom_in_use(cli):
    write("blank.png", np.zeros((200, 200), np.uint8))
    cli("learn blank.png gray.png --atoms 64 --iterations 40 -o out.npz")
    assert sparsecli.load("out.npz").usage.min() > 0


def test_images_pipes_files_and_threads_give_the_same_atoms(cli):
    learn = "learn --atoms 32 --iterations 12"
    piped = cli(f"extract gray.png | preprocess --center --normalize | {learn} --jobs 1")
    cli("extract gray.png -o raw.npz")
    cli("preprocess raw.npz -o ready.npz")
    cli(f"{learn} ready.npz --jobs 2 -o out.npz")
    assert piped == Path("out.npz").read_bytes() == cli(f"{learn} gray.png --jobs 3")
    assert piped != cli(f"{learn} ready.npz --seed 1")


def test_init_goes_on_from_a_dictionary(cli, dictionary):
    cli("learn gray.png --init atoms.npz --iterations 2 -o more.npz")
    more = sparsecli.load("more.npz")
    assert len(more.objective) == len(dictionary.objective) + 2
    assert np.median(np.abs(np.sum(more.atoms * dictionary.atoms, axis=1))) > 0.8


def test_patch_files_are_joined_if_they_match(cli):
    cli("extract gray.png --count 20 -o a.npz")
    cli("extract gray.png --count 20 --seed 1 -o b.npz")
    cli("learn a.npz b.npz --method pca -o out.npz")
    assert len(sparsecli.load("out.npz").atoms) > 20
    cli("extract gray.png --patch-size 5 -o c.npz")
    for other, cause in (("c.npz", "do not match"), ("gray.png", "mix patches and images")):
        result = cli.run(f"learn a.npz {other} -o no.npz")
        assert result.exit_code == 1 and cause in result.stderr and not Path("no.npz").exists()


@pytest.mark.parametrize(
    "options",
    ["--method pca --lambda 0.1", "--method ksvd --batch-size 9", "--method online --scale 2",
     "--method mod --learning-rate 1", "--method coupled --patch-size 5", "--atoms 0"],
)  # fmt: skip
def test_ignored_or_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"learn gray.png {options} -o out.npz", options.split()[-2], status=2)
