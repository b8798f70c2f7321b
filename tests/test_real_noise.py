"""Denoising with no options, on the noise that files really have."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.fft import dctn
from scipy.ndimage import gaussian_filter
from skimage import data as bundled

import sparsecli
from helpers import ROOT, SAMPLES, as_bytes, json_lines, noisy, psnr, read, write
from sparsecli import SparsecliWarning
from sparsecli.noise.jpeg import Quantisation

CASES = ROOT / "tests/cases/noise"


@pytest.fixture(scope="module")
def scene():
    return read(SAMPLES / "photos/cameraman.png")


@pytest.fixture(scope="module")
def coffee():
    return read(SAMPLES / "photos/coffee.png")


def best_blur(spoilt, clean):
    widths = np.arange(0.5, 4.1, 0.25)
    return max(psnr(gaussian_filter(np.float32(spoilt), width), clean) for width in widths)


def report():
    [line] = json_lines(Path("report.jsonl").read_text())
    return line


@pytest.mark.parametrize(("sigma", "loss"), [(6, 0.25), (25, 0.1), (60, 0.1)])
def test_white_noise_is_measured(cli, scene, sigma, loss):
    np.save("noisy.npy", noisy(scene, sigma))
    cli("denoise noisy.npy -o clean.npy --report report.jsonl")
    assert report()["sigma"] == pytest.approx(sigma, rel=0.08) and report()["noise"] == "white"
    told = sparsecli.denoise(noisy(scene, sigma), sigma)
    assert psnr(np.load("clean.npy"), scene) > psnr(told, scene) - loss


def test_channels_may_differ_in_their_noise(cli, coffee):
    np.save("noisy.npy", noisy(coffee, np.array([30, 16, 22])))
    cli("denoise noisy.npy -o clean.npy --report report.jsonl")
    assert_allclose(report()["sigma_by_channel"], [30, 16, 22], rtol=0.2)


@pytest.mark.parametrize("name", ["text", "brick", "gravel", "cameraman", "coffee"])
def test_clean_images_are_left_alone_with_a_warning(cli, name):
    if name in ("brick", "gravel"):
        write("clean.png", getattr(bundled, name)()[:200, :200])
    else:
        write("clean.png", read((CASES if name == "text" else SAMPLES / "photos") / f"{name}.png"))
    cli("denoise clean.png -o out.png", warns="--sigma")
    assert psnr(read("out.png") + 1e-3, read("clean.png")) > 42
    with pytest.warns(SparsecliWarning, match="`sigma`"):
        sparsecli.denoise(read("clean.png"))


@pytest.mark.parametrize(
    ("name", "detector"),
    [("low-counts", "--gain 1"), ("few-cells", "--gain 4 --offset 100 --sigma 1")],
)
@pytest.mark.parametrize("told", [False, True])
def test_few_photons_beat_a_blur_and_keep_their_mean(cli, name, detector, told):
    counts, truth = (tifffile.imread(CASES / f"{name}{end}.tif") for end in ("", "-truth"))
    cli(f"denoise {CASES / name}.tif {detector * told} --depth float -o out.tif")
    found, black = tifffile.imread("out.tif"), truth.min()
    assert psnr(found, truth) > best_blur(counts, truth) - 0.3
    assert found.mean(dtype=float) - black == pytest.approx(counts.mean() - black, rel=0.02)


def test_small_counts_keep_their_mean_when_they_are_rounded(cli):
    cli(f"denoise {CASES / 'low-counts.tif'} -o out.tif")
    counts = tifffile.imread(CASES / "low-counts.tif")
    assert tifffile.imread("out.tif").mean() == pytest.approx(counts.mean(), rel=0.02)


@pytest.mark.parametrize("peak", [2, 30])
@pytest.mark.parametrize("options", [{}, {"gain": 1}])
def test_dim_regions_keep_their_mean(scene, peak, options):
    rate = scene / 255 * peak
    counts = np.random.default_rng(0).poisson(rate).astype(np.float32)
    found, dim = sparsecli.denoise(counts, **options), gaussian_filter(rate, 6) < peak / 10
    assert psnr(found, rate) > psnr(sparsecli.denoise(counts, np.sqrt(rate.mean())), rate) + 0.2
    assert found[dim].mean() == pytest.approx(counts[dim].mean(), rel=0.03)


def test_a_detector_has_the_variance_that_is_stated(cli):
    rng, rates = np.random.default_rng(0), np.repeat([10, 90], 64) * np.ones((96, 1))
    np.save("frame.npy", 4 * rng.poisson(rates) + rng.normal(100, 6, rates.shape))
    cli("denoise frame.npy --gain 4 --offset 100 --sigma 6 -o out.npy --report report.jsonl")
    sigmas = [report()["sigma_by_brightness"][end][1] for end in (0, -1)]
    assert_allclose(sigmas, np.sqrt([16 * 10 + 36, 16 * 90 + 36]), rtol=0.05)


def test_stains_do_not_bleed_into_one_another():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((128, 128))
    rates = np.dstack([20 * (np.sin(rows / 5) > 0.5) + 0.3, 4 + 4 * np.sin(columns / 7), 0 * rows])
    found = sparsecli.denoise(rng.poisson(rates).astype(np.float32))
    assert not found[..., 2].any() and np.std(found[..., 1] - rates[..., 1]) < 0.4


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_scale_bar_does_not_hide_the_noise(gray, value):
    clean, spoilt = np.float32(gray), noisy(gray, 15)
    clean[100:116, 10:60] = spoilt[100:116, 10:60] = value
    assert psnr(sparsecli.denoise(spoilt), clean) > psnr(spoilt, clean) + 6


def test_noise_on_a_clean_ground_is_found():
    page, truth = (read(CASES / f"plain-ground{end}.png") for end in ("", "-truth"))
    rows, columns = (np.flatnonzero(np.atleast_3d(page != truth).any(x)) for x in ((1, 2), (0, 2)))
    photo = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    found = sparsecli.denoise(page)
    assert psnr(found[photo], truth[photo]) > psnr(sparsecli.denoise(page[photo]), truth[photo]) - 1
    assert np.abs(found - np.float32(page))[: max(rows[0] - 16, 1)].max() <= 1


@pytest.mark.parametrize("factor", [2, 4])
def test_enlarged_noise_is_removed(photo, factor):
    size = (photo.shape[1] * factor, photo.shape[0] * factor)
    spoilt, clean = (
        np.asarray(Image.fromarray(x).resize(size)) for x in (as_bytes(noisy(photo, 12)), photo)
    )
    assert psnr(sparsecli.denoise(spoilt), clean) > psnr(spoilt, clean) + 2.5


def test_jpeg_blocks_go(cli):
    truth, blocks = read(CASES / "blocks-truth.png"), read(CASES / "blocks.jpg")
    cli(f"denoise {CASES / 'blocks.jpg'} -o out.png")
    assert psnr(read("out.png"), truth) > psnr(blocks, truth) + 0.7
    write("again.png", blocks)
    assert cli("denoise again.png --jpeg-quality 20") == Path("out.png").read_bytes()


def test_a_damaged_table_does_not_stop_denoising(cli, gray):
    Image.fromarray(as_bytes(noisy(gray, 15))).save(file := BytesIO(), "JPEG", quality=90)
    data = bytearray(file.getvalue())
    data[data.index(b"\xff\xdb") + 5 + 63] = 0
    Path("damaged.jpg").write_bytes(data)
    cli("denoise damaged.jpg -o out.png")
    assert psnr(read("out.png"), gray) > psnr(read("damaged.jpg"), gray) + 3


def test_a_change_is_held_within_the_steps_of_the_files_grid():
    table = Quantisation(np.arange(1, 65), unit=2, origin=(3, 5))
    change = noisy(np.zeros((30, 30)), 1000)
    allowed = change - table.excess(change[None], 1, corner=(-8, 2))
    cosines = dctn(allowed[3:11, 3:11], norm="ortho").ravel()
    assert np.all(np.abs(cosines) <= table.steps) and np.median(np.abs(cosines) / table.steps) > 0.5


def test_chroma_scales_the_removal_of_colour_noise(photo):
    spoilt = noisy(np.clip(photo, 60, 190), 10)

    def colour_taken(chroma):
        taken = spoilt - sparsecli.denoise(spoilt, 10, chroma=chroma)
        assert taken.mean(axis=2).std() > 3
        return (taken[..., 0] - taken[..., 2]).std()

    none, half, usual, double = map(colour_taken, (0, 0.5, 1, 2))
    assert none < 0.2 and half == pytest.approx(usual / 2, rel=0.05) and double > usual


def test_a_preview_shows_what_the_whole_run_gives(cli, scene):
    write("noisy.png", as_bytes(noisy(scene, 20)))
    assert not cli("denoise noisy.png --preview alone.png --region 30,40,200,180")
    cli("denoise noisy.png --preview both.png --region 30,40,200,180 -o out.png")
    assert_array_equal(sheet := read("alone.png"), read("both.png"))
    panels = [sheet[:180, left : left + 200, 0] for left in range(0, 5 * 208, 208)]
    assert_array_equal(panels[0], read("noisy.png")[40:220, 30:230])
    assert psnr(panels[2], read("out.png")[40:220, 30:230]) > 42
    assert np.all(np.diff([np.std(panels[0] - np.float32(each)) for each in panels]) > 0)
    cli("denoise noisy.png photo.png --sigma 5 --preview sheets")
    assert {path.name for path in Path("sheets").iterdir()} == {"noisy.png", "photo.png"}


@pytest.mark.parametrize("line", ["denoise dim.png --preview", "compare dim.png dim.png -o"])
def test_pictures_of_dim_16_bit_data_are_visible(cli, gray, line):
    write("dim.png", (noisy(gray, 15) + 400).astype(np.uint16))
    cli(f"{line} picture.png")
    assert read("picture.png")[:128, :144].std() > 30


@pytest.mark.parametrize(
    "options",
    [
        "--gain 0",
        "--gain -2",
        "--offset 100",
        "--gain 1 --offset nan",
        "--chroma -1",
        "--jpeg-quality 0",
        "--sigma 5 --jpeg-quality 50",
        "--region 0,0,8,8",
        "--preview p.png --region 100,0,45,8",
        "--preview p.png --region 1,2,3",
    ],
)
def test_impossible_options_are_usage_errors(cli, options):
    cli.fails(f"denoise gray.png {options} -o out.png", options.split()[-2], status=2)


def test_real_cameras_and_microscopes(cli, public_data):
    for stem, gain in (("Canon80D_8_8_12800_printer_11", 2), ("Sony_4_200_3200_door_10", 2)):
        shot, mean = (public_data / f"camera-jpeg/{stem}_{end}.JPG" for end in ("real", "mean"))
        cli(f"denoise {shot} -o out.png")
        assert psnr(read("out.png"), read(mean)) > psnr(read(shot), read(mean)) + gain
    for stem in ("Confocal_FISH", "WideField_BPAE_B"):
        frame, mean = (read(public_data / f"microscope/{stem}_{end}.png") for end in (1, "mean"))
        assert psnr(sparsecli.denoise(np.float32(frame)), mean) > best_blur(frame, mean)


@pytest.mark.parametrize("number", [0, 6, 12])
def test_a_phone_picture_in_black_and_white_is_denoised(public_data, number):
    shot, truth = (
        np.asarray(Image.open(sorted(public_data.glob(f"phone/*_{end}.png"))[number]).convert("L"))
        for end in ("real", "mean")
    )
    assert psnr(sparsecli.denoise(shot), truth) > psnr(shot, truth) + 8
