"""Known blurs on awkward pictures and stacks, and a microscope's own."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.signal import convolve

import sparsecli
from helpers import CASES, json_lines, psnr, read, write
from sparsecli.imaging.operators import Blur
from sparsecli.imaging.optics import Optics
from sparsecli.imaging.psf import psf_from
from sparsecli.restoration.deblurring import richardson_lucy

BLUR = CASES / "blur"


def load(name):
    return (tifffile.imread if name.endswith("tif") else read)(BLUR / name) * 1.0


def deblurred(cli, name, kernel):
    depth = "--depth float" if name.endswith("tif") else ""
    cli(f"deblur {BLUR / name} --kernel {BLUR / kernel} {depth} -o out.tif")
    return tifffile.imread("out.tif") * 1.0


def gain(found, name, truth, where=...):
    return psnr(found[where], load(truth)[where]) - psnr(load(name)[where], load(truth)[where])


@pytest.mark.parametrize("name", ["light.png", "values.png"])
def test_the_picture_tells_whether_light_or_values_were_blurred(cli, name):
    assert gain(deblurred(cli, name, "shake.tif"), name, "light-truth.png") > 10.3


@pytest.mark.parametrize(
    ("name", "kernel", "least"),
    [
        ("fibres", "widefield", 14.3),
        ("overhang", "widefield-short", 14),
        ("thin", "widefield", 11.2),
        ("narrow", "widefield", 12),
        ("confocal", "bead", 9),
    ],
)
def test_stacks_gain_what_richardson_lucy_does_at_its_best(cli, name, kernel, least):
    found = deblurred(cli, f"{name}.tif", f"{kernel}.tif")
    assert gain(found, f"{name}.tif", f"{name}-truth.tif") > least and found.min() >= 0


def test_a_dropped_plane_spoils_no_other(cli):
    found, kept = deblurred(cli, "dropped.tif", "widefield.tif"), load("dropped.tif").any((1, 2))
    assert gain(found, "fibres.tif", "fibres-truth.tif", kept) > 13.8 and not found[~kept].any()


@pytest.mark.parametrize("name", ["nan.tif", "border.tif", "hot.tif"])
def test_what_the_blur_did_not_make_spoils_nothing(cli, name):
    sound, truth = load(name) == load("plain.tif"), load("plain-truth.tif")
    if name == "border.tif":
        sound = ndimage.binary_erosion(sound, iterations=8, border_value=1)
    found, plain = (deblurred(cli, x, "shake.tif") for x in (name, "plain.tif"))
    assert psnr(found[sound], truth[sound]) > psnr(plain[sound], truth[sound]) - 0.3


def test_lamps_spoil_only_their_streaks(cli):
    far = ndimage.distance_transform_edt(load("lights.png") < 250) > 4
    lit, unlit = (deblurred(cli, x, "shake.tif")[far] for x in ("lights.png", "unlit.png"))
    truth = load("lights-truth.png")[far]
    assert psnr(lit, truth) > psnr(unlit, truth) - 0.5


@pytest.mark.parametrize(
    ("name", "kernel", "least"), [("stars", "seeing", 0.8), ("spots", "widefield", 0.9)]
)
def test_points_keep_their_flux_and_get_no_rings(cli, name, kernel, least):
    found, truth = deblurred(cli, f"{name}.tif", f"{kernel}.tif"), load(f"{name}-truth.tif")
    ground = np.median(truth)
    labels, count = ndimage.label(ndimage.binary_dilation(truth > ground + 1, iterations=3))
    sums = (ndimage.sum_labels(x - ground, labels, range(1, count + 1)) for x in (found, truth))
    assert least < min(shares := np.divide(*sums)) and max(shares) < 1.12
    assert found.min() > ground - 3 * ground**0.5


def test_richardson_lucy_follows_the_formula():
    rng = np.random.default_rng(0)
    kernel, image = rng.random((3, 5)), rng.uniform(1, 9, (8, 7))
    kernel /= kernel.sum()
    matrix = np.array(
        [convolve(x, kernel, "valid").ravel() for x in np.eye(110).reshape(-1, 10, 11)]
    )
    expected = richardson_lucy.reference(image.ravel(), matrix.T, np.ones(110), 7).reshape(10, 11)
    found = sparsecli.deblur(image, kernel, method="richardson-lucy", iterations=7)
    assert_allclose(found, expected[1:-1, 2:-2], rtol=0.01)


@pytest.mark.parametrize("shape", [(300, 450), (30, 70, 90)])
def test_a_large_blur_is_the_convolution(shape):
    rng = np.random.default_rng(0)
    kernel, scene = rng.random((5, 3, 7)[: len(shape)]), rng.random((2, *shape))
    expected = convolve(scene, kernel[None], "valid")
    blur = Blur(kernel, expected.shape[1:])
    assert_allclose(blur.forward(scene), expected)
    assert_allclose(blur.adjoint(expected), convolve(expected, np.flip(kernel)[None]))


def test_the_optics_have_airys_first_ring_and_the_first_dark_point_on_the_axis():
    lens, places = Optics(0.3, 500, 1.0), np.arange(0, 14, 0.005)
    across, along = lens.intensity(np.zeros(1), places)[0], lens.intensity(places, np.zeros(1))
    assert places[np.argmax(np.diff(across) > 0)] == pytest.approx(0.61 * 0.5 / 0.3, rel=0.01)
    assert places[along.argmin()] == pytest.approx(0.5 / (1 - 0.91**0.5), rel=0.01)


def test_the_psf_follows_from_the_optics_and_the_files_voxels(cli):
    scene = np.full((16, 2, 32, 32), 2, np.float32)
    scene[8, :, 16, 16] = 1e5
    labels = {"axes": "ZCYX", "spacing": 250, "unit": "nm"}
    tifffile.imwrite("in.tif", scene, imagej=True, resolution=(1 / 80, 1 / 80), metadata=labels)
    optics = "--aperture 1.2 --wavelength 450,680"
    cli(f"degrade in.tif {optics} -o blurred.tif")
    blurred = tifffile.imread("blurred.tif")
    for at, colour in enumerate((450, 680)):
        stated = {"aperture": 1.2, "wavelength": colour, "voxel_size": (0.25, 0.08, 0.08)}
        assert_allclose(blurred[:, at], sparsecli.degrade(scene[:, at], axes="ZYX", **stated), 1e-3)
    cli(f"deblur blurred.tif {optics} -o out.tif")
    found = tifffile.imread("out.tif")[7:10, :, 15:18, 15:18].sum(axis=(0, 2, 3))
    assert_allclose(found, 1e5, rtol=0.12)


def test_optics_that_cannot_be_are_named(cli):
    line = "deblur gray.png -o x.png --aperture"
    cli.fails(f"{line} 1.4 --wavelength 520", "--voxel-size")
    cli.fails(f"{line} 1.4 --wavelength 520 --immersion 1.33", "refractive index", status=2)
    cli.fails(f"{line} 1.4 --wavelength 0.52", "nm", status=2)
    cli.fails(f"{line} 1.4", "--wavelength", status=2)
    cli.fails(f"{line} 1 --wavelength 450,520 --voxel-size 0.1,0.1", "2 blurs", "1 channel")


def test_each_channel_may_have_its_kernel(cli, gray):
    kernels = [np.pad(x := psf_from(disk=size).kernel, (9 - len(x)) // 2) for size in (2, 4)]
    blurred = np.float32([sparsecli.degrade(gray * 1.0, kernel=x) for x in kernels])
    for name, planes in (("in.tif", blurred), ("kernels.tif", np.float32(kernels))):
        tifffile.imwrite(name, planes, imagej=True, metadata={"axes": "CYX"})
    cli("deblur in.tif --kernel kernels.tif -o out.tif")
    assert min(psnr(each, gray) for each in tifffile.imread("out.tif")) > 30


def test_a_stated_transfer_is_taken(cli):
    write("in.png", read(BLUR / "light.png")[:96, :96])
    for transfer in ("srgb", "linear"):
        options = f"--kernel {BLUR / 'shake.tif'} --transfer {transfer} --report {transfer}.jsonl"
        cli(f"deblur in.png {options} -o {transfer}.png")
        assert json_lines(Path(f"{transfer}.jsonl").read_text())[0]["transfer"] == transfer
    truth = load("light-truth.png")[:96, :96]
    assert psnr(read("srgb.png"), truth) > psnr(read("linear.png"), truth) + 2
