from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import convolve as mirrored
from scipy.ndimage import gaussian_filter
from scipy.signal import convolve

import sparsecli
from helpers import as_bytes, json_lines, noisy, psnr, read, write
from sparsecli.imaging.operators import Blur
from sparsecli.imaging.psf import psf_from
from sparsecli.noise.blurred import variance_in
from sparsecli.restoration.deblurring import splitting

# A hook, so that a kernel that is turned or shifted does not fit.
SHAKE = np.zeros((11, 11))
SHAKE[2:9, 3], SHAKE[8, 3:10] = np.arange(1, 8), 4
SHAKE /= SHAKE.sum()
INSIDE = np.s_[5:-5, 5:-5]


def shaken(scene, sigma=2):
    """With light from beyond the frame, as in a camera."""
    return noisy(
        convolve(scene * 1.0, SHAKE.reshape(11, 11, *[1] * (scene.ndim - 2)), "valid"), sigma
    )


@pytest.fixture(scope="module")
def beads():
    points, rng = np.zeros((20, 40, 40)), np.random.default_rng(0)
    points[tuple(rng.integers(6, [14, 34, 34], (8, 3)).T)] = rng.uniform(3000, 20000, 8)
    return gaussian_filter(points, 0.6) + 5


def test_it_scores_what_it_did_up_to_the_border(coins, tissue):
    for truth, score in ((coins, 30.75), (tissue, 35.35)):
        errors = sparsecli.deblur(shaken(truth), SHAKE) - truth[INSIDE]
        assert psnr(errors, 0) == pytest.approx(score, abs=0.1)
        rim = np.concatenate([errors[:3], errors[-3:]])
        assert psnr(rim, 0) > psnr(errors, 0) - 3.5


def test_the_solver_follows_the_formula(coins, monkeypatch):
    monkeypatch.setattr(splitting, "_STEPS", 60)
    monkeypatch.setattr(splitting, "_FIRST_STEPS", 60)
    rng, kernel = np.random.default_rng(0), SHAKE.astype("f")
    image = shaken(coins[:26, :28])[None] - 100
    known, variances = rng.random(image.shape) < 0.9, rng.uniform(0.5, 50, image.shape).astype("f")
    matrix = np.array([convolve(x, SHAKE, "valid") for x in np.eye(26 * 28).reshape(-1, 26, 28)])
    blur = Blur(kernel, image.shape[1:])
    rest = blur.extend(image), [30.0, 9.0, 2.0], lambda x, *_: gaussian_filter(x, 0.5), 0.3
    observed = splitting.Observed(image, variances, known, ~known)
    found = splitting.half_quadratic_splitting(observed, blur, *rest)
    expected = splitting.reference(image[known], variances[known], matrix[:, known[0]].T, *rest)
    assert_allclose(found, expected, atol=0.1)


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 9))
def test_blurring_is_convolution_about_half_the_size(height, width, seed):
    kernel, point = np.random.default_rng(seed).random((height, width)), np.zeros((15, 15))
    point[7, 7] = 1
    top, left = 7 - height // 2, 7 - width // 2
    found = sparsecli.degrade(point, kernel=kernel * 30)[top : top + height, left : left + width]
    assert_allclose(found, kernel / kernel.sum(), atol=1e-12)


def test_the_named_blurs(gray):
    image = gray * 1.0
    assert_allclose(sparsecli.degrade(image, gaussian=1.7), gaussian_filter(image, 1.7))
    for angle, line in ((0, np.ones((1, 9))), (90, np.ones((9, 1))), (-180, np.ones((1, 9)))):
        assert_allclose(sparsecli.degrade(image, motion=(9, angle)), mirrored(image, line / 9))
    rising = psf_from(motion="9,45").kernel
    assert rising[1, -2] > 0.05 and not rising[1, 1]
    assert 1 / psf_from(disk=6).kernel.max() == pytest.approx(np.pi * 36, rel=0.01)


def test_a_stack_is_blurred_as_one_whole(cli, monkeypatch):
    monkeypatch.setattr("sparsecli.restoration.deblurring.cutting._SLAB_DEPTH", 4)
    monkeypatch.setattr("sparsecli.restoration.deblurring.cutting._COLUMN_SIDE", 8)
    stack = noisy(np.zeros((2, 35, 2, 20, 24)), 1)
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    cli("degrade in.tif --gaussian 1,0.5,0.8 -o out.tif")
    expected = gaussian_filter(stack, (0, 1, 0, 0.5, 0.8))
    assert_allclose(tifffile.imread("out.tif"), expected, atol=1e-6)
    assert_allclose(
        sparsecli.degrade(stack, gaussian=(1, 0.5, 0.8), axes="TZCYX"), expected, atol=1e-6
    )


@pytest.mark.parametrize("sigma", [1, 3, 20])
def test_the_noise_is_found(cli, coins, sigma):
    np.save("kernel.npy", SHAKE)
    np.save("in.npy", shaken(coins, sigma))
    cli("deblur in.npy --kernel kernel.npy -o out.npy --report report.jsonl")
    [line] = json_lines(Path("report.jsonl").read_text())
    assert line["sigma"] == pytest.approx(sigma, rel=0.2, abs=0.6)


