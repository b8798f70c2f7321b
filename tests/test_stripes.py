"""What a sensor's columns or rows have of their own."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import sparsecli
from helpers import SAMPLES, noisy, psnr, read, stack_case
from sparsecli.restoration.denoising.stripes import without_stripes


@pytest.fixture(scope="module")
def scene():
    return noisy(read(SAMPLES / "photos/coffee.png")[:192, :192, 1] * 0.7 + 40, 3)


def even(image):
    return without_stripes(image[None], "columns")[0]


def offsets(seed=1):
    return np.random.default_rng(seed).standard_normal(192)


@pytest.mark.parametrize(("direction", "gain"), [("columns", 12.5), ("rows", 11)])
def test_stripes_go(cli, direction, gain):
    path, measured, truth = stack_case(direction)
    cli(f"denoise {path} --stripes {direction} --depth float -o out.tif")
    assert psnr(tifffile.imread("out.tif"), truth) > psnr(measured, truth) + gain


def test_a_line_and_an_edge_along_the_stripes_stay():
    _, measured, truth = stack_case("pole")
    errors = (sparsecli.denoise(measured, stripes="columns") - truth) / 70
    line = errors[:, 40] - errors[:, [38, 42]].mean(axis=1)
    edge = errors[:, 91:94].mean(axis=1) - errors[:, 86:89].mean(axis=1)
    for part in (line[22:78], line[90:], edge[136:], edge[:128]):
        assert abs(part.mean()) < 0.1


def test_a_long_pole_and_an_edge_from_top_to_bottom_stay(scene):
    truth = scene.copy()
    truth[:130, 60] += 70
    truth[:, 120:] += 70
    errors = (even(truth + 3 * offsets()) - truth).mean(axis=0)
    assert np.abs(errors[[60, 119, 120]]).max() < 7


def test_gains_go_too(scene):
    ramp = scene / 8 + np.linspace(0, 200, 192)[:, None]
    striped = ramp * (1 + 0.05 * offsets())
    assert np.std(np.diff(even(striped) - ramp)) < np.std(np.diff(striped - ramp)) / 4


@pytest.mark.parametrize("stuck", [0, 255])
def test_a_dead_column_is_mended(scene, stuck):
    image = scene.copy()
    image[:, 77] = stuck
    assert np.abs(even(image) - scene)[:, 77].mean() < 8


def test_an_image_without_stripes_hardly_changes(scene):
    assert np.std(sparsecli.denoise(scene, stripes="rows") - sparsecli.denoise(scene)) < 0.3


def test_each_frame_has_its_own_stripes_and_gaps_stay(scene):
    movie = np.stack([noisy(scene, 4, seed) + 8 * offsets(seed + 9) for seed in range(3)])
    movie[1, 20:40, 20:40] = np.nan
    found = sparsecli.denoise(movie, axes="TYX", stripes="columns")
    assert_array_equal(np.isnan(found), np.isnan(movie))
    assert np.nanstd(np.diff(np.nanmean(found - scene, axis=1))) < 2


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 40), st.integers(1, 40)),
        elements=st.sampled_from([0, 1, 2, 100, np.nan, np.inf]),
    )
)
def test_any_plane_keeps_its_gaps_and_its_range(plane):
    found, known = even(plane), np.isfinite(plane)
    assert_array_equal(found[~known], plane[~known])
    assert ((found[known] > -1e-4) & (found[known] < 100 + 1e-4)).all()


def test_another_direction_is_refused(scene):
    with pytest.raises(sparsecli.SparsecliError, match="columns, rows"):
        sparsecli.denoise(scene, stripes="diagonal")
