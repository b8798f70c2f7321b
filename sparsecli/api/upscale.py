from functools import partial

from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError
from sparsecli.io.gaps import with_colour_spread
from sparsecli.io.image import Page
from sparsecli.io.metadata.changes import resample
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import scales_of
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.upscaling import METHODS
from sparsecli.restoration.upscaling.sizes import Size, passes_for, size_for
from sparsecli.restoration.upscaling.tiles import enlarge
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.options import choose
from sparsecli.runtime.parallel import threads


def upscale(
    image: NDArray,
    scale: float | None = None,
    *,
    size: Size | None = None,
    method: str | None = None,
    dictionary: Dictionary | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Enlarge an image, with sharper detail than interpolation gives.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        NaN and infinite pixels stay so, and do not spread.
    scale : float, optional
        Above 1, up to 8. Each side is rounded. Left out, it is that of `dictionary`, or else 2.
    size : str or (width, height), optional
        In place of `scale`, as in '1920x1080'. A side that is left out, or None, keeps the shape.
    method : {'unrolled', 'coupled'}, optional
        Left out, it is the one that suits `dictionary`, or else 'unrolled'.
    dictionary : Dictionary, optional
        From `learn(method='unrolled', task='upscale')` or `learn(method='coupled')`.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Only Y and X are enlarged.
        The last of two or four samples along S is alpha.
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    (scale · height, scale · width) or (scale · height, scale · width, channels) array
        In the image's type and units.

    Examples
    --------
    >>> large = sparsecli.upscale(np.full((10, 20, 3), 1000, np.uint16), scale=3)
    >>> large.shape, large[0, 0]
    ((30, 60, 3), array([1000, 1000, 1000], dtype=uint16))
    >>> sparsecli.upscale(np.zeros((10, 20)), size="50x").shape
    (25, 50)
    """
    planes = Planes.of(image, axes)
    work = partial(enlarged, scale=scale, size=size, method=method, dictionary=dictionary)
    with threads(jobs):
        return planes.each(lambda page, _: work(with_colour_spread(page)))


def enlarged(
    page: Page, *, scale: float | None = None, size: Size | None = None, method: str | None = None,
    dictionary: Dictionary | None = None,
) -> Page:  # fmt: skip
    """One plane, with the options of `upscale`."""
    own = None if dictionary is None else dictionaries.as_dictionary(dictionary)
    method = method or ("unrolled" if own is None or own.method == "unrolled" else "coupled")
    kind = choose(METHODS, method)
    if own is not None:
        _require_fit(own, method, scale)
    scales, before = SCALES if own is None else scales_of(own), page.pixels.shape[:2]
    height, width = after = size_for(before, scale, size, scales[0])
    check_size(pixels=height * width, size=height * width * page.pixels[0, 0].nbytes)
    passes = passes_for(scale or max(height / before[0], width / before[1]), scales)
    upscalers = [kind(own or shipped(kind.shipped(each)), each) for each in passes]
    listener().found(method=method)
    return resample(page, partial(enlarge, size=after, upscalers=upscalers))


def _require_fit(model: Dictionary, method: str, scale: float | None) -> None:
    if model.method != method or model.options.get("task", "upscale") != "upscale":
        raise SparsecliError(
            "upscaling needs a model learned with `method='unrolled'` `task='upscale'`"
            if method == "unrolled"
            else "upscaling needs a dictionary learned with `method='coupled'`"
        )
    if scale in SCALES and scale not in (scales := scales_of(model)):
        raise SparsecliError(f"the dictionary is for `scale={scales[0]}`, not {scale:g}")
