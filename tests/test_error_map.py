"""Where a dictionary fits an image badly."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import sparsecli
from helpers import read, write


def cloth(angle=0.5, seed=0):
    y, x = np.mgrid[:96, :112]
    threads = 50 * np.sin(x * np.cos(angle) + y * np.sin(angle))
    return (128 + threads + np.random.default_rng(seed).normal(0, 3, x.shape)).astype(np.uint8)


@pytest.mark.parametrize("method", ["online", "ksvd", "convolutional"])
def test_the_map_finds_what_the_dictionary_never_saw(cli, method):
    """The flaw has the cloth's own brightness and contrast, so only the atoms can tell it."""
    flaw = np.zeros((96, 112), bool)
    flaw[30:50, 60:85] = True
    write("good.png", cloth())
    write("part.png", np.where(flaw, cloth(angle=2), cloth(seed=1)))
    cli(f"learn good.png --method {method} --atoms 8 --iterations 20 -o good.npz")
    cli("encode part.png -d good.npz --error-map map.tif")
    errors = tifffile.imread("map.tif")
    assert errors.dtype == np.float32 and roc_auc_score(flaw.ravel(), errors.ravel()) > 0.99


@pytest.mark.parametrize("convolutional", [False, True])
def test_the_map_is_the_error_in_the_images_own_units(convolutional):
    image = 30000 + 500 * (-1) ** np.add.outer(np.arange(60), np.arange(70))
    blank = np.zeros((1, 8, 8))
    options = {"lam": 1, "convolutional": convolutional, "error_map": True}
    assert_allclose(sparsecli.encode(image.astype("u2"), blank, **options)[1], 500, rtol=0.01)


def test_the_map_of_filters_includes_their_penalty():
    image = np.full((30, 30), 5.0)
    options = {"lam": 1, "convolutional": True, "error_map": True}
    errors = sparsecli.encode(image, np.full((1, 1, 1), 2.0), weights=[2], **options)[1]
    assert_allclose(errors, np.sqrt(1**2 + 2 * 2 * 2), rtol=1e-3)


@pytest.mark.parametrize("convolutional", [False, True])
def test_missing_pixels_are_no_errors(dictionary, convolutional):
    image = cloth().astype("f")
    options = {"convolutional": convolutional, "error_map": True}
    whole = sparsecli.encode(image, dictionary, **options)[1]
    image[20:70, 20:70] = np.nan
    errors = sparsecli.encode(image, dictionary, **options)[1]
    assert errors.max() < 1.5 * whole.max() and errors[45, 45] == 0


def test_a_folder_gets_a_map_for_each_image_and_the_same_codes(cli, photo, gray):
    write("parts/a.png", photo)
    write("parts/b.jpg", gray)
    cli("encode parts -d atoms.npz --out-dir codes --error-map maps")
    assert tifffile.imread("maps/a.tif").shape == photo.shape[:2]
    assert Path("codes/b.npz").read_bytes() == cli("encode parts/b.jpg -d atoms.npz")
    cli("encode parts/b.jpg -d atoms.npz --error-map map.png")
    errors = tifffile.imread("maps/b.tif")
    assert_array_equal(read("map.png"), np.rint(errors / errors.max() * 255))


def test_patches_have_no_map_and_it_replaces_no_input(cli):
    cli("extract gray.png --count 9 -o patches.npz")
    cli.fails("encode patches.npz -d atoms.npz --error-map map.tif", "is of an image")
    cli.fails("encode gray.png -d atoms.npz --error-map gray.png", "--in-place", status=2)
