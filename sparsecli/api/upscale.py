from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError
from sparsecli.io.gaps import with_colour_spread
from sparsecli.io.image import Page
from sparsecli.io.metadata.changes import resampled
from sparsecli.models.coupled import require_scale
from sparsecli.patches.dictionaries import as_dictionary
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.upscaling import enlarge
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import threads


def upscale(
    image: NDArray,
    scale: int | None = None,
    *,
    dictionary: Dictionary | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Enlarge an image, with sharper detail than interpolation gives.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        NaN and infinite pixels stay so, and do not spread.
    scale : 2, 3 or 4, optional
        Left out, it is that of `dictionary`, or else 2.
    dictionary : Dictionary, optional
        From `learn(method="coupled")`, in place of the shipped one.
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
    """
    planes = Planes.of(image, axes)
    with threads(jobs):
        return planes.each(lambda page, _: enlarged(with_colour_spread(page), scale, dictionary))


def enlarged(page: Page, scale: int | None, dictionary: Dictionary | None) -> Page:
    if scale is not None:
        require_scale(scale)
    model = (
        shipped(f"upscale-{int(scale or 2)}") if dictionary is None else as_dictionary(dictionary)
    )
    if model.method != "coupled":
        raise SparsecliError("upscaling needs a dictionary learned with `method='coupled'`")
    own: int = model.options.get("scale", 0)
    require_scale(own)
    if scale not in (None, own):
        raise SparsecliError(f"the dictionary is for `scale={own}`, not {scale}")
    check_size(pixels=page.pixels[..., 0].size * own**2, size=page.pixels.nbytes * own**2)
    return resampled(page, lambda pixels: enlarge(pixels, model, int(own)), own)
