from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import sparsecli
from helpers import CASES, SAMPLES, noisy, psnr, read, unit_rows, write
from sparsecli.learners import coupled as learner
from sparsecli.models.enlarger import Enlarger
from sparsecli.restoration.shipped import shipped
from sparsecli.restoration.upscaling import coupled, halos, unrolled
from sparsecli.restoration.upscaling.blocks import is_compressed

every_method = pytest.mark.parametrize("method", ["unrolled", "coupled"])


def bicubic(image, like):
    return np.asarray(Image.fromarray(image).resize(like.shape[1::-1], Image.Resampling.BICUBIC))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_it_is_sharper_than_bicubic(scale, photo):
    small = sparsecli.degrade(photo, downscale=scale)
    assert psnr(sparsecli.upscale(small, scale), photo) > psnr(bicubic(small, photo), photo) + 0.6


@pytest.mark.parametrize(
    ("method", "scale", "scores"),
    [
        ("coupled", 2, (28.25, 35.08)),
        ("coupled", 3, (25.75, 30.37)),
        ("coupled", 4, (24.18, 27.65)),
        ("unrolled", 2, (28.59, 35.34)),
        ("unrolled", 3, (26.27, 30.47)),
        ("unrolled", 4, (24.73, 27.88)),
    ],
)
def test_the_shipped_models_score_what_they_did(method, scale, scores, coins, tissue):
    found = [
        psnr(sparsecli.upscale(sparsecli.degrade(x, downscale=scale), scale, method=method), x)
        for x in (coins, tissue)
    ]
    assert found == pytest.approx(scores, abs=0.05)


@pytest.mark.parametrize("kernel", ["BOX", "LANCZOS", "HAMMING"])
def test_it_does_not_depend_on_one_way_of_shrinking(kernel, photo):
    small = np.asarray(Image.fromarray(photo).resize((40, 32), Image.Resampling[kernel]))
    scores = [psnr(sparsecli.upscale(small, 3, method=x), photo) for x in ("unrolled", "coupled")]
    assert scores[0] > scores[1] + 0.3


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_unrolled_kernels_follow_the_formula(scale):
    model = shipped("upscale")
    enlarger = Enlarger(model, scale)
    planes = noisy(np.zeros((3, 2 * enlarger.reach + 5, 2 * enlarger.reach + 9)), 1)
    assert_allclose(enlarger(planes), unrolled.reference(planes, model, scale), atol=1e-3)
    grey = unrolled.reference(planes * [[[1]], [[0]], [[0]]], model, scale)[:1]
    assert_allclose(enlarger(planes[:1]), grey, atol=1e-3)


@given(st.integers(1, 70), st.integers(1, 2), st.integers(1, 9), st.integers(1, 9))
def test_a_model_of_any_size_follows_the_formula(n_atoms, steps, height, width):
    rng, taps = np.random.default_rng(0), 9 * n_atoms
    shapes = dict.fromkeys(("analysis", "synthesis"), (steps, n_atoms, taps)) | {
        "detail": (3 * 29, taps)
    }
    weights = {name: rng.normal(0, taps**-0.5, shape).astype("f") for name, shape in shapes.items()}
    model = replace(shipped("upscale"), atoms=unit_rows(n_atoms, 75), weights=weights)
    enlarger = Enlarger(model, 4)
    planes = noisy(np.zeros((3, 2 * enlarger.reach + height, 2 * enlarger.reach + width)), 1)
    assert_allclose(enlarger(planes), unrolled.reference(planes, model, 4), atol=2e-3)


