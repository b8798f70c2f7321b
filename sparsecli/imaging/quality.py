"""How close one image is to another."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from sparsecli.imaging.pixels import type_range
from sparsecli.runtime.parallel import ordered_map, spans

_WINDOW, _BAND_ROWS = 7, 256


class Scores(NamedTuple):
    psnr: float
    ssim: float


def scores(first: NDArray, second: NDArray, span: float) -> Scores:
    """Band by band, so that memory does not grow with the image. `span` is the range of `first`."""
    floats = "f" in (first.dtype.kind, second.dtype.kind)
    white, other_white = (1, 1) if floats else (type_range(first.dtype), type_range(second.dtype))
    window = (min(_WINDOW, *first.shape[:2]) - 1) | 1

    def pair(rows: slice) -> tuple[NDArray, NDArray]:
        return first[rows].astype(float), second[rows].astype(float) * white / other_white

    def squared_error(rows: slice) -> float:
        return float(np.square(np.subtract(*pair(rows))).sum())

    def similarity(tops: slice) -> float:
        mean = structural_similarity(
            *pair(slice(tops.start, tops.stop + window - 1)),
            win_size=window, data_range=span, channel_axis=2, use_sample_covariance=window > 1,
        )  # fmt: skip
        return float(mean) * (tops.stop - tops.start)

    error = sum(ordered_map(squared_error, spans(len(first), _BAND_ROWS))) / first.size
    count = len(first) - window + 1
    ssim = sum(ordered_map(similarity, spans(count, _BAND_ROWS))) / count
    return Scores(10 * math.log10(span**2 / error) if error else math.inf, ssim)
