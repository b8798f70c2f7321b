import numpy as np
from numpy.typing import NDArray

from sparsecli.api.planes import Planes
from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.imaging.pixels import data_range_of, size_of, type_range
from sparsecli.imaging.quality import Scores, pool_scores, scores
from sparsecli.io.image import Page
from sparsecli.io.nodata import has_nodata, nodata_to_nan
from sparsecli.runtime.parallel import threads


def compare(
    reference: NDArray,
    image: NDArray,
    *,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> Scores:
    """Measure how close an image is to a reference.

    Parameters
    ----------
    reference, image : (height, width) or (height, width, channels) arrays, or with `axes`
        Of one shape. If both are integers but of different depths, `image` is rescaled.
        Pixels that are NaN or masked in either are left out.
    data_range : float, optional
        The value of white. Left out, it is the range of the integer type.
    nodata : float, optional
        The value that marks pixels which are left out too.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. The scores are over all
        planes. The last of two or four samples along S is alpha, and is left out.
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    psnr : float
        In dB, and infinite for equal images.
    ssim : float
        The mean over windows of 7×7 (Wang, Bovik, Sheikh and Simoncelli, 2004); at most 1.

    Examples
    --------
    >>> grey = np.full((16, 16), 0.5)
    >>> psnr, ssim = sparsecli.compare(grey, grey + 0.1, data_range=1)
    >>> round(psnr, 1), round(ssim, 2)
    (20.0, 0.98)
    """
    first, second = Planes.of(reference, axes, nodata), Planes.of(image, axes, nodata)
    if first.image.axes != second.image.axes:
        raise MismatchError(
            f"the image is of {second.array.shape}, but the reference of {first.array.shape}"
        )
    pairs = zip(first.image.pages, second.image.pages, strict=True)
    with threads(jobs):
        found = [compare_pages(old, new, data_range) for old, new in pairs]
    return pool_scores(found, [page.pixels.size for page in first.image.pages])


def compare_pages(old: Page, new: Page, data_range: float | None) -> Scores:
    """Return the scores of the pixels that have data in both."""
    span = data_range or old.storage.white
    if not (has_nodata(old) or has_nodata(new)):
        return _compare_planes(old.pixels, new.pixels, span)
    # As floats, the two no longer tell their ranges.
    first, second = nodata_to_nan(old), nodata_to_nan(new)
    ranges = [type_range(x.pixels.dtype) for x in (old, new) if x.pixels.dtype.kind != "f"]
    if ranges:
        second, span = second * ranges[0] / ranges[-1], span or ranges[0]
    return _compare_planes(first, second, span)


def _compare_planes(first: NDArray, second: NDArray, data_range: float | None) -> Scores:
    """Return the scores of two (height, width, channels) planes."""
    if first.shape != second.shape:
        raise MismatchError(
            f"the image is {_describe(second)}, but the reference {_describe(first)}"
        )
    if any(each.dtype.kind == "f" and np.isinf(each).any() for each in (first, second)):
        raise SparsecliError("an image holds infinite pixels; make them NaN, to leave them out")
    span = data_range_of(second if first.dtype.kind == "f" else first, data_range, "comparing")
    return scores(first, second, span)


def _describe(image: NDArray) -> str:
    channels = "1 channel" if image.shape[2] == 1 else f"{image.shape[2]} channels"
    return f"{size_of(image)} with {channels}"
