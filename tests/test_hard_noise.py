"""Noise that is easy to misjudge, and light that is easy to lose."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_erosion, gaussian_filter

import sparsecli
from helpers import CASES, as_bytes, json_lines, noisy, psnr, read, write
from sparsecli.noise.description import Noise
from sparsecli.noise.detector import Detector
from sparsecli.noise.photons import anscombe, inverse_anscombe, photon_line
from sparsecli.noise.simulation.camera import Camera
from sparsecli.restoration.denoising.checking import measure_again
from sparsecli.restoration.priors import LocalNoise, model_prior, shipped_prior
from sparsecli.restoration.shipped import shipped

NOISE = CASES / "noise"


def case(name):
    """An input and its truth."""
    load = tifffile.imread if name.endswith(".tif") else read
    return load(NOISE / name), load(NOISE / name.replace(".", "-truth.").replace(".jpg", ".png"))


def gain(found, spoilt, truth, where=...):
    return psnr(found[where], truth[where]) - psnr(spoilt[where], truth[where])


@pytest.mark.filterwarnings("ignore:next to no noise")
@pytest.mark.parametrize("name", ["gravel", "grass"])
def test_texture_is_not_noise_but_noise_on_it_is(name):
    clean, spoilt = read(NOISE / f"{name}.png"), read(NOISE / f"{name}-noisy.png")
    assert psnr(sparsecli.denoise(clean) + 1e-3, clean) > 40
    assert gain(sparsecli.denoise(spoilt), spoilt, clean) > 2


def test_faint_white_noise_is_found(tissue):
    spoilt = noisy(tissue, 4)
    assert gain(sparsecli.denoise(spoilt), spoilt, tissue) > 2


def test_few_photons_keep_their_light_as_integers():
    counts, truth = case("few-photons.tif")
    found = sparsecli.denoise(counts)
    assert found.dtype == counts.dtype and found.mean() == pytest.approx(counts.mean(), rel=0.02)
    assert gain(*(gaussian_filter(np.float32(x), 2) for x in (found, counts)), truth) > 1.5


@pytest.mark.parametrize(("options", "loss"), [({"gain": 3, "offset": 100}, 0.15), ({}, 0.3)])
def test_photon_noise_goes_as_well_as_after_anscombes_transform(coins, options, loss):
    counts = np.random.default_rng(0).poisson(light := coins / 6)
    stable = sparsecli.denoise(2 * np.sqrt(counts + 3 / 8), sigma=1)
    found = (sparsecli.denoise(3.0 * counts + 100, **options) - 100) / 3
    assert psnr(found, light) > psnr(stable**2 / 4 - 1 / 8, light) - loss


def test_values_below_no_photons_are_not_lost():
    photons = np.array([-500, -3, 0])
    assert_allclose(inverse_anscombe(anscombe(photons)), photons, atol=1e-9)


def test_the_line_of_a_known_detector_is_found_again(coins):
    counts = np.random.default_rng(0).poisson(coins[None] / 6)
    line = photon_line(Detector(3, 100, read_noise=6).noise_in(3.0 * counts + 100))
    assert_allclose(line, (3, 100 - 6**2 / 3, 1), rtol=1e-4)
    assert photon_line(Detector(1).noise_in(counts // 40)).share == 0


@pytest.mark.parametrize("shape", [(96, 96), (96, 96, 3)])
@pytest.mark.parametrize("rate", [0.1, 0.5, 1, 2])
def test_evenly_lit_counts_keep_their_light(shape, rate):
    counts = np.random.default_rng(0).poisson(rate, shape).astype(np.float32)
    found = sparsecli.denoise(counts)
    assert found.mean() == pytest.approx(counts.mean(), rel=0.02)
    assert found.std() < counts.std() / 3


def test_crushed_shadows_stay_black():
    spoilt, truth = case("crushed.png")
    found = sparsecli.denoise(spoilt)
    assert found[truth == 0].mean() < 1.5
    assert psnr(found, truth) > psnr(sparsecli.denoise(spoilt, 20), truth) - 0.5


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_bars_do_not_hide_the_noise(axes):
    spoilt, truth = case("letterbox-white.png")
    picture = spoilt.any(axis=(1, 2))
    found, bare = (
        sparsecli.denoise(each.transpose(axes)).transpose(axes)
        for each in (spoilt, spoilt[picture])
    )
    assert gain(bare, spoilt[picture], truth[picture]) > 5
    assert psnr(found[picture], truth[picture]) > psnr(bare, truth[picture]) - 0.3
    assert not found[~picture].any()


@pytest.mark.parametrize("name", ["bright-stars.tif", "saturated.tif"])
def test_bright_things_do_not_hide_the_noise(name):
    spoilt, truth = (np.float32(each) for each in case(name))
    found, ground = sparsecli.denoise(spoilt), truth < 1100
    assert gain(found, spoilt, truth, ground) > 15
    assert gain(found, spoilt, truth, binary_erosion(ground, iterations=4, border_value=1)) > 17
    assert np.abs(found - spoilt).max() < 80


def test_noise_may_grow_where_an_image_is_bright():
    spoilt, truth = case("radiograph.tif")
    found = sparsecli.denoise(spoilt)
    assert gain(found, spoilt, truth, truth > np.median(truth)) > 13
    assert gain(found, spoilt, truth, truth <= np.median(truth)) > 5


@pytest.mark.parametrize("name", ["same.jpg", "same.png"])
def test_the_format_does_not_matter(cli, name):
    cli(f"denoise {NOISE / name} -o out.png")
    assert psnr(read("out.png"), case(name)[1]) > 37.2


def test_speckle_is_removed_better_than_by_any_blur(coins):
    light = 30 ** gaussian_filter(coins / 255, 1.5)
    spoilt = np.log(light * np.random.default_rng(0).exponential(size=light.shape))
    truth = np.log(light) - np.euler_gamma
    blurs = (psnr(gaussian_filter(spoilt, width), truth) for width in np.arange(1, 6, 0.5))
    assert psnr(sparsecli.denoise(spoilt), truth) > max(blurs)


@pytest.mark.parametrize("axis", [0, 1])
def test_noise_that_rows_or_columns_share_is_found_and_removed(coins, axis):
    offsets = np.expand_dims(noisy(np.zeros(coins.shape[1 - axis]), 6, seed=1), axis)
    left = sparsecli.denoise(noisy(coins, 12) + offsets) - coins
    assert np.diff(left.mean(axis)).std() < 0.6 * np.diff(offsets.ravel()).std()


def test_a_photograph_gets_back_the_light_that_noise_took(tissue):
    rng = np.random.default_rng(1)
    camera = replace(Camera.random(rng), photon=0.01, read_noise=0.3, toe=0.002, contrast=0)
    shot = camera.develop(np.moveaxis(tissue, -1, 0) / np.float32(400), rng)
    spoilt, scene = (np.moveaxis(each, 0, -1) for each in (shot.noisy, shot.clean))
    before, after = (np.mean(x - scene) for x in (spoilt, sparsecli.denoise(as_bytes(spoilt))))
    assert before < -1.5 and abs(after) < 0.6 * abs(before)


@pytest.mark.parametrize(("error", "least"), [(0.6, 8), (1, 12)])
def test_an_estimate_is_measured_again(coins, error, least):
    grain = gaussian_filter(noisy(np.zeros(coins.shape), 1), 0.6)
    planes = (coins + 12 * grain / grain.std())[None]
    first = replace(Noise.white(12 * error), doubt=0.2)
    second = measure_again(planes, first)(first)
    assert least <= second.sigma < 13.5
    assert second.spectrum[0, 2, 2] > 1.05 * second.spectrum[0, 4, 4]


def test_grain_gives_back_brightness_noise_without_its_colour(cli, tissue):
    spoilt = noisy(tissue.clip(60, 190), 10)
    clean, grainy = (sparsecli.denoise(spoilt, 10, grain=share) for share in (0, 0.3))
    expected = 0.3 * (spoilt - clean).mean(axis=2, keepdims=True)
    assert_allclose(grainy - clean, np.broadcast_to(expected, clean.shape), atol=1e-3)
    for share in (-0.1, 1.5, "nan"):
        cli.fails(f"denoise gray.png --grain {share} -o out.png", "--grain", status=2)


def test_python_is_told_what_the_report_says(cli, coins):
    write("counts.png", counts := as_bytes(np.random.default_rng(0).poisson(coins / 4) * 3))
    cli("denoise counts.png -o out.png --report report.jsonl")
    [report], found = json_lines(Path("report.jsonl").read_text()), sparsecli.estimate_noise(counts)
    assert (found.source, found.noise) == (report["source"], report["noise"]) == ("photon", "white")
    assert found.sigma == pytest.approx(report["sigma"])
    values, sigmas = np.transpose(found.sigma_by_brightness)
    assert_allclose(sigmas, np.sqrt(3 * values), rtol=0.35)
    assert sigmas[-1] > 1.5 * sigmas[0]
    stains = np.stack([noisy(coins, 10), noisy(coins, 30)])
    assert_allclose(
        sparsecli.estimate_noise(stains, axes="CYX").sigma_by_channel, [10, 30], rtol=0.1
    )


def test_the_result_passes_smoothly_from_the_white_model_to_the_real_one(coins):
    planes = np.float32(noisy(coins, 20))[None]
    white = LocalNoise.white(planes, 20)
    doubted = (replace(white.description, doubt=x) for x in np.linspace(0, 0.15, 16))
    results = np.array([shipped_prior(planes, replace(white, description=x)) for x in doubted])
    assert_array_equal(results[0], model_prior(shipped("denoise-gray"))(planes, white))
    steps = np.diff(results, axis=0).std(axis=(1, 2, 3))
    assert steps.max() < 0.25 * (results[-1] - results[0]).std()
