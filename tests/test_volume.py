"""Stacks as volumes and movies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import sparsecli
from helpers import SAMPLES, noisy, psnr, read
from sparsecli.restoration.denoising.stacks import cubes, runs
from sparsecli.restoration.shipped import shipped


def together(stack, **options):
    return sparsecli.denoise(stack, axes="TZYX"[-stack.ndim :], **options)


def one_by_one(stack, **options):
    return np.stack([sparsecli.denoise(plane, **options) for plane in stack])


@pytest.fixture(scope="module")
def still(gray):
    return np.float32([gray[20:84, 40:104]] * 9)


def body(shape):
    field = gaussian_filter(np.random.default_rng(1).standard_normal(shape), 3.5)
    return gaussian_filter(np.where(field > 0, 180.0, 80), 0.7)


@pytest.mark.parametrize("options", [{"sigma": 20}, {}])
def test_a_volume_gains_from_its_depth(options):
    clean = body((26, 40, 40))
    spoilt = noisy(clean, 20)
    assert psnr(together(spoilt, **options), clean) > psnr(one_by_one(spoilt, sigma=20), clean) + 1


def test_unlike_pages_lose_nothing_by_being_one_stack(gray):
    clean = np.stack([np.rot90(gray[:128, :128], turn) for turn in range(4)])
    spoilt = noisy(clean, 25)
    assert psnr(together(spoilt), clean) > psnr(one_by_one(spoilt), clean) - 0.1


def test_a_moving_scene_is_followed(gray):
    clean = np.stack([gray[20 + x : 116 + x, 3 * x : 96 + 3 * x] for x in range(8)])
    spoilt = noisy(clean, 20)
    assert psnr(together(spoilt), clean) > psnr(one_by_one(spoilt), clean) + 1.5


def test_unrelated_pages_leave_no_ghosts():
    photos = [read(path) for path in sorted((SAMPLES / "photos").iterdir())]
    clean = np.stack([np.atleast_3d(photo)[80:176, 80:176, 0] for photo in photos])
    spoilt = noisy(clean, 20)
    pages = zip(together(spoilt, sigma=20), one_by_one(spoilt, sigma=20), clean, strict=True)
    for found, alone, truth in pages:
        assert psnr(found, truth) > psnr(alone, truth) - 0.12


def test_a_flash_keeps_its_height_and_its_frame(still):
    rows, columns = np.indices(still.shape[1:]) % 20 - 10
    movie, spots = still.copy(), np.hypot(rows, columns) <= 1
    movie[4, spots] += 50
    heights = (together(noisy(movie, 10)) - still)[3:6, spots].mean(axis=1) / 50
    assert heights[1] > 0.75 and np.abs(heights[::2]).max() < 0.1


def test_bleaching_and_flicker_are_kept(still):
    rates = still / 10 * np.random.default_rng(0).uniform(0.7, 1.1, (9, 1, 1))
    counts = np.random.default_rng(0).poisson(rates).astype(np.float32)
    found = together(counts)
    assert_allclose(found.mean(axis=(1, 2)), counts.mean(axis=(1, 2)), rtol=0.01)
    assert psnr(found, rates) > psnr(one_by_one(counts), rates) + 2


@pytest.mark.parametrize("options", [{"sigma": 20}, {}])
def test_repeated_noise_is_not_taken_for_the_scene(still, options):
    spoilt = np.stack([noisy(still[0], 20)] * 5)
    alone = psnr(sparsecli.denoise(spoilt[0], **options), still[0])
    assert psnr(together(spoilt, **options), still[:5]) > alone - 0.4


def test_time_and_depth_are_both_used():
    clean = np.stack([body((4, 40, 40))] * 4)
    spoilt = noisy(clean, 25)
    in_depth = np.stack([together(volume, sigma=25) for volume in spoilt])
    in_time = np.stack([together(spoilt[:, z], sigma=25) for z in range(4)], axis=1)
    best = max(psnr(each, clean) for each in (in_depth, in_time))
    assert psnr(together(spoilt, sigma=25), clean) > best + 0.5


def test_nan_and_blank_planes_stay_and_threads_change_nothing(still):
    spoilt = noisy(still, 20)
    spoilt[2, 10:20, 10:20], spoilt[6] = np.nan, 0
    found = together(spoilt, jobs=1)
    assert_array_equal(found, together(spoilt, jobs=3))
    assert_array_equal(np.isnan(found), np.isnan(spoilt))
    assert not found[6].any() and psnr(found[[1, 5, 7]], still[:3]) > 30


def test_runs_follow_their_formula(still):
    # With a told gain there are no cubes, and in a bright, flat-lit scene the levels are even.
    spoilt = noisy(still[:4] + 1e4, 20)
    options = {"gain": 400 / float(spoilt.mean()), "dictionary": shipped("denoise-gray-real")}

    def clean(plane):
        return (
            sparsecli.denoise(plane - plane.mean() + spoilt.mean(), **options)
            + plane.mean()
            - spoilt.mean()
        )

    expected = runs.reference(spoilt, clean)
    apart = np.abs(one_by_one(spoilt, **options) - expected).mean()
    assert np.abs(together(spoilt, **options) - expected).mean() < apart / 3


def test_cubes_follow_their_formula():
    guide = noisy(body((12, 16, 18)) / 20, 0.2)
    spoilt = noisy(guide, 1, seed=1)
    found = cubes.regress(spoilt[None], guide[None], np.ones(guide.shape, bool))[0]
    # The kernel takes up to an eighth fewer cubes than it is asked for.
    assert np.std(found - cubes.reference(spoilt, guide)) < 0.05
