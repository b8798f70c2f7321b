from io import BytesIO

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import read


@pytest.fixture
def raw(photo):
    return sparsecli.extract(photo, 4, count=4000)


def test_the_steps_are_the_formulas(raw):
    planes = raw.patches.reshape(-1, 3, 16).astype(float)
    rows = (planes - planes.mean(axis=2, keepdims=True)).reshape(-1, 48)
    assert_allclose(sparsecli.preprocess(raw, center=True).patches, rows, atol=1e-6)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    rows /= np.maximum(norms, 0.2 * norms.mean())
    assert_allclose(sparsecli.preprocess(raw).patches, rows, atol=1e-5)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    white = rows @ (axes[:, 3:] / np.sqrt(variances[3:])) @ axes[:, 3:].T
    found = sparsecli.preprocess(raw, center=True, normalize=True, whiten=True)
    assert_allclose(found.patches, white, atol=1e-4)


def test_whitening_drops_the_directions_under_epsilon():
    rows = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 0.1, 0.01]
    white = sparsecli.preprocess(rows, whiten=True, epsilon=0.03)
    assert_allclose(white.std(axis=0), [1, 1, 0], atol=0.02)


def test_flat_patches_stay_zero():
    flat = np.full((20, 16), 0.3)
    assert not sparsecli.preprocess(flat, center=True, normalize=True, whiten=True).any()


def test_steps_one_at_a_time_equal_all_at_once(cli):
    cli("extract gray.png --count 2000 -o raw.npz")
    cli("preprocess raw.npz --center | preprocess --normalize | preprocess --whiten -o steps.npz")
    cli("preprocess raw.npz --center --normalize --whiten -o once.npz")
    assert_allclose(*(sparsecli.load(f"{x}.npz").patches for x in ("steps", "once")), atol=1e-3)


def test_like_reuses_the_fit(cli):
    cli("extract gray.png | preprocess --center --normalize --whiten -o all.npz")
    cli("extract gray.png --count 9 | preprocess --like all.npz -o few.npz")
    every, few = sparsecli.load("all.npz"), sparsecli.load("few.npz")
    rows = few.positions[:, 1] * (144 - 7) + few.positions[:, 2]
    assert_allclose(few.patches, every.patches[rows], atol=1e-4)
    cli.fails("preprocess few.npz --like photo.png -o x.npz", "photo.png")


def test_an_image_is_the_average_of_its_processed_patches(cli, gray):
    found = sparsecli.preprocess(sparsecli.extract(gray, 5, stride=2))
    sums, counts = np.zeros((2, *gray.shape))
    for row, (_, top, left) in zip(found.patches, found.positions, strict=True):
        sums[top : top + 5, left : left + 5] += row.reshape(5, 5)
        counts[top : top + 5, left : left + 5] += 1
    values = tifffile.imread(BytesIO(cli("preprocess gray.png --patch-size 5 --stride 2")))
    assert_allclose(values, sums / counts, atol=1e-5)
    cli("preprocess gray.png --patch-size 5 --stride 2 -o picture.png")
    picture = read("picture.png")
    assert picture.mean() == pytest.approx(128, abs=3)
    assert np.corrcoef(picture.ravel(), values.ravel())[0, 1] > 0.99


def test_a_bare_array_is_patches(cli, raw):
    np.save("bare.npy", raw.patches)
    cli("preprocess bare.npy --out-dir out")
    cli("preprocess bare.npy -o out/bare.npy")
    for rows in (sparsecli.load("out/bare.npz").patches, np.load("out/bare.npy")):
        assert_array_equal(rows, sparsecli.preprocess(raw.patches))


@pytest.mark.parametrize("command", ["preprocess", "learn", "encode -d atoms.npz"])
def test_nan_in_patches_is_refused(cli, command):
    np.save("holes.npy", np.where(np.eye(64), np.nan, 1))
    cli.fails(f"{command} holes.npy -o out.npz", "holes.npy", "NaN")


def test_options_without_effect_are_refused(cli):
    cli("extract gray.png --count 10 -o raw.npz")
    for option in ("--center --eta-factor 0.1", "--epsilon 0.1", "--patch-size 4"):
        cli.fails(f"preprocess raw.npz {option} -o out.npz", "no effect", status=2)
