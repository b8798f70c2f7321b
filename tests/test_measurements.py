"""Faint points, brief events and still scenes, which must come out as they were measured."""

import numpy as np
import pytest
import tifffile
from scipy.ndimage import binary_dilation, gaussian_filter, maximum_filter, shift

import sparsecli
from helpers import noisy, psnr, stack_case


def peaks_of(light, least):
    return (light == maximum_filter(light, 5, axes=(-2, -1))) & (light > least)


def around(points, radius):
    disc = np.hypot(*np.indices((2 * radius + 1,) * 2) - radius) <= radius
    return binary_dilation(points, disc)


def test_stars_keep_their_light(cli):
    path, measured, truth = stack_case("stars")
    cli(f"denoise {path} --depth float -o out.tif")
    found, measured, truth = (x - 1000 for x in (tifffile.imread("out.tif"), measured, truth))
    for low, high, least in (30, 45, 0.85), (45, 80, 0.93), (80, 200, 0.96), (200, 400, 0.98):
        near = around(peaks_of(truth, low) & (truth < high), 3)
        assert least < found[near].sum() / measured[near].sum() < 1.05
    sky = ~around(truth > 1, 3)
    assert found[sky].std() < 0.15 * measured[sky].std()


def test_deblurring_keeps_faint_points_on_a_scene(gray):
    points = (np.indices((128, 128)) % 32 == 16).all(axis=0)
    scene, light = gaussian_filter(gray[:128, :128] / 3, 3), 160
    blurred = noisy(gaussian_filter(scene + light * points, 1), 5)
    found = sparsecli.deblur(blurred, gaussian=1, exact=True) - scene
    assert 0.8 < found[around(points, 3)].sum() / (light * points.sum()) < 1.2


def test_spots_of_one_frame_keep_their_height():
    _, measured, truth = stack_case("spikes")
    ground, found = np.median(truth, axis=0), sparsecli.denoise(measured, axes="TYX")
    spots = truth - ground > 15  # Half of their height.
    height = (truth - ground)[spots].mean()
    assert 0.9 < (found - ground)[spots].mean() / height < 1.1
    assert abs((found - truth)[1:][spots[:-1]].mean()) < 0.06 * height
    assert np.std(found - truth) < 0.2 * np.std(measured - truth)


@pytest.mark.parametrize("name", ["still-smooth", "still-photo"])
def test_a_still_scene_is_as_clean_as_its_mean(name):
    _, measured, truth = stack_case(name)
    best = psnr(sparsecli.denoise(measured.mean(axis=0)), truth)
    assert psnr(sparsecli.denoise(measured, axes="TYX"), truth) > best - 1


def test_more_frames_are_better(gray):
    clean = gray[20:84, 40:104]
    movie = noisy(np.float32([clean] * 32), 20)
    few, many = (psnr(sparsecli.denoise(x, axes="TYX"), clean) for x in (movie[:8], movie))
    assert many > few + 3


def test_drift_by_fractions_of_a_pixel_is_followed(gray):
    scene = gaussian_filter(gray * 1.0, 0.6)
    still, moving = (
        np.stack([shift(scene, (speed * x, -speed * x))[16:112, 16:112] for x in range(12)])
        for speed in (0, 0.37)
    )
    scores = [psnr(sparsecli.denoise(noisy(x, 20), axes="TYX"), x) for x in (still, moving)]
    assert scores[1] > scores[0] - 2.3


def test_small_planes():
    _, measured, truth = stack_case("small-planes")
    assert psnr(sparsecli.denoise(measured, axes="TYX"), truth) > psnr(measured, truth) + 15
