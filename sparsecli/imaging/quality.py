"""How close one image is to another."""

import math
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter
from skimage.metrics import structural_similarity

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import usable
from sparsecli.runtime.parallel import ordered_map, spans

_WINDOW, _BAND_ROWS = 7, 256


class Scores(NamedTuple):
    """The PSNR in dB, and the mean SSIM."""

    psnr: float
    ssim: float


def pool_scores(planes: list[Scores], sizes: list[int]) -> Scores:
    """Return the scores of a stack, from those of its planes and their numbers of samples."""
    if len(planes) == 1:
        return planes[0]
    error = fmean([10 ** (-each.psnr / 10) for each in planes], sizes)
    ssim = fmean([each.ssim for each in planes], sizes)
    return Scores(-10 * math.log10(error) if error else math.inf, ssim)


def scores(first: NDArray, second: NDArray, span: float, gain: float = 1) -> Scores:
    """Return the PSNR and SSIM of two images with the range `span`, the second after a `gain`.

    The work goes band by band, so that memory does not grow with the image.
    """
    window = (min(_WINDOW, *first.shape[:2]) - 1) | 1  # It must be odd.

    def pair(rows: slice) -> tuple[NDArray, NDArray]:
        old, new = (np.where(usable(x), x, np.float64("nan")) for x in (first[rows], second[rows]))
        return old, new / (1 / gain)

    def squared_error(rows: slice) -> NDArray:
        """Return the sum of the squared errors, and their number."""
        squares = np.square(np.subtract(*pair(rows)))
        return np.array([np.nansum(squares), squares.size - np.isnan(squares).sum()])

    def similarity(tops: slice) -> NDArray:
        """Return the sum of the SSIM over the windows that hold no NaN, and their number."""
        both = pair(slice(tops.start, tops.stop + window - 1))
        gaps = np.isnan(both[0]) | np.isnan(both[1])
        for each in both:
            each[gaps] = 0
        _, values = structural_similarity(
            *both,
            win_size=window,
            data_range=span,
            channel_axis=2,
            full=True,
            use_sample_covariance=window > 1,
        )
        inner = tuple(slice(window // 2, side - window // 2) for side in gaps.shape[:2])
        whole = ~(maximum_filter(gaps, (window, window, 1)) if gaps.any() else gaps)[inner]
        return np.array([values[inner].sum(where=whole), whole.sum()])

    errors = np.sum(list(ordered_map(squared_error, spans(len(first), _BAND_ROWS))), axis=0)
    tops = spans(len(first) - window + 1, _BAND_ROWS)
    similarities = np.sum(list(ordered_map(similarity, tops)), axis=0)
    if not similarities[1]:
        raise SparsecliError("too few pixels are known in both images to compare them")
    error, ssim = (float(total / count) for total, count in (errors, similarities))
    return Scores(10 * math.log10(span**2 / error) if error else math.inf, ssim)