def test_a_stated_sigma_is_in_the_images_units(coins):
    blurred = shaken(coins, 6)
    told, found = sparsecli.deblur(blurred, SHAKE, sigma=6), sparsecli.deblur(blurred, SHAKE)
    assert psnr(told, coins[INSIDE]) > psnr(found, coins[INSIDE]) - 0.2
    assert psnr(sparsecli.deblur(100 * blurred, SHAKE, sigma=600) / 100, told) > 50


def test_dim_parts_are_trusted_for_their_smaller_noise(coins):
    scene = np.hstack([coins * 0.5, coins * 8.0])
    counts = np.float32(np.random.default_rng(0).poisson(gaussian_filter(scene, 1.5)))
    weighted = sparsecli.deblur(counts, gaussian=1.5)
    even = sparsecli.deblur(counts, gaussian=1.5, sigma=np.sqrt(np.median(counts)))
    dim, bright = np.s_[:, :150], np.s_[:, -150:]
    assert psnr(weighted[dim], scene[dim]) > psnr(even[dim], scene[dim]) + 0.3
    assert psnr(weighted[bright], scene[bright]) > psnr(even[bright], scene[bright]) + 0.3


def test_photon_noise_is_found_to_grow_with_brightness(coins):
    counts = np.random.default_rng(0).poisson(gaussian_filter(coins * 1.0, 2))
    found = variance_in(3.0 * counts[None], psf_from(gaussian=2).kernel)
    assert_allclose(found.at(np.array([200, 450])), [600, 1350], rtol=0.2)


def test_a_lamp_sends_out_no_rings():
    scene = np.full((90, 90), 60.0)
    scene[43:47, 43:47] = 5000
    image = as_bytes(noisy(sparsecli.degrade(scene, disk=4), 1.5))
    far = np.hypot(*(np.indices(scene.shape) - 44.5)) > 10
    assert abs(sparsecli.deblur(image, disk=4) - scene)[far].max() < 12


@pytest.mark.parametrize(("exposure", "gain"), [(1.3, 8), (1.6, 6), (2, 3.3)])
def test_a_blown_out_sky_does_not_ring(gray, exposure, gain):
    scene = gray * float(exposure)
    image, truth = as_bytes(noisy(sparsecli.degrade(scene, motion=(9, 30)), 1)), as_bytes(scene)
    found = sparsecli.deblur(image, motion=(9, 30))
    assert found[:40, -35:].min() == 255
    assert psnr(found, truth) > psnr(image, truth) + gain


def test_a_blown_out_jpeg_does_not_ring(cli, photo):
    scene = photo * 1.7
    image = as_bytes(noisy(sparsecli.degrade(scene, disk=4), 1))
    Image.fromarray(image).save("in.jpg", quality=92)
    cli("deblur in.jpg --disk 4 -o out.png")
    assert psnr(read("out.png"), as_bytes(scene)) > psnr(image, as_bytes(scene)) + 1.8


def test_a_bright_wall_is_not_taken_for_clipped():
    scene = np.full((200, 200), 200.0)
    scene[20:40, 20:180] = 10
    wall = sparsecli.deblur(as_bytes(noisy(sparsecli.degrade(scene, disk=3), 0.7)), disk=3)[60:]
    assert abs(wall - 200.0).mean() < 0.1


def test_an_empty_channel_stays_empty(photo):
    image = as_bytes(noisy(sparsecli.degrade(photo * 0.8, disk=3), 1))
    image[..., 2] = 0
    assert sparsecli.deblur(image, disk=3)[..., 2].mean() < 0.5


def test_faint_counts_keep_their_light():
    scene = np.full((96, 96), 0.3)
    scene[12::24, 12::24] = 100
    counts = np.random.default_rng(0).poisson(gaussian_filter(scene, 2)).astype(np.float32)
    assert sparsecli.deblur(counts, gaussian=2).sum() == pytest.approx(counts.sum(), rel=0.025)


def test_white_paper_is_no_lamp():
    page = np.full((60, 60), 255, np.uint8)
    page[15:45, 20:23], page[30:33, 10:50] = 0, 0
    assert (
        psnr(sparsecli.deblur(sparsecli.degrade(page, motion=(9, 0)), motion=(9, 0)), page + 0.01)
        > 35
    )


def test_beads_keep_their_light_and_counts_stay_positive(cli, beads):
    counts = np.random.default_rng(0).poisson(gaussian_filter(beads, (2, 1, 1))).astype("u2")
    tifffile.imwrite("in.tif", counts, imagej=True, metadata={"axes": "ZYX", "spacing": 0.3})
    tifffile.imwrite("bead.tif", (psf_from(gaussian=(2, 1, 1)).kernel * 1e6).astype("u2"))
    cli("deblur in.tif --kernel bead.tif --depth float -o out.tif")
    found = tifffile.imread("out.tif")
    assert found.min() >= 0 and found.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert np.std(found - beads) < 0.55 * np.std(counts - beads)
    assert tifffile.TiffFile("out.tif").imagej_metadata["spacing"] == 0.3


