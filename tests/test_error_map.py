"""Where a dictionary fits an image badly."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import sparsecli
from helpers import CASES, as_bytes, noisy, read, write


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


def test_the_map_of_filters_counts_the_penalty_that_one_filter_would_not_need():
    image, square = np.full((40, 40), 5.0), np.ones((1, 2, 2))
    options = {"lam": 1, "convolutional": True, "error_map": True}
    lone = sparsecli.encode(image, 2 * square[:, :1, :1], weights=[2], **options)[1]
    assert_allclose(lone, 1, rtol=1e-3)
    # Each pixel costs 4, and one filter for a window of four would cost each only 2.
    split = sparsecli.encode(image, 2 * square * [[1, 0], [0, 0]], weights=[2], **options)[1]
    assert_allclose(split, np.sqrt(1**2 + 2 * (4 - 2)), rtol=1e-3)


@pytest.mark.parametrize("method", ["online", "convolutional"])
def test_strong_edges_that_are_known_hide_no_faint_scratch(method):
    y, x = np.mgrid[:128, :128]
    lines = gaussian_filter(120.0 * ((x % 32 < 10) | ((y % 24 < 6) & (x % 64 < 40))), 0.8)
    scratch = (np.abs(y - 0.6 * x - 20) < 1) & (x > 20) & (x < 100)
    good, part = (as_bytes(noisy(60 + lines + 40 * scratch * at, 3, at)) for at in (0, 1))
    dictionary = sparsecli.learn([good], method=method, n_atoms=64, iterations=50)
    errors = sparsecli.encode(part, dictionary, error_map=True)[1]
    assert roc_auc_score(scratch.ravel(), errors.ravel()) > 0.96


@pytest.mark.parametrize("convolutional", [False, True])
def test_a_stain_shows_though_the_atoms_never_see_it(dictionary, convolutional):
    y, x = np.mgrid[:96, :112]
    stain = 25 * np.exp(-((y - 40) ** 2 + (x - 70) ** 2) / 50)
    part = as_bytes(noisy(128 - stain, 10))
    errors = sparsecli.encode(part, dictionary, convolutional=convolutional, error_map=True)[1]
    assert errors[40, 70] > 2 * np.percentile(errors, 90)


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
    cli.fails("encode gray.png -d atoms.npz --stride 9 --error-map map.tif", "--stride")
    cli.fails("encode gray.png -d atoms.npz --error-map gray.png", "--in-place", status=2)


@pytest.mark.parametrize("name", ["two-series.ome.tif", "imagej-1um.tif", "geo-nodata.tif"])
def test_the_map_has_the_geometry_of_its_image(cli, name):
    cli(f"encode {CASES / name} -d atoms.npz --nonzeros 1 --error-map map.tif")
    with tifffile.TiffFile(CASES / name) as old, tifffile.TiffFile("map.tif") as new:
        assert [x.shape for x in new.series] == [x.shape for x in old.series]
        assert new.pages[0].resolution == old.pages[0].resolution
        assert new.geotiff_metadata == old.geotiff_metadata


def test_the_map_of_a_scan_lies_on_it(cli, gray):
    nibabel = pytest.importorskip("nibabel")
    affine = np.array([[0, 2, 0, 5], [-2, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]])
    nibabel.Nifti1Image(np.dstack([gray[:30, :40]] * 5), affine).to_filename("scan.nii")
    cli("encode scan.nii -d atoms.npz --error-map map.nii")
    cli("encode scan.nii -d atoms.npz --error-map map.tif")
    assert_array_equal(nibabel.load("map.nii").affine, affine)
    assert_array_equal(nibabel.load("map.nii").get_fdata().T, tifffile.imread("map.tif"))
