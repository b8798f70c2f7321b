"""Coding whole images with filters."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import convolve, correlate

import sparsecli
from helpers import psnr, read, unit_rows, write
from sparsecli import SparsecliError, SparsecliWarning
from sparsecli.imaging.splines import fit_knots, spline
from sparsecli.solvers.convolutional.lasso import reference

FILTERS = unit_rows(6, 20).reshape(6, 4, 5)


def code(image, filters=FILTERS, **options):
    return sparsecli.encode(image, filters, convolutional=True, **options)


def maps_of(codes, sides, filters):
    """The (n_atoms, *places) weights."""
    return codes.matrix.toarray().T.reshape(-1, *np.add(sides, filters.shape[1:]) - 1)


def synthesis(maps, filters):
    return sum(convolve(x, each, "valid") for x, each in zip(maps, filters, strict=True))


def assert_optimal(maps, image, filters, costs, known=True, positive=False, slack=1e-3):
    residual = np.where(known, image - synthesis(maps, filters), 0)
    pull = np.array([correlate(residual, each, "full") for each in filters])
    costs = np.broadcast_to(np.reshape(costs, (-1, *[1] * image.ndim)), pull.shape)
    assert_allclose(pull[maps != 0], (costs * np.sign(maps))[maps != 0], atol=slack)
    assert ((pull if positive else np.abs(pull)) <= costs + slack).all()


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 18), st.booleans(), st.booleans())
def test_codes_are_optimal_for_any_shape_weights_and_mask(seed, height, width, masked, positive):
    rng = np.random.default_rng(seed)
    image = rng.normal(size=(height + rng.integers(40), width + rng.integers(70)))
    count = rng.integers(1, 7)
    filters = rng.normal(size=(count, height, width)) / np.sqrt(height * width)
    weights, missing = rng.uniform(0.5, 2, count), rng.random(image.shape) < 0.3 * masked
    options = {"lam": 0.8, "weights": weights, "positive": positive, "tol": 1e-5}
    codes = code(np.where(missing, np.nan, image), filters, dtype="float64", **options)
    maps = maps_of(codes, image.shape, filters)
    assert_optimal(maps, image, filters, 0.8 * weights, ~missing, positive)
    assert maps.min() >= 0 or not positive


def test_tiles_leave_no_seams_and_threads_no_trace():
    image = np.random.default_rng(0).normal(size=(75, 1100)).astype("f")
    one, three = (code(image, lam=1.5, tol=1e-5, jobs=jobs) for jobs in (1, 3))
    assert_optimal(maps_of(one, image.shape, FILTERS), image, FILTERS, 1.5, slack=5e-3)
    assert (one.matrix != three.matrix).nnz == 0 and one.matrix.has_canonical_format


@pytest.mark.parametrize("positive", [False, True])
def test_colour_cubes_are_coded_as_the_formula_says(positive):
    rng = np.random.default_rng(0)
    stack, filters = rng.normal(size=(3, 9, 5, 6)), unit_rows(3, 54).reshape(3, 3, 2, 3, 3)
    missing = rng.random(stack.shape[1:]) < 0.2
    cubes = sparsecli.Dictionary(filters.reshape(3, -1), patch_shape=(2, 3, 3), color_space="rgb")
    options = {"lam": 0.7, "tol": 1e-5, "mask": missing, "positive": positive}
    codes = code(np.moveaxis(stack, 0, -1), cubes, axes="ZYXS", **options)
    expected = reference(stack, filters.astype(float), 0.7, ~missing, positive, iterations=500)
    assert_allclose(codes.matrix.toarray(), expected.reshape(-1, 3), atol=2e-3)


@pytest.mark.parametrize("lam", [0.2, 0.02, 0.001])
def test_the_default_tolerance_is_near_the_optimum(gray, atoms, lam):
    image, filters = (gray[:40, :40] / 255 - 0.5).astype("f"), atoms[:32].reshape(-1, 8, 8)

    def objective(**options):
        codes = code(image, filters, lam=lam, highpass=True, **options)
        return codes.error * image.size / 2 + lam * abs(codes.matrix).sum()

    assert objective() < 1.005 * objective(tol=0, iterations=600)


def test_a_filter_of_weight_zero_is_free():
    image = np.random.default_rng(0).normal(size=(12, 14))
    filters = np.array([[[1.0, 0.3]], [[1.0, -1.0]]])
    codes = code(image, filters, lam=9, weights=[0, 1])
    assert_allclose(sparsecli.decode(codes, filters), image, atol=1e-3)
    assert not codes.matrix[:, [1]].nnz


def test_decoding_is_the_sum_of_convolutions():
    image = np.random.default_rng(0).normal(size=(20, 31)).astype("f")
    codes = code(image, lam=0.5)
    rebuilt = sparsecli.decode(codes, FILTERS)
    assert_allclose(rebuilt, synthesis(maps_of(codes, image.shape, FILTERS), FILTERS), atol=1e-5)
    assert codes.error == pytest.approx(np.mean((rebuilt - image) ** 2), 1e-4)


@pytest.mark.parametrize(("unit", "length"), [(1e-20, 1), (1e20, 1), (1, 1e-10), (255, 30)])
def test_codes_follow_the_units_of_the_image_and_the_filters(unit, length):
    image = np.random.default_rng(0).normal(size=(20, 31)).astype("f")
    plain = code(image, tol=1e-5).matrix.toarray()
    scaled = code(unit * image, length * FILTERS, tol=1e-5).matrix.toarray()
    assert plain.any()
    assert_allclose(scaled * length / unit, plain, atol=2e-3)


def test_blank_images_and_filters_give_blank_codes(gray):
    assert not code(np.zeros((9, 9))).matrix.nnz
    assert not code(np.full((9, 9), np.nan), highpass=True).matrix.nnz
    assert not code(gray, 0 * FILTERS).matrix.nnz
    flat = code(np.full((20, 30), 77, np.uint8))
    assert not flat.matrix.nnz and (sparsecli.decode(flat, FILTERS) == 77).all()


def test_the_smooth_part_follows_a_ramp_and_ignores_what_is_missing():
    ramp = np.add.outer(np.arange(50.0), 2 * np.arange(61.0))[None]
    smooth = spline(fit_knots(ramp, (4, 3), None), ramp.shape[1:], (4, 3))
    assert_allclose(smooth[:, 16:-16, 12:-12], ramp[:, 16:-16, 12:-12], atol=0.01)
    known = np.ones(ramp.shape, bool)
    known[:, 5:45, 5:45] = False
    assert_allclose(fit_knots(np.where(known, 3.0, 99), (4, 3), known), 3, atol=1e-5)


@pytest.fixture
def filters(cli):
    cli("learn gray.png --method convolutional --atoms 12 --patch-size 6 --iterations 20 -o f.npz")
    return sparsecli.load("f.npz")


def test_a_pipe_rebuilds_the_image_with_its_alpha(cli, filters, photo):
    write("rgba.png", rgba := np.dstack([photo, photo[..., 0] | 1]))
    cli("encode rgba.png -d f.npz --lambda 0.01 -o codes.npz")
    cli("decode codes.npz -d f.npz -o back.png")
    assert psnr(read("back.png")[..., :3], photo) > 40
    assert_array_equal(read("back.png")[..., 3], rgba[..., 3])
    assert scipy.sparse.load_npz("codes.npz").shape == (3 * 101 * 125, 12)
    assert b'"n_places": 37875' in cli("info codes.npz --json")
    cli.fails("decode codes.npz -d f.npz -o patches.npz", "no patches")


@pytest.mark.parametrize(("space", "step"), [("lab", "--normalize"), ("rgb", "--whiten")])
def test_any_dictionary_codes_convolutionally(cli, photo, space, step):
    cli(f"extract photo.png --patch-size 4 --count 3000 --color-space {space} -o p")
    cli(f"preprocess p --center {step} | learn --atoms 40 --iterations 10 -o own.npz")
    cli("encode photo.png -d own.npz --convolutional | decode -d own.npz -o back.png")
    assert psnr(read("back.png"), photo) > 27


def test_a_volume_is_learned_from_and_rebuilt(cli, gray):
    stack = np.stack([np.roll(gray, shift, 1)[:30, :36] for shift in range(16)]).astype("u2") * 257
    stack = stack.reshape(2, 8, 30, 36)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    cli("learn stack.tif --method convolutional --patch-size 3x4x4 --atoms 8 --iterations 12 -o f")
    cli("encode stack.tif -d f --lambda 0.005 --error-map map.tif | decode -d f -o back.tif")
    assert psnr(tifffile.imread("back.tif"), stack, 65535) > 40
    codes, errors = sparsecli.encode(
        stack, sparsecli.load("f"), lam=0.005, axes="TZYX", error_map=True
    )
    assert_array_equal(tifffile.imread("map.tif"), errors)
    assert codes.matrix.shape == (2 * 10 * 33 * 39, 8)


def test_bare_cubes_are_filters_for_a_stack():
    stack, cubes = np.random.default_rng(0).normal(size=(11, 8, 9)), unit_rows(3, 30)
    cubes = cubes.reshape(3, 2, 3, 5)
    codes = code(stack, cubes, lam=1, axes="ZYX", tol=1e-5)
    assert_optimal(maps_of(codes, stack.shape, cubes), stack, cubes, 1)


def test_what_is_masked_has_no_effect_and_is_filled(cli, filters, gray):
    missing = np.random.default_rng(0).random(gray.shape) < 0.3
    write("mask.png", missing)
    for name, value in (("dark.png", 0), ("light.png", 255)):
        write(name, np.where(missing, np.uint8(value), gray))
    dark, light = (cli(f"encode {x}.png -d f.npz --mask mask.png") for x in ("dark", "light"))
    assert dark == light
    cli("decode -d f.npz -o filled.png", dark)
    assert psnr(read("filled.png")[missing], gray[missing]) > 23


def test_the_learned_lambda_gives_way_only_on_data_of_another_scale(filters, gray):
    bright, half, dim = (sparsecli.encode(x, filters) for x in (gray, gray // 2, gray.astype("u2")))
    assert bright.options["coding"] == half.options["coding"] == filters.options["coding"]
    hot = (gray / 255).astype("f")
    hot[50, 50] = 1000
    codes = sparsecli.encode(hot, filters, tol=0, iterations=1)
    assert codes.options["coding"] == filters.options["coding"]
    assert dim.matrix.nnz == pytest.approx(bright.matrix.nnz, 0.2)


def test_a_2d_array_is_an_image_to_filters(cli, filters, gray):
    np.save("gray.npy", gray.astype("f"))
    cli("learn gray.npy --init f.npz --iterations 2 -o more.npz")
    cli("encode gray.npy -d more.npz | decode -d more.npz -o back.npy")
    assert psnr(np.load("back.npy"), gray) > 27


def test_stopping_short_gives_a_warning(gray):
    with pytest.warns(SparsecliWarning, match="iterations"):
        code(gray, iterations=2)


@pytest.mark.parametrize(
    "option",
    "--nonzeros=3 --solver=omp --groups=2 --ridge=1 --stride=2 --max-error=1 --lambda=0".split(),
)
def test_options_of_patch_coders_are_refused(cli, filters, option):
    cli.fails(f"encode gray.png -d f.npz {option}", option.split("=")[0], status=2)
    if "max-error" not in option:
        cli.fails(f"learn gray.png --method convolutional {option}", option.split("=")[0], status=2)


def test_what_filters_cannot_code_is_refused(cli, filters, gray):
    write("small.png", gray[:5])
    cli("extract gray.png --patch-size 6 --count 9 -o patches.npz")
    np.save("weights.npy", np.ones((2, 12)))
    cli.fails("encode small.png -d f.npz", "smaller than a filter")
    cli.fails("encode patches.npz -d f.npz", "whole images")
    cli.fails("learn patches.npz --method convolutional", "whole images")
    cli.fails("encode gray.png -d f.npz --weights weights.npy", "one value for each atom")
    cli.fails("encode gray.png -d atoms.npz --no-highpass", "--convolutional", status=2)
    cli.fails("learn gray.png --method pca --no-highpass", "highpass", status=2)


def test_a_lambda_whose_codes_would_not_fit_is_refused(cli, filters):
    line = "encode gray.png -d f.npz --max-bytes 300000 --lambda"
    cli.fails(f"{line} 0.001", "would take about", "300,000")
    cli(f"{line} 0.2")


def test_codes_that_do_not_fit_their_image_are_refused(gray):
    codes = code(gray)
    source = replace(codes.sources[0], shape=(12, 144, 1))
    for change in ({"sources": (source,)}, {"sources": ()}, {"means": codes.means[1:]}):
        with pytest.raises(SparsecliError, match="damaged"):
            sparsecli.decode(replace(codes, **change), FILTERS)
