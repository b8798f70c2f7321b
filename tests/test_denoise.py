import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import sparsecli
from helpers import SAMPLES, as_bytes, noisy, psnr, read, write

METHODS = ["patch", "ksvd", "unrolled", "group", "combined"]
every_method = pytest.mark.parametrize("method", METHODS)


def best_blur(spoilt, clean):
    widths = [(width, width, 0)[: clean.ndim] for width in (0.5, 0.7, 0.9, 1.2, 1.6)]
    return max(psnr(gaussian_filter(spoilt, width), clean) for width in widths)


@every_method
def test_every_method_is_far_better_than_a_blur(method, gray, photo):
    for clean in (gray, photo):
        spoilt = noisy(clean, 25)
        assert (
            psnr(sparsecli.denoise(spoilt, 25, method=method), clean)
            > best_blur(spoilt, clean) + 1.5
        )


def test_the_default_beats_the_published_figure_of_bm3d(public_data):
    house = read(public_data / "set12/02.png")
    assert psnr(sparsecli.denoise(noisy(house, 25), 25), house) > 32.86
    assert psnr(sparsecli.denoise(noisy(house, 25), 25, method="ksvd"), house) > 31.9


@every_method
def test_correlated_colour_noise_is_removed(method):
    clean = read(SAMPLES / "photos/coffee.png")[:128, :128]
    grain = gaussian_filter(noisy(np.zeros(clean.shape), 1), (0.8, 0.8, 0))
    spoilt = as_bytes(clean + 10 * grain / grain.std())
    assert psnr(sparsecli.denoise(spoilt, method=method), clean) > psnr(spoilt, clean) + 2


@every_method
def test_flat_images_and_zero_sigma_give_copies(method, gray):
    flat = np.full((20, 30), 77, np.uint8)
    for image, sigma in ((flat, None), (flat, 20), (gray, 0)):
        assert_array_equal(sparsecli.denoise(image, sigma, method=method), image)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (0.01, 280), (3000, -1e6)])
@pytest.mark.parametrize("sigma", [20, None])
def test_units_change_nothing(gray, scale, shift, sigma):
    image = noisy(gray, 20).astype(float)
    moved = sparsecli.denoise(image * scale + shift, sigma and sigma * scale)
    assert_allclose((moved - shift) / scale, sparsecli.denoise(image, sigma), atol=0.5)


@pytest.mark.parametrize("level", [4, 251])
@pytest.mark.parametrize("method", ["combined", "group", "patch"])
def test_clipped_noise_leaves_no_tint(gray, level, method):
    clean = gray.copy()
    clean[:, :70] = level
    found = sparsecli.denoise(as_bytes(noisy(clean, 25)), 25, method=method)
    assert found[:, :60].mean() == pytest.approx(level, abs=2.5)


@every_method
def test_the_change_is_about_sigma_on_any_content(method):
    wild = np.random.default_rng(0).choice([100, 60000], (40, 40)).astype(np.uint16)
    change = sparsecli.denoise(wild, 3, method=method).astype(float) - wild
    assert np.sqrt(np.mean(change**2)) < 4.5 and np.abs(change).max() <= 19


@pytest.mark.filterwarnings("ignore:next to no noise")
@given(
    st.integers(1, 20),
    st.integers(1, 20),
    st.integers(1, 5),
    st.sampled_from(METHODS),
    st.sampled_from(["u1", "u2", "i2", "f2", "f4", "f8"]),
    st.sampled_from([None, 10]),
)
def test_any_size_and_type_works(height, width, channels, method, dtype, sigma):
    image = noisy(np.full((height, width, channels), 100), 10).astype(dtype)
    found = sparsecli.denoise(image, sigma, method=method)
    assert found.shape == image.shape and found.dtype == image.dtype
    assert image.min() <= found.min() and found.max() <= image.max()
    if sigma and height * width > 30:
        assert found.astype(float).std() < 0.8 * image.astype(float).std()


@pytest.mark.parametrize("size", [(8, 8), (8, 90), (90, 9), (14, 14)])
def test_an_image_too_small_for_a_group_gets_none(size):
    image = noisy(100.0 * (np.indices(size).sum(axis=0) % 6 < 3), 10)
    alone = sparsecli.denoise(image, 10, method="unrolled")
    assert_array_equal(sparsecli.denoise(image, 10), alone)


