import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from sparsecli.errors import MismatchError
from sparsecli.imaging.pixels import as_image, data_range_of, size_of, type_range
from sparsecli.patches.cutting import require_patches
from sparsecli.runtime.parallel import ordered_map, spans, threads

_WINDOW, _BAND_ROWS = 7, 256


class Scores(NamedTuple):
    psnr: float
    ssim: float


def compare(
    reference: NDArray, image: NDArray, *, data_range: float | None = None, jobs: int | None = None
) -> Scores:
    """The PSNR in dB, infinite for equal images, and the mean SSIM over windows of 7×7.

    The range is `data_range`, else that of the integer type. An integer image of another depth
    than an integer reference is rescaled to it.
    """
    first, second = as_image(reference), as_image(image)
    if first.shape != second.shape:
        raise MismatchError(f"the image is {_layout(second)}, but the reference {_layout(first)}")
    for each in (first, second):
        require_patches(each, (1, 1))
    span = data_range_of(second if first.dtype.kind == "f" else first, data_range, "comparing")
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

    with threads(jobs):
        error = sum(ordered_map(squared_error, spans(len(first), _BAND_ROWS))) / first.size
        count = len(first) - window + 1
        ssim = sum(ordered_map(similarity, spans(count, _BAND_ROWS))) / count
    return Scores(10 * math.log10(span**2 / error) if error else math.inf, ssim)


def _layout(image: NDArray) -> str:
    return f"{size_of(image)} with {image.shape[2]} channel{'s' * (image.shape[2] > 1)}"
