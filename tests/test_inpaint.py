from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import binary_dilation, gaussian_filter, laplace

import sparsecli
import stuck
from helpers import CASES, SAMPLES, noisy, psnr, read, write
from sparsecli.imaging.filling import smooth_fill
from sparsecli.models.patchwise.network import PatchNetwork
from sparsecli.restoration.inpainting import patch, texture, unrolled
from sparsecli.restoration.shipped import shipped

every_method = pytest.mark.parametrize("method", ["patch", "unrolled"])


def scattered(shape, share, seed=0):
    return np.random.default_rng(seed).random(shape[:2]) < share


@pytest.fixture
def scratch(photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[40:43], mask[:, 70:72] = True, True
    return mask


@every_method
def test_repairs_beat_interpolation_and_known_pixels_stay(method, gray):
    holes = scattered(gray.shape, 0.5)
    found = sparsecli.inpaint(gray * ~holes, holes, method=method)
    smooth = gaussian_filter(gray * 1.0 * ~holes, 0.6, truncate=8) / gaussian_filter(
        1.0 * ~holes, 0.6, truncate=8
    )
    assert_array_equal(found[~holes], gray[~holes])
    assert psnr(found[holes], gray[holes]) > psnr(smooth[holes], gray[holes]) + 1.5


@pytest.mark.parametrize(
    ("method", "scores"), [("patch", (28.41, 29.01, 32.62)), ("unrolled", (29.58, 30.36, 34.63))]
)
def test_the_shipped_models_score_what_they_did(method, scores, coins, tissue, gray):
    stripes = np.indices(gray.shape).sum(axis=0) % 24 < 5
    cases = (coins, scattered(coins.shape, 0.5)), (tissue, scattered(tissue.shape, 0.8))
    found = [
        psnr(sparsecli.inpaint(image, holes, method=method), image)
        for image, holes in (*cases, (gray, stripes))
    ]
    assert found == pytest.approx(scores, abs=0.05)


@pytest.fixture
def tile(coins):
    holes = scattered((20, 23), 0.4)
    return smooth_fill(coins[None, 10:30, 15:38] / np.float32(255) - 0.5, holes), holes


def test_the_patch_method_follows_its_formula(tile, dictionary):
    found, expected = patch.PatchFiller(dictionary)(*tile), patch.reference(*tile, dictionary)
    # Nearly equal atoms may be chosen in another order.
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected - tile[0])


def test_the_unrolled_method_follows_its_formula(tile):
    model = shipped("inpaint")
    assert_allclose(PatchNetwork(model).inpaint(*tile), unrolled.reference(*tile, model), atol=1e-4)


@given(
    st.integers(1, 40),
    st.integers(2, 40),
    st.integers(1, 4),
    st.sampled_from(["patch", "unrolled", "texture"]),
    st.sampled_from(["u1", "u2", "i4", "f4", "f8"]),
    st.sampled_from([0.1, 0.9, 0.999]),
)
@pytest.mark.filterwarnings("ignore:a hole has no whole")
def test_what_is_under_the_mask_never_matters(height, width, channels, method, dtype, share):
    image = noisy(np.full((height, width, channels), 100), 20).astype(dtype)
    holes = scattered(image.shape, share)
    holes[0, 0] = False
    other = np.where(holes[..., None], np.nan if dtype[0] == "f" else 255, image).astype(dtype)
    found = sparsecli.inpaint(image, holes, method=method)
    assert_array_equal(found, sparsecli.inpaint(other, holes, method=method))
    assert_array_equal(found[~holes], image[~holes])
    assert image[~holes].min() <= found.min() and found.max() <= image[~holes].max()


@every_method
@pytest.mark.parametrize("hole", [np.s_[60:190, 70:210], np.s_[:90, :90], np.s_[:, 250:]])
def test_wide_holes_follow_their_surroundings(method, hole):
    rows, columns = np.indices((260, 300))
    ramp, holes = 100 + rows / 4 + columns / 20, np.zeros(rows.shape, bool)
    holes[hole] = True
    found = sparsecli.inpaint(ramp, holes, method=method)
    assert np.abs(found - ramp)[hole].mean() < 7 and np.ptp(found[hole]) > 8
    assert max(np.abs(np.diff(found, axis=axis)).max() for axis in (0, 1)) < 3


@every_method
def test_units_and_threads_change_nothing(method, gray):
    holes = scattered(gray.shape, 0.3)
    moved = sparsecli.inpaint(gray / 1024 + 280, holes, method=method, jobs=1)
    plain = sparsecli.inpaint(gray * 1.0, holes, method=method, jobs=3)
    assert_allclose((moved - 280) * 1024, plain, atol=1e-2)


