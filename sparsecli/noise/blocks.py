"""What the estimator sees of each 8×8 block: its power by band, its level and its outliers."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BANDS, BLOCK_DCT, BLOCK_SIDE, N_BANDS
from sparsecli.records.kinds import Matrix

# A σ that counts as no noise, where the image spans 1.
FLOOR = 4e-4
# Blocks on a JPEG's grid, between those, and at half size; each in three opponent colours.
_VIEWS, _COLOURS = 3, 3
N_FEATURES = _VIEWS * _COLOURS * N_BANDS + 8
_HALF = BLOCK_SIDE // 2
_BAND_MEANS = BANDS / BANDS.sum(axis=0)


def blocks_of(planes: NDArray, stride: int = BLOCK_SIDE) -> NDArray:
    """(..., rows, columns, 64)."""
    windows = sliding_window_view(planes, (BLOCK_SIDE, BLOCK_SIDE), axis=(-2, -1))
    windows = windows[..., ::stride, ::stride, :, :]
    return windows.reshape(*windows.shape[:-2], BLOCK_SIDE**2)


def band_powers(blocks: Matrix) -> Matrix:
    """The mean square of the cosines in each band, as (..., bands)."""
    cosines = blocks.reshape(-1, BLOCK_SIDE**2) @ BLOCK_DCT.T
    return (np.square(cosines, out=cosines) @ _BAND_MEANS).reshape(*blocks.shape[:-1], N_BANDS)


def _scaled_log(powers: NDArray) -> NDArray:
    """From -1 for none, to about 1."""
    return np.log1p(powers / np.float32(FLOOR**2)) / 6 - 1


def features_of(planes: Matrix, bounds: NDArray) -> Matrix:
    """(rows, columns, N_FEATURES) for grey or RGB planes of whole blocks that span about 0 to 1.

    `bounds` are the least and the greatest value of the whole image, at which it may be clipped.
    """
    colours = mix(opponent_axes(len(planes)), planes) / np.float32(np.sqrt(len(planes)))
    wide = np.pad(colours, [(0, 0), (_HALF, _HALF), (_HALF, _HALF)], "symmetric")
    halved = wide[:, ::2] + wide[:, 1::2]
    halved = (halved[..., ::2] + halved[..., 1::2]) / 2
    aligned = blocks_of(colours)
    views = (aligned, blocks_of(wide[:, BLOCK_SIDE:, BLOCK_SIDE:]), blocks_of(halved, _HALF))
    powers = np.zeros((*aligned.shape[1:3], _VIEWS, _COLOURS, N_BANDS), np.float32)
    for number, view in enumerate(views):
        powers[:, :, number, : len(planes)] = np.moveaxis(band_powers(view), 0, 2)
    means = aligned.mean(axis=-1)
    detail = aligned[0] - means[0, ..., None]
    squares = detail * detail
    variance = squares.mean(axis=-1) + FLOOR**2
    skew, kurtosis = (
        np.einsum("rcp,rcp->rc", squares, x) / BLOCK_SIDE**2 for x in (detail, squares)
    )
    at_bounds = (blocks_of((planes == end).any(axis=0)).mean(axis=-1) for end in bounds)
    others = [
        np.clip(2 * means[0] - 1, -2, 4),
        np.log(np.maximum(means[0], 0) + 0.003) / 3 + 1,
        4 * np.abs(means[1:]).sum(axis=0).clip(0, 1),
        np.arcsinh(skew / variance**1.5),
        np.log1p(kurtosis / variance**2) - 1,
        *map(np.sqrt, at_bounds),
        np.full_like(variance, len(planes) == 1),
    ]
    spectra = _scaled_log(powers).reshape(*variance.shape, -1)
    return np.concatenate([spectra, np.stack(others, axis=-1)], axis=-1, dtype=np.float32)
