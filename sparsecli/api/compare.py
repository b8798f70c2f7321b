import numpy as np
from numpy.typing import NDArray

from sparsecli.api.planes import Planes
from sparsecli.errors import MismatchError, SparsecliError, require_positive
from sparsecli.imaging.pixels import require_white, size_of
from sparsecli.imaging.quality import Scores, pool_scores, scores
from sparsecli.io.conversions import to_positive, to_rgb, white_level
from sparsecli.io.gaps import with_nan
from sparsecli.io.image import Page
from sparsecli.io.storage import NpyStorage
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
        Pixels that are NaN, masked or transparent in either are left out.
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
    """Return the scores of the pixels that have data in both, and that alpha does not hide."""
    old, new = to_rgb(old), to_rgb(new)
    has_numbers = any(x.storage.npy != NpyStorage() for x in (old, new))  # An array has no look.
    negatives = {x.storage.tiff.negative or x.metadata.photometric == 0 for x in (old, new)}
    if len(negatives) > 1 and not has_numbers:
        old, new = to_positive(old), to_positive(new)
    first, second = with_nan(old), with_nan(new)
    if first.shape != second.shape:
        raise MismatchError(
            f"the image is {_describe(second)}, but the reference {_describe(first)}"
        )
    if any(each.dtype.kind == "f" and np.isinf(each).any() for each in (first, second)):
        raise SparsecliError("an image holds infinite pixels; make them NaN, to leave them out")
    whites = [white_level(page) for page in (old, new) if page.pixels.dtype.kind != "f"]
    require_positive(data_range=data_range)
    span = require_white(data_range or next(iter(whites), None), "comparing")
    return scores(first, second, span, whites[0] / whites[-1] if whites else 1)


def _describe(image: NDArray) -> str:
    channels = "1 channel" if image.shape[2] == 1 else f"{image.shape[2]} channels"
    return f"{size_of(image)} with {channels}"
