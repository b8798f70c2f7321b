"""Summing a cube's bands, one at a time, into the few images that they are mixed from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.blocks import at_pixels, in_whole_blocks
from sparsecli.imaging.dct import BLOCK_SIDE, blocks_of
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.filters import inside_share, local_mean
from sparsecli.imaging.pixels import usable
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.spectra.subspace import Subspace
from sparsecli.restoration.residuals import PASSED, SIGNIFICANT, significant
from sparsecli.runtime.parallel import ordered_map

# What a Gaussian of one pixel takes away of white noise's variance.
_STOPPED = 1 - 1 / np.pi + PASSED
# No place has less than this share of the plane's variance.
_LEAST_SHARE = 0.05
# A hot pixel counts as no more than this multiple of what nearly all stay within.
_WILD = 2
# A spectrum is odd from so many σ. The gain widens the mask to the foot of such a thing.
_ODD, _MASK_GAIN = 5, 6
# Nine tenths of a normal variable lie below this.
_NINE_TENTHS = 1.28


class Projection(NamedTuple):
    """The noisy images, and the variance of their noise by block.

    `is_odd` is from 0 to 1. It marks things whose spectrum is no mix of the usual ones.
    """

    images: Matrix
    variances: Matrix
    is_odd: Matrix


class _Missed(NamedTuple):
    """What the images miss of one band: its noise, its squared height in σ, and what is sure."""

    variances: Matrix
    heights: Matrix
    sure: Matrix


def _blocks(plane: Matrix) -> Matrix:
    return blocks_of(in_whole_blocks(plane), BLOCK_SIDE)


def noise_variances(rest: Matrix, guess: Matrix, known: NDArray[np.bool_]) -> Matrix:
    """Return the variance of the noise at each pixel of what a guess at a plane leaves.

    It follows the guess as photon noise would, with a factor that may change over the plane.
    """
    limit = _WILD * np.quantile(np.abs(rest[::2, ::2]), 0.99)
    rest = rest.clip(-limit, limit)
    squares = np.square(rest - local_mean(rest, 1)) * known / np.float32(_STOPPED)
    weights = known / np.float32(max(known.sum(), 1))
    light = local_mean(guess, 1)
    light -= np.vdot(weights, light)
    gain = max(np.vdot(weights * light, squares), 0) / (np.vdot(weights * light, light) + 1e-20)
    usual = np.vdot(weights, squares)
    # Where photons are few, a single one is no surprise. The share is Anscombe's.
    least = max(3 / 8 * gain**2, _LEAST_SHARE * usual, 1e-12)
    line = np.maximum(usual + gain * light, least)
    shown, expected = (local_mean(_blocks(x).mean(axis=(2, 3)), 1) for x in (squares, line * known))
    return np.maximum(line * at_pixels(shown / (expected + 1e-20), rest.shape), least)


def _whitened(
    band: NDArray, mean: float, sigma: float, limit: float
) -> tuple[Matrix, NDArray[np.bool_]]:
    known = usable(band)
    plane = (
        (np.where(known, band - np.float64(mean), 0) / sigma).clip(-limit, limit).astype(np.float32)
    )
    return fill_gaps(plane[None], ~known[None])[0], known


def _missed(plane: Matrix, known: NDArray[np.bool_], mix: Matrix, images: Matrix) -> _Missed:
    # The projection has taken in this much of the band's own part.
    guess, share = np.tensordot(mix, images, 1), 1 - mix @ mix
    levels = np.sqrt(variances := noise_variances(rest := plane - guess, guess, known))
    [sure] = significant(rest[None], np.zeros_like(rest)[None], levels[None])
    heights = np.square(local_mean(rest * known, 1) / levels) / np.float32(PASSED)
    # A level that is too low does more harm than one that is too high.
    most = _blocks(variances).max(axis=(-2, -1))
    return _Missed(most / share, heights, np.where(known, sure, rest) / share)


def _is_odd(squares: Matrix, count: int) -> Matrix:
    """Return where a sum of so many squared heights is more than chance.

    Its cube root is nearly normal (Wilson and Hilferty, 1931).
    """
    # At an edge, the filter has fewer pixels to average.
    roots = np.cbrt(squares * inside_share(squares.shape, 1))
    middle, high = np.quantile(roots, [0.5, 0.9]).tolist()
    spread = max(middle * (2 / (9 * count)) ** 0.5, (high - middle) / _NINE_TENTHS, 1e-20)
    return np.minimum(_MASK_GAIN * local_mean(((roots - middle) / spread - _ODD).clip(0, 1), 1), 1)


def project(bands: Sequence[NDArray], size: tuple[int, ...], subspace: Subspace) -> Projection:
    """Read the bands twice: to sum them, and to see what the sums miss."""
    means, sigmas, limits, basis = subspace
    members = np.flatnonzero(basis.any(axis=1)).tolist()
    images = np.zeros((basis.shape[1], *size), np.float32)

    def read(number: int) -> tuple[Matrix, NDArray[np.bool_]]:
        return _whitened(bands[number], means[number], sigmas[number], limits[number])

    for number, (plane, _) in zip(members, ordered_map(read, members), strict=True):
        for image, weight in zip(images, basis[number], strict=True):
            image += weight * plane

    own, tallest, squares = np.zeros((3, *size), np.float32)
    owners, variances = np.zeros(size, np.int32), np.zeros((1, 1, 1), np.float32)
    missed = ordered_map(lambda number: _missed(*read(number), basis[number], images), members)
    for number, each in zip(members, missed, strict=True):
        variances = variances + np.square(basis[number])[:, None, None] * each.variances
        squares += np.minimum(each.heights, SIGNIFICANT**2)
        wins = (power := local_mean(np.square(each.sure), 1)) > tallest
        own[wins], tallest[wins], owners[wins] = each.sure[wins], power[wins], number
    # What one band alone shows is taken out again, or it would bleed into the others.
    for image, weights in zip(images, basis.T, strict=True):
        image -= weights[owners] * own
    return Projection(images, variances, _is_odd(squares, len(members) - len(images)))
