"""Values, colours, planes and frames mean the same after a command as before it."""

import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageSequence

import sparsecli
from helpers import CASES, json_lines, noisy, psnr, read

COPY = "denoise --sigma 0"
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def cases(cli):
    shutil.copytree(CASES / "defaults", ".", dirs_exist_ok=True)


def tiff(name):
    return tifffile.TiffFile(BytesIO(Path(name).read_bytes()))


def test_floats_get_the_values_that_imagej_showed(cli, gray):
    cli(f"{COPY} imagej-signed.tif --depth float -o out.tif")
    assert_array_equal(tiff("out.tif").asarray(), tiff("imagej-signed.tif").asarray() - 32768.0)
    assert b"inf" in cli("compare imagej-signed.tif out.tif")
    assert "cf" not in tiff("out.tif").imagej_metadata
    stack, notes = np.stack([gray, gray // 2]), {"cf": 1, "c0": 3, "c1": 2, "c2": 0.5, "max": 10}
    tifffile.imwrite("in.tif", stack, imagej=True, metadata=notes)
    cli(f"{COPY} in.tif --depth float -o out.tif")
    assert_allclose(tiff("out.tif").asarray(), 3 + 2.0 * stack + 0.5 * (stack * 1.0) ** 2)
    assert tiff("out.tif").imagej_metadata["max"] == 73
    tifffile.imwrite("in.tif", stack, imagej=True, metadata=notes | {"cf": 7})
    cli.fails(f"{COPY} in.tif --depth float -o x.tif", "in.tif", "calibration")


@pytest.mark.parametrize(("depth", "gain"), [("float", 1), ("16", 257)])
def test_deep_colours_are_channels_in_imagej(cli, depth, gain):
    cli(f"{COPY} imagej-rgb-stack.tif --depth {depth} -o out.tif")
    [series] = tiff("out.tif").series
    assert (series.kind, series.axes) == ("imagej", "ZCYX")
    colours = np.moveaxis(tiff("imagej-rgb-stack.tif").asarray(), 3, 1)
    assert_array_equal(series.asarray(), colours * float(gain))


@pytest.mark.parametrize("line", ["denoise --gain 1", "denoise --gain 1 --depth float", "upscale"])
def test_counts_are_counts_however_they_are_shown(cli, line):
    tifffile.imwrite("black.tif", tiff("counts-min-is-white.tif").asarray())
    cli(f"{line} counts-min-is-white.tif -o white.tif | {line} black.tif -o out.tif")
    assert_array_equal(tiff("white.tif").asarray(), tiff("out.tif").asarray())
    assert tiff("white.tif").pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE


def test_a_min_is_white_picture_looks_the_same_in_another_format(cli, gray):
    tifffile.imwrite("in.tif", ~gray, photometric="miniswhite")
    cli(f"{COPY} in.tif -o out.png")
    assert_array_equal(read("out.png"), gray)
    cli(f"{COPY} in.tif --depth float -o floats.tif | {COPY} in.tif -o out.npy")
    cli(f"{COPY} floats.tif --depth 8 --data-range 255 -o back.png")
    for other in ("gray.png", "out.npy", "floats.tif", "back.png"):
        assert b"inf" in cli(f"compare {other} in.tif")
    cli("encode in.tif -d atoms.npz | decode -d atoms.npz --depth float -o out.tif")
    assert psnr(tiff("out.tif").asarray(), ~gray) > 28


def test_twelve_bits_fill_a_png(cli):
    cli(f"{COPY} twelve-bit.tif -o out.png")
    assert_allclose(read("out.png"), tiff("twelve-bit.tif").asarray() * (65535 / 4095), atol=0.5)
    assert json_lines(cli("compare twelve-bit.tif out.png --json"))[0]["psnr"] > 90


def test_ycbcr_is_the_picture_in_any_layout(cli):
    samples = np.moveaxis(tiff("ycbcr-planar.tif").asarray(), 0, 2)
    truth = np.asarray(Image.frombytes("YCbCr", (40, 32), samples.tobytes()).convert("RGB")) * 1.0
    for name, turns in (("planar", 0), ("planar-jpeg", 0), ("turned", -1)):
        cli(f"{COPY} ycbcr-{name}.tif -o out.png")
        assert_allclose(read("out.png"), np.rot90(truth, turns), atol=5)


def test_lab_is_under_d50(cli):
    cli(f"{COPY} lab.tif -o out.png", warns="LAB colours")
    assert_allclose(read("out.png"), read("lab-truth.png") * 1.0, atol=10)
    profiles = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
    managed = ImageCms.profileToProfile(Image.open("lab.tif"), *profiles, outputMode="RGB")
    assert np.abs(read("out.png") * 1.0 - np.asarray(managed)).mean() < 1.5


def test_ome_planes_are_where_tiff_data_says(cli):
    planes = tiff("reordered.ome.tif").asarray()
    cli("denoise reordered.ome.tif --sigma 30 -o out.ome.tif")
    assert tiff("out.ome.tif").series[0].axes == "TCYX"
    assert_array_equal(tiff("out.ome.tif").asarray(), sparsecli.denoise(planes, 30, axes="TCYX"))


@given(st.permutations(range(6)))
def test_ome_planes_may_lie_in_any_order(cli, order):
    head = tiff("reordered.ome.tif").ome_metadata.split("<TiffData")[0].replace('T="4"', 'T="3"')
    blocks = (
        f'<TiffData IFD="{page}" FirstT="{at // 2}" FirstC="{at % 2}"/>'
        for page, at in enumerate(order)
    )
    text = head + "".join(blocks) + "</Pixels></Image></OME>"
    pages = np.ones((6, 32, 40), np.uint16) * np.uint16(order)[:, None, None]
    tifffile.imwrite("in.tif", pages, description=text, metadata=None)
    for data in (cli(f"{COPY} in.tif"), cli(COPY, stdin=Path("in.tif").read_bytes())):
        assert tifffile.imread(BytesIO(data))[..., 0, 0].tolist() == [[0, 1], [2, 3], [4, 5]]


def test_overviews_are_drawn_again(cli, gray):
    cli("upscale overviews.tif --size 80x -o out.tif")
    large, small = (page.asarray() for page in tiff("out.tif").pages)
    assert tiff("out.tif").pages[1].is_reduced and large.shape == (64, 80)
    assert_allclose(small, large.reshape(32, 2, 40, 2).mean(axis=(1, 3)), atol=0.5)
    cli(f"{COPY} overviews.tif -o out.png", warns="reduced copies")
    assert cli("extract overviews.tif") == cli("extract out.png")
    marked = gray.clip(1).copy()
    marked[41:44, 41:60] = 0
    with tifffile.TiffWriter("in.tif") as file:
        file.write(marked)
        file.write(shrunk := np.asarray(Image.fromarray(marked).reduce(4)), subfiletype=1)
    cli("inpaint in.tif --mask-color '#000000' -o out.tif")
    large, small = (page.asarray() for page in tiff("out.tif").pages)
    assert_allclose(small, np.asarray(Image.fromarray(large).reduce(4)) * 1.0, atol=1)
    assert_array_equal(small[12:], shrunk[12:])


def test_a_poster_stays_apart(cli):
    cli(f"{COPY} poster.png -o out.png")
    old, new = Image.open("poster.png"), Image.open("out.png")
    assert new.default_image and new.n_frames == old.n_frames
    for first, second in zip(*map(ImageSequence.Iterator, (old, new)), strict=True):
        assert_array_equal(first, second)
        assert first.info.get("duration") == second.info.get("duration")
    cli(f"{COPY} poster.png -o out.webp", warns="poster")
    assert Image.open("out.webp").n_frames == 2


@pytest.mark.parametrize(("repeats", "plays"), [(None, 1), (0, 0), (2, 3)])
@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_an_animation_plays_as_often(cli, repeats, plays, suffix):
    loop = {} if repeats is None else {"loop": repeats}
    Image.open("once.gif").save("in.gif", save_all=True, **loop)
    cli(f"{COPY} in.gif -o out.{suffix} | {COPY} out.{suffix} -o back.gif")
    assert Image.open(f"out.{suffix}").info["loop"] == plays
    assert Image.open("back.gif").info.get("loop") == repeats


# ---- No-data


def gaps_in(name):
    with rasterio.open(name) as file:
        return file.dataset_mask() == 0


@pytest.mark.parametrize("name", ["geo-4bit.tif", "geo-palette.tif"])
def test_no_data_outlasts_a_change_of_type(cli, name):
    cli(f"upscale {name} -o out.tif")
    assert gaps_in(name).any()
    assert_array_equal(gaps_in("out.tif"), np.kron(gaps_in(name), np.ones((2, 2))))


def test_compare_and_info_pass_over_no_data(cli):
    [scores] = json_lines(cli("compare geo-masked-a.tif geo-masked-b.tif --json"))
    assert scores["psnr"] == pytest.approx(36.3, abs=0.05)
    heights = tiff("geo-heights.tif").asarray()
    [facts] = json_lines(cli("info geo-heights.tif --json"))
    assert facts["min"] == pytest.approx(heights[heights > -9999].min())
    [facts] = json_lines(cli(f"info {CASES}/results/all-nan.tif --json"))
    assert facts["min"] is facts["max"] is None


def test_only_whole_patches_are_extracted(cli):
    patches = np.load(BytesIO(cli("extract geo-heights.tif")))["patches"]
    assert len(patches) == 502 and patches.min() > -9999
    cli.fails("extract geo-heights.tif --patch-size 32", "every patch")
    stack = np.ma.masked_array(np.ones((5, 9, 9)), False)
    stack[0, 0, 0] = np.ma.masked
    assert len(sparsecli.extract(stack, (4, 8, 8), axes="ZYX").patches) == 7


@pytest.mark.parametrize(
    "line",
    [
        "extract",
        "learn --atoms 16 --iterations 3",
        "learn --method pca",
        "learn --method coupled --atoms 8",
        "encode -d atoms.npz | decode -d atoms.npz --format npy",
        "encode -d atoms.npz --solver cd | decode -d atoms.npz --format npy",
        "preprocess --whiten --format npy",
        f"classify predict -m {CASES.parent}/released/v1/pooled.npz",
    ],
)
def test_the_mark_of_no_data_has_no_effect(cli, gray, line):
    results = []
    for mark in (-9999, 7777):
        heights = np.float32(gray)
        heights[20:40, 30:50] = mark
        tifffile.imwrite("in.tif", heights, extratags=[(42113, "s", 0, str(mark))])
        results.append(cli(line.replace(" |", " -q |") + " -q", stdin=Path("in.tif").read_bytes()))
    if "decode" in line:
        results = [np.load(BytesIO(each)) for each in results]
        assert_array_equal(results[0] == -9999, heights == mark)
        results = [each[heights != mark].tobytes() for each in results]
    assert results[0] == results[1]


def test_an_empty_plane_is_filled_from_those_beside_it(cli, gray):
    stack = tifffile.imread(CASES / "results/empty-plane.tif")
    [at] = np.flatnonzero(np.isnan(stack).all(axis=(1, 2)))
    cli(f"inpaint {CASES}/results/empty-plane.tif -o out.tif")
    stack[at] = (stack[at - 1] + stack[at + 1]) / 2
    assert_allclose(tiff("out.tif").asarray(), stack, rtol=1e-6)
    ramp = gray + np.arange(5.0)[:, None, None]
    holes = np.broadcast_to(np.array([0, 1, 1, 0, 1], bool)[:, None, None], ramp.shape)
    assert_allclose(sparsecli.inpaint(ramp * ~holes, holes, axes="TYX"), ramp[[0, 1, 2, 3, 3]])
    cli.fails(f"inpaint {CASES}/results/all-nan.tif -o x.tif", "no data")


# ---- Arrays


def test_an_array_has_alpha_as_its_file_does(cli):
    rgba = read(path := CASES / "results/rgba.png")
    expected = read(BytesIO(cli(f"denoise {path} --sigma 15")))
    assert_array_equal(sparsecli.denoise(rgba, sigma=15), expected)
    assert_array_equal(sparsecli.denoise(rgba / 255, sigma=0.06)[..., 3], rgba[..., 3] / 255)
    patches = np.load(BytesIO(cli(f"extract {path}")))["patches"]
    assert_array_equal(sparsecli.extract(rgba).patches, patches)
    atoms = sparsecli.load("atoms.npz")
    assert_array_equal(sparsecli.decode(sparsecli.encode(rgba, atoms), atoms)[..., 3], rgba[..., 3])


@pytest.mark.parametrize("bands", [2, 4])
def test_a_last_band_that_is_noisy_is_no_alpha(gray, bands):
    clean = np.dstack([gray] * bands)
    found = sparsecli.denoise(np.uint8(noisy(clean, 15).clip(0, 255)), sigma=15)
    assert psnr(found[..., -1], gray) > 29


def test_a_stack_needs_no_axes_unless_it_is_in_doubt(gray):
    stack = noisy(np.stack([gray[:40, :48]] * 10), 15)
    assert_array_equal(sparsecli.denoise(stack, 15), sparsecli.denoise(stack, 15, axes="ZYX"))
    with pytest.raises(sparsecli.SparsecliError, match="axes="):
        sparsecli.denoise(np.zeros((32, 32, 100)))


def test_dropped_pixels_leave_no_data_as_it_is(cli):
    cli("degrade geo-heights.tif --missing 0.9 -o out.tif")
    assert_array_equal(gaps_in("out.tif"), gaps_in("geo-heights.tif"))
