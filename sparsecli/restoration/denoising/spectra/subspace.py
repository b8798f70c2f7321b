"""The few spectra that a cube's bands are mixed from, and the noise of each band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import usable
from sparsecli.runtime.parallel import ordered_map

_SAMPLED_VALUES, _MOST_PLACES = 2**22, 2**16
# A regression needs several times as many places as it has bands.
_PLACES_PER_BAND = 3
# A value is wild at this multiple of what nearly all stay within.
_WILD = 3
# Squares that overlap share noise. This is the sum of the squared correlations with all others.
_SHARED = 1.25
# Noise alone gives singular values of up to √places + √bands. This allows for errors in its level.
_MARGIN = 1.05
# A band that makes up more than this share of its own projection shows something of its own.
# Those within this share of the worst are left out first, since the others may then pass.
_MOST_LEVERAGE, _WORST = 0.45, 0.7


class Subspace(NamedTuple):
    """Bands are `means + sigmas · (basis @ images + noise)`, where the noise has a σ of 1.

    The (bands, images) `basis` is orthonormal. Its row is zero for a band that has shapes of its
    own, lest those bleed into the rest, or theirs into it.
    """

    means: NDArray
    sigmas: NDArray
    # In σ from the mean. What lies beyond is no part of the images.
    limits: NDArray
    basis: NDArray


def _sample(bands: Sequence[NDArray], size: tuple[int, ...]) -> NDArray:
    """Return the same squares of four pixels from each band, as (bands, 4, places)."""
    height, width = (side - 1 for side in size)
    wanted = np.clip(_SAMPLED_VALUES // (4 * len(bands)), 4 * _PLACES_PER_BAND * len(bands), None)
    count = min(wanted, _MOST_PLACES, height * width)
    places = np.sort(np.random.default_rng(0).choice(height * width, count, replace=False))
    corners = np.stack(np.divmod(places, width))
    rows, columns = corners[:, None] + np.indices((2, 2)).reshape(2, 4, 1)

    def squares(band: NDArray) -> NDArray:
        values = band[rows, columns]
        return np.where(usable(values), values, np.nan).astype(float)

    return np.stack(list(ordered_map(squares, bands)))


def _unpredictable(details: NDArray) -> NDArray:
    """Return what a regression on all other bands leaves of each band's details."""
    sizes = np.linalg.norm(details, axis=1, keepdims=True) + np.finfo(float).tiny
    unit = details / sizes
    precision = np.linalg.inv(unit @ unit.T + 1e-10 * np.eye(len(unit)))
    return sizes * (precision @ unit) / np.diag(precision)[:, None]


def _are_usual(details: NDArray) -> NDArray[np.bool_]:
    """Return the places at which no band has a hot pixel or a cosmic ray."""
    left = np.abs(_unpredictable(details))
    return (left <= _WILD * np.quantile(left, 0.98, axis=1, keepdims=True)).all(axis=0)


def _shared_spectra(covariance: NDArray, places: float) -> NDArray:
    """Return the principal components above the noise, of the bands that have no own ones."""
    members = np.arange(len(covariance))
    while True:
        variances, vectors = np.linalg.eigh(covariance[np.ix_(members, members)])
        edge = _MARGIN * (1 + np.sqrt(len(members) / places))
        vectors = vectors[:, variances > edge**2][:, ::-1]
        leverages = np.square(vectors).sum(axis=1)
        if leverages.max(initial=0) <= _MOST_LEVERAGE:
            basis = np.zeros((len(covariance), vectors.shape[1]))
            basis[members] = vectors
            return basis
        members = members[leverages < max(_MOST_LEVERAGE, _WORST * leverages.max())]


def find_subspace(
    bands: Sequence[NDArray], size: tuple[int, ...], most: int, told: NDArray | None = None
) -> Subspace | None:
    """Return at `most` so many spectra that the (height, width) bands share, if there are any.

    Unless each band's σ is `told`, it is found as in HySime (Bioucas-Dias and Nascimento, 2008),
    but on the finest details, so that a band's own shapes do not count as noise.
    """
    squares = _sample(bands, size)
    details = np.tensordot([0.5, -0.5, -0.5, 0.5], squares, (0, 1))
    # Dead bands, and those with far more gaps than the rest, say nothing.
    counts = np.isfinite(details).sum(axis=1)
    is_live = np.nan_to_num(details).any(axis=1) & (counts > counts.max() / 2)
    live = np.flatnonzero(is_live if told is None else is_live & (told > 0))
    known = np.asarray(np.isfinite(details[live]).all(axis=0))
    if len(live) and known.any():
        known[known] = _are_usual(details[np.ix_(live, known)])
    if not len(live) or known.sum() < _PLACES_PER_BAND * len(live):
        return None
    means, sigmas, limits = np.ones((3, len(bands)))
    if told is None:
        left = np.linalg.norm(_unpredictable(details[np.ix_(live, known)]), axis=1)
        sigmas[live] = left / np.sqrt(known.sum() - len(live) + 1)
    else:
        sigmas[live] = told[live]
    if not sigmas.all():
        return None
    # The mean of a square has less noise than a pixel, and nearly all of the scene.
    values = squares.mean(axis=1)[np.ix_(live, known)]
    means[live] = values.mean(axis=1)
    limits[live] = np.ptp(values, axis=1) / sigmas[live]
    covariance = np.atleast_2d(np.cov(2 * values / sigmas[live, None]))
    places = known.sum() / (1 + _SHARED * squares.shape[2] / np.prod(size))
    if not (spectra := _shared_spectra(covariance, places)[:, :most]).size:
        return None
    basis = np.zeros((len(bands), spectra.shape[1]), np.float32)
    basis[live] = spectra
    return Subspace(means, sigmas, limits, basis)
