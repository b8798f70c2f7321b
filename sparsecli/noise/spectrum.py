"""The frequency bands in which noise is described.

A spectrum is (colours, 5, 5): the variance of the cosines in each opponent colour, band down the
rows and band along them, over the variance of the pixels. White noise has ones.
"""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import block_cosines

SIDE = 16
# The first cosine of each band but the first, along one side of a block.
_EDGES = (1, 3, 6, 10)
N_BANDS = len(_EDGES) + 1
_MEMBERS = np.eye(N_BANDS, dtype=np.float32)[np.digitize(np.arange(SIDE), _EDGES)]
BAND_SIZES = np.outer(_MEMBERS.sum(axis=0), _MEMBERS.sum(axis=0))
# A band with this share of the mean variance is as good as empty.
EMPTY = 0.003


def white_spectrum(channels: int) -> NDArray:
    return np.ones((channels, N_BANDS, N_BANDS))


def band_variances(planes: NDArray) -> NDArray:
    """Return the (colours, rows, columns, 5, 5) variances in each whole 16×16 block of planes."""
    cosines = block_cosines(mix(opponent_axes(len(planes)), planes), SIDE)
    variances = _MEMBERS.T @ np.square(cosines) @ _MEMBERS / BAND_SIZES
    # A block's mean says more of the scene than of the noise.
    variances[..., 0, 0] = (variances[..., 0, 1] + variances[..., 1, 0]) / 2
    return variances


def colour_variances(bands: NDArray) -> NDArray:
    """Return the variance of the pixels, from that of the bands in the last two axes."""
    return (bands * BAND_SIZES).sum(axis=(-2, -1)) / SIDE**2


def normalised(bands: NDArray) -> NDArray:
    """Return (colours, 5, 5) variances as a spectrum, in which no band is quite empty."""
    if not (mean := colour_variances(bands).mean()):
        return np.ones_like(bands)
    spectrum = np.maximum(bands / mean, EMPTY)
    return spectrum / colour_variances(spectrum).mean()


def at_cosines(spectrum: NDArray, shape: tuple[int, int]) -> NDArray:
    """Return the (colours, height, width) variances of the cosines of a patch of this shape."""
    down, along = (np.digitize(np.arange(side) * SIDE / side, _EDGES) for side in shape)
    return spectrum[:, down[:, None], along]
