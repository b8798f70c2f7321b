"""A mask selects what its maker meant, in `inpaint`, `learn` and `encode` alike."""

import shutil
from io import BytesIO

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import sparsecli
from helpers import CASES, as_file, psnr, read, write
from sparsecli.imaging.masks import selection

LEARN = "learn --atoms 16 --iterations 3"


@pytest.fixture(autouse=True)
def cases(cli):
    for folder in ("defaults", "results"):
        shutil.copytree(CASES / folder, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("command", ["inpaint", LEARN, "encode -d atoms.npz"])
def test_every_kind_of_mask_selects_what_was_meant(cli, command):
    meant = {
        "boolean-mask.tif": tifffile.imread("boolean-mask.tif"),
        "label-mask.png": read("label-mask.png") > 0,
        "layer-mask.png": read("layer-mask.png")[..., 3] > 0,
    }
    for name, holes in meant.items():
        np.save("plain.npy", holes)
        line = f"{command} {name.split('-')[0]}-damaged.png --mask"
        assert cli(f"{line} {name}") == cli(f"{line} plain.npy")


@pytest.mark.parametrize(
    ("share", "shown", "settings"),
    [
        (0.8, False, {}),
        (0.8, False, {"metadata": None}),
        (0.1, False, {"metadata": None, "software": "scanner"}),
        (0.1, True, {"metadata": None, "software": "editor"}),
    ],
)
def test_a_min_is_white_mask_selects_its_marks(cli, gray, share, shown, settings):
    holes = np.random.default_rng(0).random(gray.shape) < share
    tifffile.imwrite("mask.tif", holes ^ shown, photometric="miniswhite", **settings)
    found = read(BytesIO(cli("inpaint gray.png --mask mask.tif")))
    assert_array_equal(found, sparsecli.inpaint(gray, holes))


@given(st.integers(0, 99), st.sampled_from([1, 4, 9]), st.sampled_from(["u1", "u2", "i4", "f4"]))
def test_every_label_is_selected(seed, side, dtype):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 200, (12, 12)) * (rng.random((12, 12)) < 0.7)
    labels = np.kron(labels, np.ones((side, side)) if side > 1 else [[1, 0], [0, 0]]).astype(dtype)
    assert_array_equal(selection(labels[..., None]), labels > 0)


@given(st.integers(0, 99), st.floats(0.6, 4), st.integers(30, 95))
def test_a_soft_rim_and_jpegs_ripples_are_no_labels(seed, width, quality):
    marks = gaussian_filter(np.random.default_rng(seed).normal(size=(64, 64)), 4) > 0.06
    soft = np.uint8(255 * gaussian_filter(marks * 1.0, width))
    for mask in (soft, read(BytesIO(as_file(marks * np.uint8(255), "JPEG", quality=quality)))):
        assert_array_equal(selection(mask[..., None]), mask > mask.max() // 2)


def test_a_layer_may_have_any_colours_and_a_clear_margin_is_no_layer():
    layer = np.zeros((20, 20, 4), np.uint8)
    layer[2:5], layer[8:10], layer[15] = (0, 0, 0, 255), (255, 0, 0, 255), (0, 0, 90, 60)
    assert_array_equal(selection(layer), layer[..., 3] > 0)
    layer[:18, :, 3] = 255
    layer[15, :, :3] = 0
    assert_array_equal(selection(layer), layer[..., 0] > 0)


def test_the_rim_of_an_eraser_is_repaired(cli):
    old, new = read("erased.png"), read(BytesIO(cli("inpaint erased.png --mask-alpha -q")))
    assert (new[..., 3] == 255).all()
    assert_array_equal(new[old[..., 3] == 255], old[old[..., 3] == 255])


def test_a_palettes_colours_are_exact(cli):
    old = np.asarray(Image.open("marked.gif").convert("RGB"))
    new = read(BytesIO(cli("inpaint marked.gif --mask-color '#ff0000'")))
    assert_array_equal((new != old).any(axis=2), (old == [255, 0, 0]).all(axis=2))


def test_what_is_masked_or_nan_teaches_nothing(cli):
    image, disc = read("blotted.png"), read("disc.png") > 0
    write("in/other.png", np.where(disc, np.uint8(7), image))
    write("masks/other.png", disc)
    assert cli(f"{LEARN} blotted.png --mask disc.png") == cli(f"{LEARN} in --mask masks")
    gap = tifffile.imread("gap.tif")
    tifffile.imwrite("filled.tif", np.nan_to_num(gap, nan=5))
    write("gap.png", np.isnan(gap))
    assert cli(f"{LEARN} gap.tif") == cli(f"{LEARN} filled.tif --mask gap.png")


def test_scattered_gaps_leave_enough_to_learn_from(gray):
    holed = np.ma.masked_where(np.random.default_rng(0).random(gray.shape) < 0.4, gray)[..., None]
    atoms = sparsecli.learn(holed, n_atoms=64, iterations=20)
    assert psnr(sparsecli.decode(sparsecli.encode(holed, atoms), atoms), gray) > 26


def test_a_mask_of_everything_is_refused(cli, patches):
    write("all.png", np.ones(read("gray.png").shape, bool))
    np.save("rows.npy", patches)
    np.save("all.npy", np.ones(64, bool))
    for line in ("gray.png --mask all.png", "rows.npy --mask all.npy"):
        cli.fails(f"learn {line} -o out.npz", "nothing to learn from")
    cli.fails("learn rows.npy --mask all.png -o out.npz", ".npy")
