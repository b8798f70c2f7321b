"""Every restoring task meets the same awkward inputs in the same way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_dilation, gaussian_filter

import sparsecli
from helpers import as_bytes, noisy, psnr
from sparsecli.imaging.pixels import dither
from sparsecli.restoration.engine import Cutting, Plan, restore
from sparsecli.restoration.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore:next to no noise")


def inpaint(image, **options):
    rows, columns = image.shape[-2:] if options.get("axes") == "ZYX" else image.shape[:2]
    return sparsecli.inpaint(image, np.eye(rows, columns, 5), **options)


def deblur(image, **options):
    return sparsecli.deblur(image, gaussian=0.4 if image.size < 9 else 1, **options)


every_task = pytest.mark.parametrize(
    "task", [sparsecli.denoise, deblur, inpaint, sparsecli.upscale]
)
GAP = np.s_[40:46, 8:20]


@pytest.fixture(scope="module")
def image(coins):
    return noisy(gaussian_filter(coins[:64, :72] * 1.0, 1), 8).astype(float)


def like(result, mask):
    """The mask at the result's size."""
    return np.kron(mask, np.ones((len(result) // len(mask),) * 2)) > 0


def gap_in(image):
    gap = np.zeros(image.shape[:2], bool)
    gap[GAP] = True
    return gap


@every_task
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e6), (1e-3, 280)])
def test_units_and_offsets_change_nothing(task, image, scale, offset):
    image = image - 100 if offset == 0 else image + 1000  # Deblurring keeps positive values so.
    assert_allclose((task(image * scale + offset) - offset) / scale, task(image), atol=0.7)


@every_task
@pytest.mark.parametrize("way", ["infinity", "huge", "nodata", "masked"])
def test_gaps_stay_and_their_values_have_no_effect(task, image, way):
    def spoilt(value):
        pixels = image.copy()
        pixels[GAP] = value
        if way == "masked":
            result = task(np.ma.MaskedArray(pixels, gap_in(image)))
            assert_array_equal(result.mask, like(result, gap_in(image)))
            return result.filled(value)
        return task(pixels, nodata=value if way == "nodata" else None)

    values = {"infinity": (np.inf, -np.inf), "huge": (1e300, -1e290)}.get(way, (-9999, 5000))
    first, second = map(spoilt, values)
    gap = like(first, gap_in(image))
    assert (first[gap] == values[0]).all()
    assert_allclose(first[~gap], second[~gap])
    far = ~binary_dilation(gap, iterations=4)
    assert psnr(first[far], task(image)[far]) > 39


@every_task
def test_nan_never_spreads(task, image):
    result = task(np.where(gap_in(image), np.nan, image))
    assert_array_equal(np.isnan(result), like(result, gap_in(image) & (task is not inpaint)))


@every_task
def test_no_data_in_integers_keeps_the_type_and_no_other_pixel_gets_its_value(task, image):
    pixels = as_bytes(image)
    pixels[pixels == 100], pixels[GAP] = 101, 100
    result = task(pixels, nodata=100)
    assert result.dtype == np.uint8
    assert_array_equal(result == 100, like(result, gap_in(image)))


@every_task
def test_a_black_frame_stays_black_and_harms_no_other(task, image):
    stack = np.stack([noisy(image, 3, seed) for seed in range(4)])
    with_black = task(np.insert(stack, 2, 0, axis=0), axes="ZYX")
    assert not with_black[2].any()
    assert np.std(np.delete(with_black, 2, axis=0) - task(stack, axes="ZYX")) < 1


@every_task
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_one_pixel_stays_as_it_is(task, dtype):
    pixel = np.array([[[7, 90, 31]]], dtype)
    result = task(pixel) if task is not deblur else sparsecli.deblur(pixel, np.ones((1, 1)))
    assert result.dtype == dtype and (result == pixel).all()


@every_task
def test_hidden_colour_has_no_effect_on_what_shows(task, image):
    def shown(hidden):
        pixels = np.dstack([as_bytes(image), np.where(gap_in(image), 0, 255).astype("u1")])
        pixels[*GAP, 0] = hidden
        return task(pixels, axes="YXS")

    first, second = shown(0), shown(255)
    visible = first[..., 1] > 0
    assert_array_equal(first[visible], second[visible])
    assert_array_equal(first[..., 1] < 128, like(first, gap_in(image)))


@every_task
def test_the_input_is_not_changed_or_shared(task):
    flat = np.full((9, 9), 5.0)
    assert not np.shares_memory(task(flat), flat) and (flat == 5).all()


def test_a_masked_array_is_repaired_if_nothing_else_is_selected(image):
    repaired = sparsecli.inpaint(np.ma.MaskedArray(as_bytes(image) * ~gap_in(image), gap_in(image)))
    assert not repaired.mask.any() and psnr(repaired.data[GAP], image[GAP]) > 24


@given(st.integers(1, 30), st.integers(1, 70), st.integers(1, 6), st.sampled_from([1, 2]))
def test_blocks_add_up_to_the_whole_volume(depth, side, margin, per_step):
    """A filter that reaches no further than the margins must not see the cuts."""
    shape = (depth * per_step, 2, side, 75)
    stack = np.random.default_rng(0).normal(500, 30, shape).astype(np.float32)

    def smooth(planes):
        return gaussian_filter(planes, (0, 1, 1, 1), radius=(0, per_step, margin, margin))

    volume = Volume(list(stack), shape[1:], stack.dtype, per_step)
    plan, cutting = (
        Plan(lambda block: smooth(block.planes), slice(1, 2)),
        Cutting(24, margin, depth=4, depth_margin=1),
    )
    result = np.stack(list(restore(volume, [plan], cutting)))
    assert_array_equal(result[:, 0], stack[:, 0])
    assert_allclose(result[:, 1], smooth(stack.swapaxes(0, 1))[1], atol=1e-3)


@given(st.floats(0.02, 3), st.integers(0, 999))
def test_dither_keeps_local_means_and_whole_numbers(level, top):
    rounded = dither(np.full((1, 64, 64), level), (0, top, 0))[0]
    assert np.abs(rounded - level).max() < 1
    assert np.abs(gaussian_filter(rounded, 4)[12:-12, 12:-12] - level).max() < 0.03
    assert (dither(np.full((1, 64, 64), 5 - 1e-5), (0, top, 0)) == 5).all()