def test_a_volume_gains_from_its_depth():
    field = gaussian_filter(noisy(np.zeros((20, 36, 36)), 1), 2.5)
    truth = gaussian_filter(np.where(field > 0, 200.0, 50), 0.6)
    stack = noisy(gaussian_filter(truth, (2, 1, 1)), 4)
    deep, flat = (sparsecli.deblur(stack, gaussian=x, axes="ZYX") for x in ((2, 1, 1), 1))
    assert psnr(deep, truth) > psnr(flat, truth) + 4


def test_units_threads_and_tiles_change_little(coins, monkeypatch):
    image = shaken(coins) - 50
    whole = sparsecli.deblur(image, SHAKE, jobs=1)
    assert_array_equal(sparsecli.deblur(image, SHAKE, jobs=3), whole)
    assert_allclose(sparsecli.deblur(image * 1e-12 - 1e-9, SHAKE) * 1e12 + 1000, whole, atol=1.5)
    monkeypatch.setattr("sparsecli.restoration.deblurring.cutting._TILE_SIDE", 64)
    assert psnr(sparsecli.deblur(image, SHAKE), whole) > 42


def test_strength_smooths(coins):
    sharp, smooth = (sparsecli.deblur(shaken(coins), SHAKE, strength=x) for x in (1, 4))
    assert np.diff(smooth).std() < 0.95 * np.diff(sharp).std()


@pytest.mark.parametrize("gap", ["nan", "-3.4e38", "-9999"])
def test_gaps_keep_their_place_and_do_not_bleed(cli, coins, gap):
    image, hole = shaken(coins), np.s_[50:60, 70:80]
    whole = sparsecli.deblur(image, SHAKE)
    image[hole] = float(gap)
    np.save("in.npy", image)
    np.save("kernel.npy", SHAKE)
    for command, expected in (("deblur", whole), ("degrade", mirrored(shaken(coins), SHAKE))):
        found = np.load(BytesIO(cli(f"{command} in.npy --kernel kernel.npy --nodata -9999")))
        assert_array_equal(found[hole], image[hole])
        found[hole] = expected[hole]
        assert psnr(found, expected) > 40


@given(
    st.integers(3, 30),
    st.integers(3, 30),
    st.integers(1, 4),
    st.sampled_from(["u1", "i2", "f4", "f8", "?"]),
    st.sampled_from([0, 20]),
)
@pytest.mark.filterwarnings("ignore::sparsecli.SparsecliWarning")
def test_any_image_keeps_its_shape_type_and_brightness(height, width, channels, dtype, sigma):
    image = noisy(np.full((height, width, channels), 100), sigma).astype(dtype)
    found = sparsecli.deblur(image, gaussian=0.7)
    assert (found.shape, found.dtype) == (image.shape, image.dtype)
    assert found.mean() == pytest.approx(image.mean(), rel=0.05)


def test_kernels_as_people_have_them(cli, gray):
    kernel = np.rint(SHAKE / SHAKE.max() * 210).astype("u1")
    write("in.png", as_bytes(shaken(gray[:60, :60])))
    np.save("plain.npy", kernel / kernel.sum())
    write("grey.png", kernel)
    write("colour.png", np.dstack([kernel] * 3))
    write("layer.png", np.dstack([np.full_like(kernel, 255), kernel]))
    write("even.png", np.pad(kernel, (3, 2)))
    tifffile.imwrite("deep.tif", kernel * np.uint16(200))
    expected = read(BytesIO(cli("deblur in.png --kernel plain.npy")))
    for name in ("grey.png", "colour.png", "layer.png", "even.png", "deep.tif"):
        assert_allclose(
            read(BytesIO(cli(f"deblur in.png --kernel {name}"))), expected * 1.0, atol=1
        )


def test_a_blur_that_is_plainly_too_wide_is_not_undone(cli, gray):
    cli("deblur gray.png --gaussian 3 -o out.png", warns="sharper than")
    assert_array_equal(read("out.png"), gray)


@pytest.mark.parametrize("command", ["deblur", "degrade"])
def test_bad_blurs_are_named(cli, command):
    kernels = {
        "empty": np.zeros((0, 3)),
        "all of it is 0": [[0, 0]],
        "sums to zero": [[1, -1]],
        "not finite": [[1, np.nan]],
        "larger than": np.ones((3, 145)),
        "no stack": np.ones((3, 3, 3)),
    }
    for cause, kernel in kernels.items():
        np.save("kernel.npy", kernel)
        cli.fails(f"{command} gray.png --kernel kernel.npy -o x.png", cause)
    cli.fails(f"{command} gray.png --gaussian 1e6 -o x.png", "gray.png", "larger than")
    for wrong in (
        "--gaussian -1",
        "--gaussian 1,2,3,4",
        "--disk nan",
        "--motion 9",
        "--disk 2 --motion 9,0",
    ):
        cli.fails(f"{command} gray.png {wrong} -o x.png", wrong.split()[0], status=2)
    cli.fails("degrade gray.png -o x.png", "--gaussian", status=2)
