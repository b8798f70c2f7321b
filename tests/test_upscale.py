import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sparsecli
from helpers import SAMPLES, noisy, psnr, read, unit_rows, write
from sparsecli.api.files import shipped
from sparsecli.learners import coupled as learner
from sparsecli.restoration.upscaling.coupled import Upscaler, reference


def bicubic(image, like):
    return np.asarray(Image.fromarray(image).resize(like.shape[1::-1], Image.Resampling.BICUBIC))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_it_is_sharper_than_bicubic(scale, photo):
    small = sparsecli.degrade(photo, downscale=scale)
    assert psnr(sparsecli.upscale(small, scale), photo) > psnr(bicubic(small, photo), photo) + 0.6


@pytest.mark.parametrize(
    ("scale", "scores"), [(2, (28.25, 35.08)), (3, (25.75, 30.37)), (4, (24.18, 27.65))]
)
def test_the_shipped_models_score_what_they_did(scale, scores, coins, tissue):
    found = [
        psnr(sparsecli.upscale(sparsecli.degrade(image, downscale=scale), scale), image)
        for image in (coins, tissue)
    ]
    assert found == pytest.approx(scores, abs=0.05)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_kernels_follow_the_formula(scale, coins):
    grey, model = noisy(coins[None, 10:34, 15:42], 1), shipped(f"upscale-{scale}")
    errors = np.abs(Upscaler(model, scale)(grey) - reference(grey, model, scale))
    # The kernel may take an atom whose score is within 0.2% of the best.
    assert np.median(errors) < 1e-3 and errors.mean() < 0.15


def test_the_streamed_regressions_follow_the_formula():
    patches, details, atoms = unit_rows(600, 49), unit_rows(600, 36, 1), unit_rows(4, 25, 2)
    moments = sum(learner._moments(patches[x::2], details[x::2], atoms) for x in range(2))
    expected = learner.reference(patches, details, atoms)
    assert_allclose(learner._regressions(moments), expected, atol=1e-4)


def test_training_pairs_are_levelled_alike(coins):
    """Else a regression would learn too much detail for strong edges, or too little."""
    faint, strong = (
        learner._pairs(coins[None] * np.float32(gain), 2, 200, np.random.default_rng(0))
        for gain in (1, 4)
    )
    gains = [np.linalg.norm(x) / np.linalg.norm(y) for x, y in zip(strong, faint, strict=True)]
    assert gains[0] == pytest.approx(gains[1], rel=0.01) and gains[0] < 3


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 5), st.integers(2, 4))
def test_any_size_works_and_keeps_its_brightness(height, width, channels, scale):
    image = noisy(np.full((height, width, channels), 3000), 50).astype(np.uint16)
    large = sparsecli.upscale(image, scale)
    assert large.shape == (height * scale, width * scale, channels) and large.dtype == image.dtype
    assert_allclose(large.mean(axis=(0, 1)), image.mean(axis=(0, 1)), atol=15)


def test_units_and_tiles_change_nothing():
    image = read(SAMPLES / "photos/cameraman.png")[100:160] * 1.0
    image = np.hstack([image, image])
    whole = sparsecli.upscale(image)
    assert psnr((sparsecli.upscale(image / 64 - 9) + 9) * 64 + 1e-9, whole) > 60
    middle = image.shape[1] // 2
    seam = whole[:, 2 * middle - 90 : 2 * middle + 90]
    assert psnr(sparsecli.upscale(image[:, middle - 60 : middle + 60])[:, 30:-30] + 1e-9, seam) > 60


@pytest.mark.parametrize("turn", [np.rot90, np.transpose, np.flip, np.fliplr])
def test_a_turned_image_gives_a_turned_result(turn, gray):
    image = noisy(gray, 1)
    assert psnr(sparsecli.upscale(turn(image)) + 1e-9, turn(sparsecli.upscale(image))) > 55


def test_alpha_depth_and_physical_size_are_kept(cli, photo, gray):
    write("clear.png", np.dstack([photo, np.full(photo.shape[:2], 99, "u1")]), dpi=(100, 100))
    cli("upscale clear.png --scale 3 -o large.png")
    assert_array_equal(read("large.png")[..., 3], np.full((288, 360), 99))
    assert Image.open("large.png").info["dpi"] == pytest.approx((300, 300), abs=0.1)
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    tifffile.imwrite("cells.ome.tif", np.stack([gray] * 2).astype("u2"), metadata=sizes)
    cli("upscale cells.ome.tif -o large.ome.tif")
    with tifffile.TiffFile("large.ome.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZYX", (2, 256, 288))
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        assert 'PhysicalSizeZ="2.0"' in file.ome_metadata


def test_a_model_of_ones_own(cli, gray):
    cli(f"learn {SAMPLES / 'photos'} --scale 3 --atoms 16 --iterations 2 -o own.npz")
    cli("degrade gray.png --downscale 3 -o small.png")
    cli("upscale small.png -d own.npz -o large.png")
    truth = gray[:126]
    assert psnr(read("large.png"), truth) > psnr(bicubic(read("small.png"), truth), truth) + 0.7
    cli.fails("upscale small.png -d own.npz --scale 2 -o x.png", "own.npz", "--scale 3")
    cli.fails("upscale small.png -d atoms.npz -o x.png", "atoms.npz", "coupled")
    cli.fails("denoise small.png -d own.npz -o x.png", "own.npz", "upscale")
    cli.fails("upscale small.png --scale 5 -o x.png", "--scale", status=2)
