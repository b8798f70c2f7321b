import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL.Image import Resampling
from scipy.ndimage import gaussian_filter
from scipy.signal import convolve

from sparsecli.imaging.filters import low_pass
from sparsecli.imaging.operators import Blur, Downscale, Mask

sizes = st.tuples(st.integers(4, 20), st.integers(4, 20))


def assert_adjoint(operator, size, rng):
    """⟨Ax, y⟩ = ⟨x, Aᵀy⟩ for any x and y."""
    scene = rng.standard_normal((2, *size), np.float32)
    image = rng.standard_normal(operator.forward(scene).shape, np.float32)
    assert operator.adjoint(image).shape == scene.shape
    forward, backward = (
        np.vdot(operator.forward(scene), image),
        np.vdot(scene, operator.adjoint(image)),
    )
    assert forward == pytest.approx(backward, abs=1e-3)


@given(sizes, st.integers(0, 9))
def test_mask(size, seed):
    rng = np.random.default_rng(seed)
    assert_adjoint(mask := Mask(rng.random(size) < 0.5), size, rng)
    assert (mask.forward(np.ones(size)) == mask.known).all()


@given(sizes, st.integers(1, 4), st.sampled_from([Resampling.BICUBIC, Resampling.BOX]))
def test_downscale(size, factor, kernel):
    assert_adjoint(shrink := Downscale(factor, size, kernel), size, np.random.default_rng(0))
    assert_allclose(shrink.forward(np.ones((1, *size), "f")), 1, atol=1e-6)


@given(sizes, st.sampled_from([(1, 3), (5, 3), (3, 1, 5)]))
def test_blur(size, sides):
    rng, shape = np.random.default_rng(0), (4, *size)[-len(sides) :]
    blur = Blur(psf := rng.random(sides), shape)
    scene = rng.random((1, *(np.add(shape, sides) - 1)))
    assert_adjoint(blur, scene.shape[1:], rng)
    assert_allclose(blur.forward(scene)[0], convolve(scene[0], psf, "valid"))
    assert (blur.crop(blur.extend(image := blur.forward(scene))) == image).all()


@given(sizes)
def test_the_low_pass_is_a_mirrored_gaussian_that_keeps_the_sum(size):
    plane = np.random.default_rng(0).random(size)
    assert_allclose(low_pass(plane, 3), gaussian_filter(plane, 3, truncate=3), atol=1e-5)
    assert low_pass(plane, 3).sum() == pytest.approx(plane.sum(), rel=1e-5)
