"""The network in 16-bit integers against its formula."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers import noisy
from sparsecli.models.unet import formula, inputs
from sparsecli.models.unet.layers import Grid, Rectified
from sparsecli.models.unet.network import UNet
from sparsecli.models.unet.weights import Weights, shapes, weights_of
from sparsecli.noise.description import Noise
from sparsecli.restoration.shipped import shipped


def random_weights(steps, n_atoms, channels, size=0.5):
    rng = np.random.default_rng(0)
    return Weights(
        *(
            rng.normal(0, size / x[-1] ** 0.5, x).astype("f")
            for x in shapes(steps, n_atoms, channels)
        )
    )


@given(st.integers(1, 7), st.sampled_from([64, 128]), st.sampled_from([1, 3]), st.integers(1, 5))
def test_any_network_follows_the_formula(steps, n_atoms, channels, width):
    weights, rng = random_weights(steps, n_atoms, channels), np.random.default_rng(0)
    features = rng.standard_normal((inputs.feature_count(channels), 8, 4 * width), np.float32)
    conditions = rng.standard_normal(inputs.condition_count(channels), np.float32)
    expected = formula.reference(features, conditions, weights)
    assert_allclose(UNet(weights).predict_noise(features, conditions), expected, atol=0.03)


@given(st.integers(1, 5), st.integers(1, 70), st.sampled_from([30, 32767]))
def test_winograd_is_the_plain_correlation_at_any_size(rows, columns, peak):
    rng = np.random.default_rng(columns)
    filters, biases = (
        rng.normal(0, 0.02, (64, 9 * 64)).astype("f"),
        rng.normal(0, 9, 64).astype("f"),
    )
    source, out = Grid(rows, columns, 64), Grid(rows, columns, 64)
    source.values[...] = peak * rng.choice([-1, 1], source.values.shape)
    sums = source.windows(3).reshape(rows, columns, -1) @ filters.T + biases
    Rectified(filters).apply(source, out.values, biases)
    assert_allclose(out.values, sums.clip(0, 32767), atol=5 + peak / 500)


@pytest.mark.parametrize(
    "name", ["denoise-gray", "denoise-rgb", "denoise-gray-real", "denoise-rgb-real"]
)
@pytest.mark.parametrize("sigma", [3, 25])
def test_the_shipped_networks_lose_nothing_to_rounding(photo, name, sigma):
    model = shipped(name)
    planes = np.moveaxis(noisy(photo[:48, :64], sigma), -1, 0)[: model.channels] / sigma
    features = inputs.features(planes, np.ones((24, 32), "f"), np.array([0, 255 / sigma]))
    conditions, weights = inputs.conditions(Noise.white(1, model.channels)), weights_of(model)
    errors = UNet(weights).predict_noise(features, conditions)
    errors -= formula.reference(features, conditions, weights)
    assert errors.std() < 0.02


def test_sums_saturate_and_never_wrap():
    weights = Weights(*map(np.abs, random_weights(2, 64, 1, size=30)))
    features = np.full((inputs.feature_count(1), 4, 4), 64, np.float32)
    found = UNet(weights).predict_noise(features, np.zeros(inputs.condition_count(1), "f"))
    assert (found > 511).all()


def test_cells_hold_all_of_an_image(photo):
    planes = np.moveaxis(np.float32(photo), -1, 0)
    assert_allclose(inputs.from_cells(inputs.to_cells(planes)), planes, atol=1e-3)


def test_a_processor_without_the_instruction_gives_the_same_integers(tmp_path):
    code = (
        "from test_fixed_point import *;"
        "features = np.random.default_rng(0).standard_normal((12, 8, 12), np.float32);"
        "network = UNet(random_weights(3, 64, 1));"
        "print(network.predict_noise(features, np.zeros(30, 'f')).tolist())"
    )
    usual = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    plain = usual | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=x) for x in (usual, plain)
    )
    assert first == second