@every_method
def test_nan_and_infinity_stay_where_they_are(method, gray):
    image = noisy(gray, 15)
    image[30:50, 30:50], image[0, 0], image[90, 7] = np.nan, np.inf, -np.inf
    found, known = sparsecli.denoise(image, method=method), np.isfinite(image)
    assert_array_equal(found[~known], image[~known])
    assert psnr(found[known], gray[known]) > psnr(image[known], gray[known]) + 4


def test_a_few_wild_values_stay_and_the_rest_is_denoised(gray):
    image = noisy(gray, 15)
    image[30:34, 30:34] = -3.4e38
    found, sane = sparsecli.denoise(image), image > -1e9
    assert_array_equal(found[~sane], image[~sane])
    assert psnr(found[sane], gray[sane]) > psnr(image[sane], gray[sane]) + 6


def test_tiles_leave_no_seam_and_threads_change_nothing():
    ramp = np.tile(np.linspace(60, 200, 1000), (120, 1))
    one, three = (sparsecli.denoise(noisy(ramp, 20), 20, jobs=jobs) for jobs in (1, 3))
    assert_array_equal(one, three)
    steps = np.abs(np.diff(one - ramp, axis=1)).mean(axis=0)
    assert steps[495:505].max() < 1.5 * np.percentile(steps, 95)
    assert np.abs((one - ramp)[[0, -1]].mean()) < 1


@pytest.mark.parametrize("steps", ["--center --normalize", "--center --normalize --whiten"])
@pytest.mark.parametrize("space", ["gray", "ycbcr", "lab", "xyz"])
def test_any_dictionary_denoises_and_inpaints(cli, photo, space, steps):
    cut = f"extract photo.png --patch-size 6 --color-space {space}"
    cli(f"{cut} | preprocess {steps} | learn --atoms 128 --nonzeros 4 --iterations 12 -o own.npz")
    cli("degrade photo.png --noise 20 | denoise -d own.npz --sigma 20 -o clean.png")
    assert psnr(read("clean.png"), photo) > 28
    cli("degrade photo.png --missing 0.3 --save-mask mask.png -o holes.png")
    cli("inpaint holes.png --mask mask.png -d own.npz -o whole.png")
    assert psnr(read("whole.png"), photo) > 33


def test_sigma_is_in_the_files_units(cli, gray):
    write("deep.png", as_bytes(noisy(gray, 20)) * np.uint16(257))
    assert cli("denoise deep.png --sigma 10%") == cli("denoise deep.png --sigma 6553.5")
    assert cli("denoise deep.png --sigma 5000") == cli("denoise deep.png --sigma 2500 --strength 2")
    np.save("float.npy", noisy(gray, 20))
    cli.fails("denoise float.npy --sigma 10% -o out.npy", "float.npy", "--data-range")


def test_side_outputs(cli, gray):
    write("noisy.png", spoilt := as_bytes(noisy(gray, 20)))
    cli("denoise noisy.png -o clean.png --residual taken.tif --save-dictionary own.npz")
    assert_array_equal(read("clean.png") + tifffile.imread("taken.tif"), spoilt)
    assert sparsecli.load("own.npz").atoms.shape == (256, 64)
    cli("denoise noisy.png gray.png --sigma 9 --out-dir clean --residual taken")
    assert_array_equal(read("taken/noisy.png") - 128.0 + read("clean/noisy.png"), spoilt)
    cli.fails("denoise noisy.png --out-dir more --residual x.png", "folder", status=2)


@pytest.mark.parametrize(
    "options",
    [
        "--sigma -1",
        "--sigma nan",
        "--sigma inf",
        "--sigma much",
        "--strength -1",
        "--method group --dictionary atoms.npz",
        "--method group --save-dictionary x.npz",
    ],
)
def test_ignored_or_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"denoise gray.png {options} -o out.png", options.split()[-2], status=2)


def test_a_dictionary_must_suit_the_method(cli):
    cli.fails("denoise gray.png --method unrolled -d atoms.npz -o x.png", "atoms.npz", "unrolled")
