"""How far planes agree: in their noise, and in whether a transform gathers what they show."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.blocks import in_whole_blocks
from sparsecli.imaging.color import to_opponent
from sparsecli.imaging.dct import BLOCK_SIDE, RINGS, block_cosines, blocks_of
from sparsecli.imaging.filters import local_mean
from sparsecli.noise.description import Noise
from sparsecli.noise.estimation import whole_blocks
from sparsecli.noise.spectrum import at_cosines
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks import sheets
from sparsecli.runtime.parallel import ordered_map

# The model takes a block's mean from its neighbours too. That leaves this share of its error, and
# shows a change that has this share of the noise's variance.
_OF_THE_MEAN, _NOISE_OF_THE_MEAN = 0.6, 1 / 16
_WIDTH = 0.8


def fresh_share(first: NDArray, second: NDArray, noise: Noise) -> float:
    """Return the variance in two planes' difference, over the noise's. Change adds to it."""
    rows, columns = (slice(0, side // BLOCK_SIDE) for side in first.shape[1:])
    difference = np.subtract(
        *(whole_blocks(x, (rows, columns)) for x in (first, second)), dtype=float
    )
    brightness = to_opponent((difference / noise.sigma).clip(-1e6, 1e6))[0]
    shown = np.square(block_cosines(brightness, BLOCK_SIDE)).mean(axis=(0, 1)).ravel() / 2
    expected = at_cosines(noise.spectrum, (BLOCK_SIDE, BLOCK_SIDE))[0].ravel()
    # The finer half of the rings holds least of a change in the scene.
    weights = RINGS[:, 3:].sum(axis=1) * np.sqrt(expected)
    return float(np.average(shown / expected, weights=weights))


def block_means(planes: Matrix) -> Matrix:
    return blocks_of(in_whole_blocks(planes), BLOCK_SIDE)[..., ::3, ::3].mean(axis=(-2, -1))


def risks(planes: Matrix, variances: Matrix, spectrum: NDArray, are_changes: bool) -> Matrix:
    """Return the error of denoising (count, colours, height, width) planes like these, by block.

    It is a Wiener filter's, `Σ σ² c² / (c² + σ²)` over a block's cosines c, as a share of the
    noise. The mean of a block is unknown, unless the planes `are_changes`, which are usually zero.
    """
    bands = at_cosines(spectrum, (BLOCK_SIDE, BLOCK_SIDE)).reshape(len(spectrum), 1, 1, -1)
    bands = bands.astype(np.float32)
    weights = np.swapaxes(bands / bands.sum(), -1, -2)
    weights[:, :, 0] *= _OF_THE_MEAN
    bands[..., 0] *= _NOISE_OF_THE_MEAN
    variances = np.broadcast_to(variances, (len(planes), *variances.shape[-2:]))

    def of_sheet(span: slice) -> Matrix:
        cosines = block_cosines(in_whole_blocks(planes[span]), BLOCK_SIDE)
        powers = np.square(cosines, out=cosines).reshape(*cosines.shape[:-2], -1)
        powers /= powers + variances[span, None, :, :, None] * bands
        if not are_changes:
            powers[..., 0] = 1
        return local_mean((powers @ weights).sum(axis=(1, -1)), _WIDTH)

    return np.concatenate(list(ordered_map(of_sheet, sheets.spans_of(planes))))
