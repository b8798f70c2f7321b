"""Learning convolutional filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve

import sparsecli
from helpers import unit_rows
from sparsecli import SparsecliError, SparsecliWarning
from sparsecli.learners.convolutional import crops, step
from sparsecli.learners.convolutional.renewal import redundant
from sparsecli.patches.rasters import Raster
from sparsecli.solvers.convolutional.lasso import ConvolutionalLasso


def learn(images, **options):
    return sparsecli.learn(images, method="convolutional", **options)


def planted(filters, seed, count=3):
    rng = np.random.default_rng(seed)
    shape = (count, len(filters), 80, 80)
    codes = rng.normal(size=shape) * (rng.random(shape) < 0.004)
    return fftconvolve(codes, filters[None], "valid", axes=(2, 3)).sum(axis=1)


def matches(filters, dictionary):
    """Each filter's correlation with the nearest learned one, at any shift and sign."""
    turned = dictionary.atoms[:, ::-1].reshape(1, -1, *dictionary.patch_shape)
    return np.abs(fftconvolve(filters[:, None], turned, axes=(2, 3))).max(axis=(1, 2, 3))


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_planted_filters_are_recovered(seed, missing):
    filters = unit_rows(4, 42, seed).reshape(4, 6, 7)
    images = planted(filters, seed)
    images[np.random.default_rng(seed).random(images.shape) < missing] = np.nan
    learned = learn(list(images), n_atoms=4, patch_size=(6, 7), highpass=False, lam=0.1)
    assert matches(filters, learned).min() > 0.98


def test_the_filter_step_follows_the_formula():
    rng = np.random.default_rng(0)
    image, filters = rng.normal(size=(3, 5, 40, 9)), rng.normal(size=(4, 3, 2, 3, 4))
    solution = ConvolutionalLasso(lam=9)(image, filters, rng.random((1, 5, 40, 9)) < 0.8)
    frame = solution.frame
    codes = np.zeros((np.prod(frame.places), 4))
    for corners, atoms, weights in solution.parts:
        codes[frame.numbers_of(corners), atoms] = weights
    found = step.Statistics.of([solution], filters)
    residual = frame.inside(solution.residual)
    assert_allclose(found.descent, step.reference(codes.reshape(6, 42, 12, 4), residual, (2, 3, 4)))
    assert_allclose(found.energy, np.sum(codes**2, axis=0))


def test_learning_lowers_the_objective_of_an_unseen_image(gray, coins):
    def objective(iterations):
        filters = learn(gray, n_atoms=16, lam=0.1, iterations=iterations)
        assert_allclose(np.linalg.norm(filters.atoms, axis=1), 1, atol=1e-5)
        codes = sparsecli.encode(coins, filters)
        return codes.error * coins.size / 2 + 0.1 * abs(codes.matrix).sum()

    assert objective(40) < 0.98 * objective(1)


def test_shifted_copies_and_unused_filters_are_redundant():
    filters = np.zeros((4, 1, 1, 6, 6))
    filters[:, 0, 0, :3, :3] = unit_rows(4, 9).reshape(4, 3, 3)
    filters[2] = -np.roll(filters[0], (2, 3), (2, 3))
    assert sorted(redundant(filters, np.array([1.0, 0, 2, 1]))) == [0, 1]


def test_the_sample_is_bounded_and_from_all_the_images(monkeypatch):
    monkeypatch.setattr(crops, "_MOST_SAMPLES", 40 * 100)
    images = (Raster(np.full((10, 10, 1), number / 1000)) for number in range(1000))
    kept, _ = crops.sample_crops(images, (3, 3), None, False, "f", np.random.default_rng(0))
    assert len(kept) == 40 and 0.35 < np.mean([crop.planes for crop in kept]) < 0.65


def test_colour_is_kept_and_threads_leave_no_trace(gray, photo):
    one, two = (learn([gray, photo], n_atoms=5, iterations=20, jobs=jobs) for jobs in (1, 2))
    assert one.color_space == "rgb" and one.atoms.shape == (5, 192)
    assert_array_equal(one.atoms, two.atoms)


def test_going_on_starts_from_the_earlier_filters(gray):
    first = learn(gray, n_atoms=6, patch_size=5, iterations=30, init="dct", highpass=False)
    second = sparsecli.learn(gray, init=first, iterations=2)
    assert second.method == "convolutional" and not second.preprocessing.steps
    assert len(second.objective) == 32 and second.options["coding"] == first.options["coding"]
    assert np.sum(first.atoms * second.atoms, axis=1).min() > 0.95
    with pytest.raises(SparsecliError, match="patch_size"):
        learn(gray, init=first, patch_size=6)


def test_positive_data_and_codes_give_positive_filters():
    images = np.abs(planted(np.abs(unit_rows(2, 25)).reshape(2, 5, 5), 0))
    options = {"n_atoms": 3, "patch_size": 5, "iterations": 20, "highpass": False}
    assert learn(list(images), positive=True, **options).atoms.min() >= 0


def test_learning_nothing_is_said(gray):
    with pytest.warns(SparsecliWarning, match="nothing was learned"):
        learn(gray, lam=100, iterations=2)
    with pytest.raises(SparsecliError, match="nothing to learn"):
        learn(np.full((20, 20), np.nan))
