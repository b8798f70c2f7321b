"""Denoising many channels as one signal.

The few images that the bands are mixed from are denoised, and give a guess at each band. What the
guess misses is then denoised like any picture.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.filters import local_mean, low_pass
from sparsecli.noise.description import Noise
from sparsecli.noise.detector import Detector
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.spectra.projection import noise_variances, project
from sparsecli.restoration.denoising.spectra.subspace import Subspace, find_subspace
from sparsecli.restoration.engine import Block
from sparsecli.restoration.priors import UNBOUNDED, LocalNoise, Prior
from sparsecli.restoration.residuals import PASSED, significant, without_grain
from sparsecli.runtime.parallel import run_all

FEWEST_BANDS, _LEAST_SIDE = 5, 2 * BLOCK_SIDE
# The images have room for so many values, and there are from so many to so many of them.
_ROOM, _IMAGES = 2**26, (4, 64)
# Levels that differ by less than this share of their mean are even.
_EVEN = 0.1
# Between these multiples of the noise's coarse power, what a guess misses comes to be a scene.
_SCENE, _SCENE_WIDTH = (1.7, 2.5), 6
# What lies further than so many σ from the guess stays as it is, or filters would smear it.
_FARTHEST = 15
# A band keeps its mean under a Gaussian this wide.
_KEPT_WIDTH = 12


@dataclass(frozen=True, eq=False)
class Band:
    """One band of a cube: `mean + sigma · mix @ images` is the guess at it."""

    mean: float
    sigma: float
    mix: Matrix
    images: Matrix
    is_odd: Matrix
    # Whether the noise was stated to be the same everywhere.
    is_even: bool

    def denoise(self, block: Block, prior: Prior, strength: float) -> Matrix:
        """Return the block's one plane less its noise."""
        guess = np.einsum("k,kyx->yx", self.mix, block.tile.read(self.images))
        guess = guess * np.float32(self.sigma / block.unit) + block.scale(self.mean)[:, 0]
        known = block.known[:, 0]
        rest = (block.planes[:, 0] - guess) * known
        if self.is_even:
            levels = np.full(rest.shape[1:], self.sigma / block.unit, np.float32)
        else:
            levels = np.sqrt(noise_variances(rest[0], guess[0], known[0]))
        rest = rest.clip(-_FARTHEST * levels, _FARTHEST * levels)
        found, smooth = significant(rest, np.zeros_like(rest), levels[None]), local_mean(rest, 1)
        powers = low_pass(np.square(smooth / levels), _SCENE_WIDTH) / PASSED
        if powers.max() > _SCENE[1]:  # Less may be chance, and is not worth the model's time.
            noise = LocalNoise(Noise.white(1.0), levels * np.float32(strength), UNBOUNDED)
            found += np.interp(powers, _SCENE, (0, 1)) * (prior(rest, noise) - found)
        # An odd thing may be too faint for any one band to show.
        found += block.tile.read(self.is_odd) * without_grain(rest - found)
        found = np.maximum(found, block.scale(block.low)[:, 0] - guess)
        found += low_pass((rest - found) * known, _KEPT_WIDTH)
        return block.planes[:, 0] - min(strength**2, 1) * (rest - found)


def _subspace(bands: Sequence[NDArray], detector: Detector | None) -> Subspace | None:
    size = bands[0].shape
    if len(bands) < FEWEST_BANDS or min(size) < _LEAST_SIDE:
        return None
    told = np.array([detector.noise_in(x[None]).sigma for x in bands]) if detector else None
    return find_subspace(bands, size, int(np.clip(_ROOM // np.prod(size), *_IMAGES)), told)


def bands_per_image(bands: Sequence[NDArray]) -> float:
    """Return by how much joining (height, width) bands would divide their noise's variance."""
    if (subspace := _subspace(bands, None)) is None:
        return 1.0
    return len(bands) / (subspace.basis.shape[1] + np.sum(~subspace.basis.any(axis=1)))


def join(
    bands: Sequence[NDArray], detector: Detector | None, denoise: Callable[[Matrix, Noise], Matrix]
) -> list[Band | None]:
    """Return what the (height, width) bands tell of each, or nothing if they share nothing.

    None is for a band that stands alone.
    """
    if (subspace := _subspace(bands, detector)) is None:
        return []
    images, variances, is_odd = project(bands, bands[0].shape, subspace)
    is_even = detector is not None and not detector.gain

    def clean(number: int) -> None:
        noise = Noise.white(1.0).with_sigmas(np.sqrt(variances[number]))
        noise = noise if noise.unevenness > _EVEN else Noise.white(noise.sigma)
        images[number] = denoise(images[number], Noise.white(1.0) if is_even else noise)

    run_all(clean, range(len(images)))
    return [
        Band(mean, sigma, mix, images, is_odd, is_even) if mix.any() else None
        for mean, sigma, _, mix in zip(*subspace, strict=True)
    ]


def reference(bands: NDArray, rank: int, clean: Callable[[NDArray], NDArray]) -> NDArray:
    """Return `U clean(Uᵀ y)` for centred bands y of σ 1, whose first principal components are U.

    This is FastHyDe (Zhuang and Bioucas-Dias, 2018).
    """
    means = bands.mean(axis=(1, 2), keepdims=True)
    basis = np.linalg.svd((bands - means).reshape(len(bands), -1), full_matrices=False).U[:, :rank]
    images = np.tensordot(basis.T, bands - means, 1)
    return means + np.tensordot(basis, [clean(image) for image in images], 1)
