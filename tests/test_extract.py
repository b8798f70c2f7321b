import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import color

import sparsecli
from helpers import write


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 7), st.sampled_from([1, 3]))
def test_rows_are_the_pixels_at_their_positions(height, width, stride, channels):
    image = np.random.default_rng(0).integers(2**16, size=(13, 11, channels), dtype=np.uint16)
    found = sparsecli.extract(image, (height, width), stride=stride, count="all")
    for row, (_, top, left) in zip(found.patches, found.positions, strict=True):
        block = image[top : top + height, left : left + width]
        assert_allclose(row, block.transpose(2, 0, 1).ravel() / 65535, rtol=1e-6)
    assert set(found.positions[:, 1]) == {*range(0, 13 - height, stride), 13 - height}
    assert set(found.positions[:, 2]) == {*range(0, 11 - width, stride), 11 - width}


def test_the_sample_is_uniform_over_all_images():
    sides = [50, 200, 100, 10, 150]
    found = sparsecli.extract((np.zeros((side, side)) for side in sides), 1, count=5000)
    expected = np.square(sides) / np.square(sides).sum() * 5000
    assert_allclose(np.bincount(found.positions[:, 0]), expected, atol=90)
    assert len(np.unique(found.positions, axis=0)) == 5000
    assert found.positions[found.positions[:, 0] == 1, 1].mean() == pytest.approx(100, abs=5)


def test_the_seed_picks_the_sample(gray):
    first, again, other = (sparsecli.extract(gray, count=50, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first.patches, again.patches)
    assert not np.array_equal(first.positions, other.positions)


@pytest.mark.parametrize(
    ("space", "oracle"),
    [("lab", lambda rgb: color.rgb2lab(rgb) / 100), ("xyz", color.rgb2xyz)],
)
def test_colour_spaces_agree_with_scikit_image(photo, space, oracle):
    found = sparsecli.extract(photo, 1, color_space=space, count="all").patches
    assert_allclose(found, oracle(photo).reshape(-1, 3), atol=1e-3)


def test_one_colour_image_makes_all_patches_rgb(cli):
    cli("extract gray.png photo.png --patch-size 4x6 --count 500 -o mixed.npz")
    with np.load("mixed.npz") as archive:
        assert archive["patches"].shape == (500, 72) and archive["patches"].dtype == np.float32
        planes = archive["patches"][archive["positions"][:, 0] == 0].reshape(-1, 3, 24)
    assert len(planes) and not np.ptp(planes, axis=1).any()


def test_a_bad_file_is_named_and_the_rest_are_sampled(cli, gray):
    write("tiny.png", gray[:5, :20])
    cli.fails("extract tiny.png -o out.npz", "tiny.png", "20×5", "smaller than a patch")
    result = cli.run("extract tiny.png gray.png -o out.npz")
    assert result.exit_code == 1 and "tiny.png" in result.stderr and "1 of 2" in result.stderr
    assert len(sparsecli.load("out.npz").patches) == (128 - 7) * (144 - 7)


@pytest.mark.parametrize(
    "option", ["--patch-size 0", "--patch-size 8y8", "--stride 0", "--count 0"]
)
def test_bad_options_are_usage_errors(cli, option):
    cli.fails(f"extract gray.png {option} -o out.npz", option.split()[0], status=2)
