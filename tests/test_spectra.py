"""Many channels as one signal."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import sparsecli
from helpers import SAMPLES, noisy, psnr, read, stack_case
from sparsecli.restoration.denoising import spectra


def together(cube, **options):
    return sparsecli.denoise(cube, axes="CYX", **options)


@pytest.fixture(scope="module")
def pictures():
    photos = [np.atleast_3d(read(path)) for path in sorted((SAMPLES / "photos").iterdir())]
    return np.float32([x[at : at + 64, 80:144, 0] for at in (40, 110) for x in photos])


@pytest.fixture(scope="module")
def cube(pictures):
    return np.tensordot(np.random.default_rng(0).random((16, 2)), pictures[:2], 1)


def test_a_cube_loses_its_noise_and_keeps_what_few_bands_show(cli):
    path, measured, truth = stack_case("cube")
    cli(f"denoise {path} --axes CYX -o out.tif --report report.json")
    errors = tifffile.imread("out.tif") - truth
    assert errors.std() < 0.22 * np.std(measured - truth)
    for band, others in ((21, [17, 25]), (45, [44, 46])):
        own = truth[band] - truth[others].mean(axis=0)
        own -= np.median(own)
        place = own > own.max() / 2
        assert abs(errors[band][place].mean()) < 0.25 * own[place].mean()
    sigmas = [each["sigma"] for each in json.loads(Path("report.json").read_text())["pages"]]
    assert_allclose(sigmas, np.std(measured - truth, axis=(1, 2)), rtol=0.12)


def test_the_formula(cube):
    spoilt = noisy(cube / 15, 1)
    expected = spectra.reference(spoilt, 2, lambda image: sparsecli.denoise(image, 1))
    assert np.std(together(spoilt, sigma=1) - expected) < 0.06


def test_unrelated_stains_are_denoised_alone(pictures):
    spoilt = noisy(pictures, 15)
    assert_array_equal(together(spoilt), together(spoilt, method="combined"))


def test_what_one_band_shows_does_not_bleed(cube):
    spoilt, spot = noisy(cube, 15), np.zeros(cube.shape)
    spot[5, 30:35, 30:35] = 45
    shares = (together(spoilt + spot) - together(spoilt))[:, 30:35, 30:35].mean(axis=(1, 2)) / 45
    assert shares[5] > 0.8 and np.abs(np.delete(shares, 5)).max() < 0.05


def test_an_odd_spectrum_stays_though_no_band_shows_it_surely(pictures):
    rng = np.random.default_rng(0)
    spoilt = noisy(rng.random((100, 1, 1)) * pictures[0], 15)
    blob = np.exp(-np.square(np.indices((64, 64)) - 30).sum(axis=0) / 4.5)
    thing = rng.choice([-9, 9], (100, 1, 1)) * blob
    assert np.vdot(together(spoilt + thing) - together(spoilt), thing) > 0.7 * np.vdot(thing, thing)


def test_few_photons_keep_their_means(cube):
    counts = np.random.default_rng(0).poisson(rates := cube / 50).astype(np.float32)
    found = together(counts)
    assert_allclose(found.mean(axis=(1, 2)), counts.mean(axis=(1, 2)), rtol=0.01)
    assert psnr(found, rates) > psnr(together(counts, method="combined"), rates) + 2


def test_sparse_stains_gain_though_few_share_a_shape():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((96, 96))
    kinds = rng.integers(0, 3, (6, 6))[rows // 16, columns // 16]
    cells = np.hypot(rows % 16 - 8, columns % 16 - 8) < 5
    rates = gaussian_filter([1.0 * cells * (kinds == x % 3) for x in range(15)], (0, 1, 1)) + 0.05
    counts = rng.poisson(rates).astype(np.float32)
    assert psnr(together(counts), rates) > psnr(together(counts, method="combined"), rates) + 2


def test_dead_bands_and_gaps_stay_and_threads_change_nothing(cube):
    spoilt = noisy(cube, 15)
    spoilt[0], spoilt[3], spoilt[7] = 0, 77, np.nan
    spoilt[:, :8, :20] = spoilt[9, 30:40, 30:40] = np.nan
    found = together(spoilt, jobs=1)
    assert_array_equal(found, together(spoilt, jobs=3))
    assert_array_equal(found[[0, 3, 7]], spoilt[[0, 3, 7]])
    assert_array_equal(np.isnan(found), np.isnan(spoilt))
    assert np.nanstd((found - cube)[8:]) < 4.5


@pytest.mark.parametrize("height", [600, 6e4, 1e30])
def test_cosmic_rays_stay_in_their_bands_and_spoil_nothing(cube, height):
    spoilt, is_hit = noisy(cube, 15), np.random.default_rng(1).random(cube.shape) < 3e-4
    errors = together(spoilt + np.float32(height) * is_hit) - cube
    assert errors[is_hit].mean() > 0.9 * height
    assert errors[~is_hit].std() < 1.2 * np.std(together(spoilt) - cube)


def test_channels_may_lie_along_any_axis(cube):
    spoilt = noisy(cube, 15)
    last = sparsecli.denoise(np.moveaxis(spoilt, 0, -1))
    assert_allclose(np.moveaxis(last, -1, 0), together(spoilt), atol=0.01)


def test_a_deep_stack_is_joined_along_the_axis_that_tells_more(cube, pictures):
    changing = noisy(np.stack([np.rot90(cube, turn, (1, 2)) for turn in range(3)]), 15)
    assert_array_equal(sparsecli.denoise(changing, axes="TCYX")[1], together(changing[1]))
    stains = noisy(np.stack([pictures[:5]] * 3), 15)
    alone = sparsecli.denoise(stains[:, 1], axes="TYX")
    assert_array_equal(sparsecli.denoise(stains, axes="TCYX")[:, 1], alone)


@settings(max_examples=12)
@given(st.integers(5, 9), st.integers(12, 24), st.sampled_from([1e-20, 1, 1e20]), st.booleans())
def test_any_small_cube_gets_cleaner(pictures, bands, side, scale, has_twins):
    clean = np.linspace(1, 2, bands)[:, None, None] * pictures[0, :side, :20]
    spoilt = noisy(clean, 20)
    if has_twins:
        clean[1], spoilt[1] = clean[0], spoilt[0]
    assert np.std(together(spoilt * scale) / scale - clean) < 15