def test_the_bounds_follow_the_formula(coins):
    plane = np.float32(coins[:30, :41] // 16)
    assert_allclose(halos.bounds(plane)[:, 2:-2, 2:-2], halos.reference(plane), atol=1e-4)


@pytest.mark.parametrize("scale", [1.3, 2, 3, 4, 5.5, 8])
def test_a_graphic_gets_no_halos_and_stays_sharp(scale):
    graphic = read(CASES / "graphic.png")
    graphic[10], graphic[85, 20] = 250 - graphic[10], 190
    colours = np.where(graphic[..., None] > 100, np.uint8([200, 40, 90]), np.uint8([30, 160, 120]))
    for image in (graphic, colours):
        large = sparsecli.upscale(image, scale)
        for bound in (np.min, np.max):
            assert_array_equal(bound(large, axis=(0, 1)), bound(image, axis=(0, 1)))
    large = sparsecli.upscale(graphic, scale)
    soft = [np.mean(abs(each - 125.0) < 45) for each in (large, bicubic(graphic, large))]
    assert soft[0] < soft[1]


@pytest.mark.parametrize("size", [(131, 97), (200, 150), (333, 96), (120, 700), (960, 768)])
def test_any_size_shows_the_same_scene(size, photo, monkeypatch):
    whole = sparsecli.upscale(photo, size=size)
    assert whole.shape == (size[1], size[0], 3) and psnr(whole, bicubic(photo, whole)) > 30
    monkeypatch.setattr("sparsecli.restoration.upscaling.task._TILE_SIDE", 50)
    assert_allclose(sparsecli.upscale(photo, size=size), whole * 1.0, atol=1)


def test_sizes_as_people_give_them(cli):
    for wish, shape in {
        "--scale 1.5": (144, 180),
        "--size 180x": (144, 180),
        "--size 180": (144, 180),
        "--size x144": (144, 180),
        "--size 130X100": (100, 130),
        "--scale 1.13": (108, 136),
    }.items():
        cli(f"upscale photo.png {wish} -o out.png")
        assert read("out.png").shape[:2] == shape
    for wish in (
        "--scale 1",
        "--scale 8.1",
        "--scale nan",
        "--size x",
        "--size 0x5",
        "--size 200x --scale 2",
    ):
        cli.fails(f"upscale photo.png {wish} -o x.png", wish.split()[0], status=2)
    cli.fails("upscale photo.png --size 100x -o x.png", "photo.png", "120×96")
    cli.fails("upscale photo.png --size 1000x -o x.png", "photo.png", "8 times")


def test_too_large_an_output_is_refused_before_any_work(cli, monkeypatch):
    monkeypatch.setattr("sparsecli.restoration.upscaling.task.restore", None)
    cli.fails("upscale photo.png --scale 8 --max-pixels 100000 -o x.png", "--max-pixels")


@pytest.mark.parametrize("gap", [np.nan, np.inf, -3.4e38])
def test_gaps_keep_their_place_and_do_not_bleed(gap, gray):
    image = np.float32(gray)
    image[40:44, 60:64] = gap
    large, whole = sparsecli.upscale(image, 2.5), sparsecli.upscale(np.float32(gray), 2.5)
    assert_array_equal(large[100:110, 150:160], np.float32(gap))
    large[100:110, 150:160] = whole[100:110, 150:160]
    assert psnr(large, whole) > 40
    small, whole = (sparsecli.degrade(each, downscale=2) for each in (image, np.float32(gray)))
    assert_array_equal(small[20:22, 30:32], np.float32(gap))
    small[20:22, 30:32] = whole[20:22, 30:32]
    assert psnr(small, whole) > 45


def test_colour_that_hardly_shows_hardly_counts():
    sprite = read(CASES / "sprite.png")
    clear = sprite[..., 3:] == 0
    first, second = (
        sparsecli.upscale(np.where(clear, np.uint8([*colour, 1]), sprite), axes="YXS") * 1.0
        for colour in ([255, 0, 255], [0, 255, 0])
    )
    assert np.max(abs(first - second) * first[..., 3:] / 255) < 8


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_coupled_kernels_follow_the_formula(scale, coins):
    grey, model = noisy(coins[None, :44, :47], 1), shipped(f"upscale-{scale}")
    rim = scale * (upscaler := coupled.CoupledUpscaler(model, scale)).reach
    errors = np.abs(upscaler(grey) - coupled.reference(grey, model, scale)[:, rim:-rim, rim:-rim])
    # The kernel may take an atom whose score is within 0.2% of the best.
    assert np.median(errors) < 1e-3 and errors.mean() < 0.15


def test_the_streamed_regressions_follow_the_formula():
    patches, details, atoms = unit_rows(600, 49), unit_rows(600, 36, 1), unit_rows(4, 25, 2)
    moments = sum(learner._moments(patches[x::2], details[x::2], atoms) for x in range(2))
    expected = learner.reference(patches, details, atoms)
    assert_allclose(learner._solve_regressions(moments), expected, atol=1e-4)


def test_training_pairs_are_levelled_alike(coins):
    """Else a regression would learn too much detail for strong edges, or too little."""
    faint, strong = (
        learner._sample_pairs(coins[None] * np.float32(gain), 2, 200, np.random.default_rng(0))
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


@every_method
def test_units_and_tiles_change_nothing(method):
    upscale = partial(sparsecli.upscale, method=method)
    image = read(SAMPLES / "photos/cameraman.png")[100:160] * 1.0
    image = np.hstack([image, image])
    whole = upscale(image)
    assert psnr((upscale(image / 64 - 9) + 9) * 64 + 1e-9, whole) > 60
    middle = image.shape[1] // 2
    seam = whole[:, 2 * middle - 90 : 2 * middle + 90]
    assert psnr(upscale(image[:, middle - 60 : middle + 60])[:, 30:-30] + 1e-9, seam) > 60


@pytest.mark.parametrize("turn", [np.rot90, np.transpose, np.flip, np.fliplr])
def test_a_turned_image_gives_a_turned_result(turn, gray):
    image = noisy(gray, 1)
    for method, least in (("coupled", 55), ("unrolled", 38)):
        upscale = partial(sparsecli.upscale, method=method)
        assert psnr(upscale(turn(image)) + 1e-9, turn(upscale(image))) > least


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
    cli.fails(
        "upscale small.png -d own.npz --method unrolled -o x.png", "own.npz", "--task upscale"
    )
    cli("upscale small.png -d own.npz --scale 5 -o large.png")
    assert read("large.png").shape == (210, 240)


def test_jpeg_blocks_are_removed(cli):
    path, truth = CASES / "results/small.jpg", read(CASES / "results/small-truth.png")
    cli(f"upscale {path} -o out.png")
    assert psnr(read("out.png"), truth) > 29.5
    assert psnr(sparsecli.upscale(read(path)), truth) > 29.5


def test_a_picture_that_was_never_compressed_is_not_smoothed(photo, coins):
    graphic, tone = read(CASES / "graphic.png"), read(CASES / "results/tone.png")
    for image in (
        photo,
        coins,
        graphic,
        tone,
        noisy(photo, 20),
        *(np.kron(coins, np.ones((x, x), "u1")) for x in (2, 4, 8)),
    ):
        assert not is_compressed(np.moveaxis(np.atleast_3d(image), 2, 0), False)


@every_method
@pytest.mark.parametrize("scale", [2, 2.5, 4])
def test_screentone_keeps_its_tone(method, scale):
    tone = read(CASES / "results/tone.png")
    large = sparsecli.upscale(tone, scale, method=method)
    blurred = [
        gaussian_filter(x * 1.0, 2.5 * scale) for x in (large, bicubic(np.float32(tone), large))
    ]
    assert_allclose(*blurred, atol=3)


@every_method
@pytest.mark.parametrize("scale", [2, 2.5, 8])
def test_a_texture_tiles(method, scale, monkeypatch):
    tile = read(CASES / "results/tile.png")[:36, :40]
    nine = sparsecli.upscale(np.tile(tile, (3, 3, 1)), scale, method=method)
    height, width = (side // 3 for side in nine.shape[:2])
    monkeypatch.setattr("sparsecli.restoration.upscaling.task._TILE_SIDE", 24)
    found = sparsecli.upscale(tile, scale, method=method, wrap=True)
    assert_allclose(found, nine[height:-height, width:-width] * 1.0, atol=1)


def test_fit_keeps_the_proportions(cli):
    for box, shape in {"300x900": (240, 300), "900x144": (144, 180), "120x999": (96, 120)}.items():
        cli(f"upscale photo.png --size {box} --fit -o out.png")
        assert read("out.png").shape[:2] == shape
    cli.fails("upscale photo.png --fit -o x.png", "--fit", "--size", status=2)
