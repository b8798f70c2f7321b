import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sparsecli
from helpers import SAMPLES, noisy, psnr, read, write


def bicubic(image, like):
    return np.asarray(Image.fromarray(image).resize(like.shape[1::-1], Image.Resampling.BICUBIC))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_it_is_sharper_than_bicubic(scale, photo):
    small = sparsecli.degrade(photo, downscale=scale)
    assert psnr(sparsecli.upscale(small, scale), photo) > psnr(bicubic(small, photo), photo) + 0.6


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
