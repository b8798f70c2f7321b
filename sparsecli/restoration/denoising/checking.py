"""Checking an estimate: the noise is measured again, in what a first pass removes.

Where an image is plain, all that the model takes out is noise. If that is more than the estimate
allows for, the estimate was too low. If it is less, the rest may only be noise that the model has
left, so nothing is lowered.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.dct import blocks_of
from sparsecli.imaging.pixels import value_range
from sparsecli.noise.description import Noise
from sparsecli.noise.spectrum import BAND_SIZES, SIDE, band_variances, colour_variances, normalised
from sparsecli.restoration.engine import normalise
from sparsecli.restoration.priors import LocalNoise, shipped_prior
from sparsecli.runtime.parallel import ordered_map

_TILE_SIDE, _TILES = 128, 6
# The first pass removes more than the estimate, and is told to doubt it.
_FIRST_STRENGTH, _FIRST_DOUBT = 3.5, 0.4
# The share of blocks, those with the least detail, in which what was removed is all noise.
_PLAIN_SHARE = 0.4
# An excess counts by what is left of it after so many standard errors, up to this factor on σ.
_ERRORS, _MOST = 2, 2.5


@dataclass(frozen=True)
class Correction:
    """A factor on the variance in each colour and band."""

    factors: NDArray | float = 1.0

    def __call__(self, noise: Noise) -> Noise:
        if np.all(self.factors == 1):
            return noise
        bands = noise.spectrum * self.factors
        return replace(noise, spectrum=normalised(bands)).scaled(
            np.sqrt(colour_variances(bands).mean())
        )


def _first_pass(
    planes: NDArray, noise: Noise, bounds: NDArray, tile: tiling.Tile
) -> tuple[NDArray, NDArray]:
    """Return the band variances of what was removed from each block, and of what was left."""
    block = normalise(tile.read(planes)[:, None], tile, range(1), noise.sigma)
    doubted = replace(noise, doubt=_FIRST_DOUBT).scaled(_FIRST_STRENGTH)
    local, noisy = LocalNoise.in_block(block, doubted, tile.pixels, bounds), block.planes[:, 0]
    clean, levels = shipped_prior(noisy, local), local.levels / _FIRST_STRENGTH
    removed, left = (band_variances(each / levels) for each in (noisy - clean, clean))
    # Where there is next to no noise, or it was clipped or filled in, there is nothing to measure.
    seen = block.known[:, 0].all(axis=0) & (levels > 0.2 * np.median(noise.levels))
    counted = blocks_of(seen, SIDE).all(axis=(-2, -1))
    return removed[:, counted], colour_variances(left[:, counted]).sum(axis=0)


def measure_again(planes: NDArray, noise: Noise) -> Correction:
    """Return the correction to an estimate of the noise in grey or RGB planes."""
    if not (noise.sigma and noise.doubt) or min(planes.shape[1:]) < 2 * SIDE:
        return Correction()
    tiles = tiling.tiles(planes.shape[1:], _TILE_SIDE, alignment=tiling.ALIGNMENT)
    tiles = [tiles[at] for at in np.random.default_rng(0).permutation(len(tiles))[:_TILES]]
    passes = ordered_map(partial(_first_pass, planes, noise, value_range(planes)), tiles)
    removed, details = (
        np.concatenate(each, axis)
        for each, axis in zip(zip(*passes, strict=True), (1, 0), strict=True)
    )
    if not len(details):
        return Correction()
    plain = details <= np.quantile(details, _PLAIN_SHARE)
    ratios = removed[:, plain].mean(axis=1) / noise.spectrum
    ratios /= 1 + _ERRORS * np.sqrt(2 / (BAND_SIZES * plain.sum()))
    return Correction(ratios.clip(1, _MOST**2))