def test_masks_as_people_have_them(cli, scratch):
    white = scratch * np.uint8(255)
    write("plain.png", white)
    write("ones.png", scratch * np.uint8(1))
    write("bits.png", scratch)
    write("deep.png", scratch * np.uint16(4000))
    write("red.png", np.dstack([white, 0 * white, 0 * white]))
    write("layer.png", np.dstack([np.full_like(white, 255)] * 3 + [white]))
    write("lossy.jpg", white, quality=70)
    write("inverse.png", ~white)
    write("masks/photo.tif", white)
    np.save("array.npy", scratch)
    Image.fromarray(white).convert("P").save("palette.gif")
    expected = cli("inpaint photo.png --mask plain.png")
    assert expected != cli("denoise photo.png --sigma 0")
    for mask in [
        "ones.png",
        "bits.png",
        "deep.png",
        "red.png",
        "layer.png",
        "lossy.jpg",
        "masks",
        "array.npy",
        "palette.gif",
        "inverse.png --invert-mask",
    ]:
        assert cli(f"inpaint photo.png --mask {mask}") == expected, mask


def test_colour_alpha_and_nan_select_as_a_mask_does(cli, photo, scratch):
    expected = sparsecli.inpaint(photo, scratch)
    marked = np.where(scratch[..., None], np.uint8([0, 255, 1]), photo)
    write("marked.png", marked)
    assert_array_equal(read(BytesIO(cli("inpaint marked.png --mask-color '#00ff01'"))), expected)
    write("clear.png", np.dstack([marked, np.where(scratch, 0, 250).astype("u1")]))
    opaque = read(BytesIO(cli("inpaint clear.png --mask-alpha")))
    assert_array_equal(opaque, np.dstack([expected, np.where(scratch, 255, 250)]))
    np.save("gaps.npy", np.where(scratch[..., None], np.nan, photo))
    assert_allclose(np.load(BytesIO(cli("inpaint gaps.npy"))), expected, atol=0.51)
    write("marked.jpg", marked, quality=95, subsampling=0)
    cli("inpaint marked.jpg --mask-color '#00ff01' --dilate 1 -o fixed.png")
    assert psnr(read("fixed.png"), photo) > 30


def test_dilate_grows_the_mask(photo, scratch):
    grown = binary_dilation(scratch, np.ones((7, 7)))
    assert_array_equal(sparsecli.inpaint(photo, scratch, dilate=3), sparsecli.inpaint(photo, grown))


@pytest.mark.parametrize("level", [60000, 0])
def test_hot_pixels_are_found_and_little_else(gray, level):
    clean = noisy(gaussian_filter(gray * 8.0, 1) + 5000, 10).astype(np.uint16)
    hot = scattered(gray.shape, 0.003)
    found = sparsecli.inpaint(np.where(hot, np.uint16(level), clean), hot_pixels=True)
    assert np.abs(found.astype(int) - clean).max() < 150
    assert np.count_nonzero((found != clean) & ~hot) < 5


def test_one_mask_serves_pages_of_reduced_size(cli, photo, scratch):
    write("mask.png", scratch)
    spoilt = np.where(scratch[..., None], np.uint8(255), photo)
    with tifffile.TiffWriter("pages.tif") as file:
        file.write(spoilt, metadata=None)
        file.write(spoilt[::2, ::2], subfiletype=1, metadata=None)
    cli("inpaint pages.tif --mask mask.png -o out.tif")
    assert psnr(tifffile.imread("out.tif", key=0), photo) > 35
    assert psnr(tifffile.imread("out.tif", key=1), photo[::2, ::2]) > 28


def test_warnings(cli, photo, scratch):
    write("none.png", scratch & False)
    write("mask.png", scratch)
    cli("inpaint photo.png --mask none.png -o copy.png", warns="nothing was selected")
    assert_array_equal(read("copy.png"), photo)
    cli("inpaint photo.png --mask mask.png -o lossy.jpg", warns="lossy")
    cli("inpaint lossy.jpg --mask none.png -o copy.jpg -q")
    assert Path("copy.jpg").read_bytes() == Path("lossy.jpg").read_bytes()


def test_bad_masks_are_named(cli, scratch):
    write("all.png", scratch | True)
    write("masks/other.png", scratch)
    cli.fails("inpaint gray.png --mask all.png -o x.png", "all.png", "120×96", "144×128")
    cli.fails("inpaint photo.png --mask all.png -o x.png", "photo.png", "every pixel")
    cli.fails("inpaint photo.png --mask masks -o x.png", "photo.png", "no mask")
    cli.fails("inpaint photo.png --mask absent.png -o x.png", "absent.png")
    cli.fails("inpaint photo.png --mask-alpha -o x.png", "photo.png", "no alpha")
    cli.fails("inpaint photo.png -o x.png", "--mask", status=2)
    cli.fails("inpaint photo.png --mask-color red -o x.png", "--mask-color", status=2)
    cli.fails("inpaint photo.png --mask all.png -o all.png", "also an input", status=2)


