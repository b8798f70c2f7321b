from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsecli
from helpers import coded, unit_rows, write
from sparsecli import SparsecliError
from sparsecli.learners import alternation, bcd, ica, ksvd, mod, nmf, online, pca, sgd
from sparsecli.solvers.lars import Lars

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


def unit(atoms):
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"method": "sgd", "lam": 0.1, "learning_rate": 0.5}, partial(sgd.reference, rate=0.5)),
        ({"method": "ksvd", "nonzeros": 4}, ksvd.reference),
        ({"method": "mod", "nonzeros": 4}, lambda rows, codes, _: mod.reference(rows, codes)),
        ({"method": "bcd", "lam": 0.1}, lambda x, a, atoms: bcd.reference(atoms, a.T @ a, a.T @ x)),
    ],
    ids=["sgd", "ksvd", "mod", "bcd"],
)
def test_a_round_is_the_reference(planted, options, reference):
    rows, start = planted[1][:200], np.float64(unit_rows(30, 20, seed=5))
    coding = {"solver": "lars", "lam": 0.1} if "lam" in options else {"nonzeros": 4}
    expected = reference(rows, coded(rows, start, **coding), start)
    learned = sparsecli.learn(rows, **options | coding, init=start, iterations=1)
    assert_allclose(learned.atoms, unit(expected), atol=1e-4)


def test_online_remembers_earlier_batches_as_its_reference_does(planted):
    batches, start = planted[1][:2000].reshape(40, 50, 20), np.float64(unit_rows(30, 20, seed=5))
    training = alternation.Training(
        online.Online().start(), start, Lars(lam=0.2), -np.inf, np.inf, None, renew_weak=True
    )
    for batch in batches:
        training.step(batch, renew_atoms=False)
    expected = online.reference(batches, start, partial(coded, lam=0.2, dtype="float64"))
    assert_allclose(training.atoms, expected, atol=1e-6)


def test_nmf_is_its_reference_and_finds_the_parts():
    rng = np.random.default_rng(0)
    parts = unit(rng.random((6, 30)) ** 4)
    rows = rng.random((500, 6)) * (rng.random((500, 6)) < 0.5) @ parts
    start = unit(rng.random((6, 30)))
    once = sparsecli.learn(rows, method="nmf", init=start, iterations=1, batch_size=500)
    assert_allclose(once.atoms, unit(nmf.reference(rows, start)), atol=1e-4)
    learned = sparsecli.learn(rows, method="nmf", n_atoms=6)
    codes = coded(rows, learned)
    assert recovered(parts, learned.atoms) == 1 and learned.atoms.min() == codes.min() == 0
    assert_allclose(codes @ learned.atoms, rows, atol=0.01)


def test_nmf_does_not_centre_images_and_refuses_negative_data(cli):
    cli("learn gray.png --method nmf --atoms 9 --iterations 9 -o parts.npz")
    assert sparsecli.load("parts.npz").preprocessing.steps == ("normalize",)
    centred = cli("extract gray.png --count 99 | preprocess")
    cli.fails("learn --method nmf -o out.npz", "negative", "centre", stdin=centred)


def test_what_is_held_out_is_not_learned_from(cli):
    rows = unit_rows(40, 60)
    learned = sparsecli.learn(rows, n_atoms=40, nonzeros=1, hold_out=0.25, iterations=20)
    left = np.sum((rows - coded(rows, learned) @ learned.atoms) ** 2, axis=1) / 2
    assert np.sum(left > 0.1) == 10 and learned.objective[-1] < 1e-6
    assert learned.held_out[-1] == pytest.approx(left.sum() / 10, rel=1e-4)
    cli("learn gray.png --atoms 32 --iterations 12 --hold-out 0.1 -o out.npz")
    curve = sparsecli.load("out.npz").held_out
    assert curve[-1] < curve[0] and f"{curve[-1]:.4g} in 10 checks" in cli("info out.npz").decode()


@pytest.mark.parametrize("method", [*ALTERNATING, "pca"])
def test_any_scale_gives_the_same_atoms_or_an_error(method, planted):
    options = {"lam": "auto", "iterations": 3} if method != "pca" else {}
    learn = partial(sparsecli.learn, method=method, n_atoms=12, **options)
    rows = planted[1][:200]
    for scale in (2.0**-36, 2.0**36):
        assert_allclose(learn(rows * scale).atoms, learn(rows).atoms, atol=1e-3)
        with pytest.raises(SparsecliError, match=r"too (large|small) for float32.*float64"):
            learn(rows * scale**2)


def test_a_diverging_rate_names_a_safe_one(patches):
    with pytest.raises(SparsecliError, match=r"diverges; \S+ is safe") as caught:
        sparsecli.learn(patches, n_atoms=32, learning_rate=1e6)
    safe = float(str(caught.value).split()[-3])
    objective = sparsecli.learn(patches, n_atoms=32, learning_rate=safe, iterations=30).objective
    assert objective[-5:].mean() < objective[0]


def test_pca_gives_the_eigenvectors_in_order(patches):
    atoms = sparsecli.learn(patches, method="pca").atoms
    axes = pca.reference(np.float64(patches), 10)
    assert len(atoms) == 63
    assert_allclose(np.abs(np.sum(atoms[:10] * axes[:10], axis=1)), 1, atol=1e-4)
    with pytest.raises(SparsecliError, match="rank 63"):
        sparsecli.learn(patches, method="pca", n_atoms=64)


def test_atoms_of_whitened_patches_are_drawn_as_pixels(gray):
    white = sparsecli.preprocess(sparsecli.extract(gray, count=500), center=True, whiten=True)
    learned = sparsecli.learn(white, n_atoms=4, nonzeros=1, iterations=2)
    in_pixels = learned.atoms @ learned.preprocessing.unwhitening
    assert_allclose(sparsecli.show(learned), sparsecli.show(in_pixels), atol=1)


def test_ica_unmixes_independent_sources_whatever_their_mean():
    mixing, sources = unit_rows(8, 8), np.random.default_rng(0).laplace(5, size=(20000, 8))
    atoms = sparsecli.learn(sources @ mixing, method="ica").atoms
    assert recovered(mixing, atoms) == 1
    assert recovered(unit(ica.reference(sources @ mixing, np.eye(8), 20)), atoms, 0.9999) == 1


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
    [
        "--method pca --lambda 0.1",
        "--method ksvd --batch-size 9",
        "--method online --scale 2",
        "--method mod --learning-rate 1",
        "--method coupled --patch-size 5",
        "--atoms 0",
        "--hold-out 1",
        "--method pca --hold-out 0.1",
        "--method ica --groups 2",
    ],
)
def test_ignored_or_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"learn gray.png {options} -o out.npz", options.split()[-2], status=2)
