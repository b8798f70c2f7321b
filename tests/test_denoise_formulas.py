"""Each tuned denoiser against its formula, and each shipped model against its score."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsecli
from helpers import ROOT, SAMPLES, noisy, psnr, read
from sparsecli.imaging.color import to_opponent
from sparsecli.models.patchwise import formula
from sparsecli.models.patchwise.network import PatchNetwork
from sparsecli.restoration.atoms import opponent_atoms
from sparsecli.restoration.denoising import combined, group, ksvd, patch
from sparsecli.restoration.priors import LocalNoise, shipped_prior
from sparsecli.restoration.shipped import shipped


@pytest.fixture(scope="module")
def plane(gray):
    """With noise of σ 1."""
    return noisy(gray[24:72, 40:88] / 20, 1)


def tuned(plane, method):
    return sparsecli.denoise(plane, 1, method=method)


def by_formula(reference, plane, *more):
    """The methods mirror 8 pixels around an image, and keep the result within its range."""
    return reference(np.pad(plane, 8, "reflect"), *more)[8:-8, 8:-8].clip(plane.min(), plane.max())


def distance(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_patchwise_denoiser(photo, version):
    model = sparsecli.load(ROOT / f"tests/released/{version}/unrolled-denoise.npz")
    planes = to_opponent(np.moveaxis(noisy(photo[:32, :32] / 10, 2), -1, 0))[: model.channels]
    found = PatchNetwork(model).denoise(planes, np.full((32, 32), 2, np.float32))
    assert_allclose(found, formula.reference(planes, model, 2), atol=0.01)


def test_patch(plane):
    expected = by_formula(patch.reference, plane[:16, :20], opponent_atoms(shipped("patches")))
    assert distance(tuned(plane[:16, :20], "patch"), expected) < 0.01


def test_ksvd():
    weave = noisy(np.tile(3 * (np.random.default_rng(1).random((5, 5)) > 0.5), (12, 12)), 1)
    expected = by_formula(ksvd.reference, weave)
    found, fixed = (distance(tuned(weave, method), expected) for method in ("ksvd", "patch"))
    assert found < fixed / 2


def test_group(plane):
    # The kernel takes up to an eighth fewer patches than it is asked for.
    assert distance(tuned(plane, "group"), by_formula(group.reference, plane)) < 0.06


def test_combined(plane):
    noise = LocalNoise.white(plane[None], 1)
    [unblended] = shipped_prior(plane[None], noise)
    [found] = combined.Combined(shipped_prior)(plane[None], noise)
    expected = combined.reference(plane, unblended)
    assert distance(found, expected) < distance(unblended, expected) / 2.5


def spoilt(name):
    clean = read(SAMPLES / f"photos/{'coffee' if 'rgb' in name else 'cameraman'}.png")
    if "photons" in name:
        return clean, np.random.default_rng(0).poisson(clean / 50) * np.float32(50), {}
    return clean, noisy(clean, 25), {"sigma": 25}


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("gray", 31.65),
        ("rgb", 33.78),
        ("gray, photons", 26.52),
        ("rgb, photons", 27.69),
    ],
)
def test_the_shipped_models_keep_their_scores(name, score):
    clean, image, options = spoilt(name)
    found = psnr(sparsecli.denoise(image, method="unrolled", **options), clean)
    assert found == pytest.approx(score, abs=0.05)
    assert psnr(sparsecli.denoise(image, **options), clean) >= found