@pytest.mark.parametrize("kind", stuck.KINDS)
def test_hot_pixels_of_any_colour_and_width_go(kind, photo, tissue):
    pairs = [stuck.pair(kind, x, 0.35, seed) for x in (photo, tissue) for seed in range(3)]
    left = sum(np.sum((sparsecli.inpaint(hot, hot_pixels=True) - 1.0 * x) ** 2) for hot, x in pairs)
    before = sum(np.sum((hot - 1.0 * truth) ** 2) for hot, truth in pairs)
    assert left < (0.1 if kind.startswith(("width", "bilinear")) else 0.25) * before


def test_dots_from_demosaicing_go_and_stars_stay(cli, tissue):
    cli(f"inpaint {CASES}/hot.png --hot-pixels -o out.png")
    truth = read(CASES / "hot-truth.png") * 1.0
    left, before = (np.sum((read(x) - truth) ** 2) for x in ("out.png", CASES / "hot.png"))
    assert left < 0.02 * before
    dot = np.zeros(tissue.shape[:2])
    dot[20::25, 20::25] = 1
    dot, night = gaussian_filter(dot, 0.8)[..., None] * 600, tissue / 8
    for stars in (night + dot, (night + dot)[..., 1]):
        assert_array_equal(sparsecli.inpaint(stars, hot_pixels=True)[10:], stars[10:])
    assert abs(sparsecli.inpaint(night + dot * [0.1, 1, 0], hot_pixels=True) - night).max() < 12


@pytest.mark.parametrize("method", ["unrolled", "patch", "texture"])
def test_alpha_is_repaired_and_hidden_colour_is_not_used(cli, method):
    stamped, bar = read(CASES / "stamped.png"), read(CASES / "stamped-mask.png") > 0
    cli(f"inpaint {CASES}/stamped.png --mask {CASES}/stamped-mask.png --method {method} -o out.png")
    assert not read("out.png")[bar, 3].any()
    assert_array_equal(read("out.png")[~bar], stamped[~bar])
    bar[40:56] = True
    other = np.where(stamped[..., 3:] == 0, np.uint8([255, 0, 255, 0]), stamped)
    first, second = (sparsecli.inpaint(x, bar, method=method, axes="YXS") for x in (stamped, other))
    assert_array_equal(first[bar], second[bar])
    assert (first[40:56, 30:66, 3] == 255).all() and not first[40:56, :8, 3].any()


@pytest.fixture
def square():
    return np.pad(np.ones((40, 40), bool), 44)


@pytest.mark.parametrize("name", ["brick", "grass", "gravel"])
def test_texture_has_the_detail_of_the_truth(name, square):
    tiles = [read(path) for path in sorted((SAMPLES / "textures/train" / name).iterdir())]
    truth = np.block([tiles[:2], tiles[1::-1]])[:128, :128]
    found = sparsecli.inpaint(truth * ~square, square, method="texture")
    assert_array_equal(found[~square], truth[~square])
    assert_array_equal(found, sparsecli.inpaint(truth, square, method="texture", jobs=1))
    spreads = [laplace(each * 1.0)[50:78, 50:78].std() for each in (found, truth)]
    assert 0.6 < spreads[0] / spreads[1] < 1.5


def test_texture_carries_an_edge_and_a_pattern_across(square):
    rows, columns = np.indices(square.shape)
    truth = np.where(rows < 30 + columns / 2, 200, 60 + 40 * np.sin(columns))
    assert abs(sparsecli.inpaint(truth, square, method="texture") - truth)[square].mean() < 6


def test_texture_follows_its_formula(coins):
    planes, holes = noisy(np.stack([coins[20:44, 20:46]] * 2), 5), np.zeros((24, 26), bool)
    holes[14:, 15:] = True
    level, rng = texture.Level(planes.copy(), 1, holes, holes), np.random.default_rng(0)
    level.start(None, rng)
    for _ in range(400):
        level.match(rng)
    level.vote(np.ones((8, 8)), 0)
    expected = texture.reference(
        planes, 1, holes, list(zip(*divmod(level.sources, 26), strict=True))
    )
    assert_allclose(level.planes[0], expected[0], atol=1e-2)


def test_the_default_names_texture_for_a_wide_hole(cli, gray, square):
    write("in.png", gray[:, :128])
    write("wide.png", square)
    write("most.png", np.indices(square.shape)[0] > 4)
    cli("inpaint in.png --mask wide.png -o out.png", warns="--method texture")
    cli("inpaint in.png --mask wide.png --method texture -o out.png")
    cli("inpaint in.png --mask most.png --method texture -o out.png", warns="smooth")
