from typing import Any

from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.api.planes import Planes, along_depth, filtered
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.blurs import Blur, Numbers, blur_from
from sparsecli.imaging.pixels import in_units, parse_amount
from sparsecli.restoration.deblurring.deblurrer import Deblurrer
from sparsecli.runtime.parallel import threads


def deblur(
    image: NDArray,
    kernel: NDArray | None = None,
    *,
    gaussian: Numbers | None = None,
    disk: float | None = None,
    motion: Numbers | None = None,
    sigma: float | str | None = None,
    strength: float = 1.0,
    data_range: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Undo a known blur in an image or a stack. Give the blur in one of four ways, in pixels.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        Of any type and units. NaN and infinite pixels stay as they are.
    kernel : (height, width) or (depth, height, width) array, optional
        The picture of a point, centred on index `size // 2`. It is scaled to sum to 1.
    gaussian : float or (σz, σy, σx), optional
        The σ of a Gaussian blur. One number blurs within each plane.
    disk : float, optional
        The radius of a lens's defocus.
    motion : (length, degrees), optional
        A straight streak, turned anticlockwise from the horizontal.
    sigma : float or str, optional
        White noise in the image's units, or like '10%' of `data_range`. Left out, it is estimated.
    strength : float
        Scales the noise that is allowed for. More gives a smoother result, with less ringing.
    data_range : float, optional
        The value of white. Left out, it is the range of an integer type.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. A blur's depth runs along Z,
        or else along T. Left out, a 3-D array with a 3-D blur is 'ZYX'.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    array
        Of the image's shape, type and units. If the image has no negative values, nor has this.

    Examples
    --------
    >>> bar = np.zeros((48, 48))
    >>> bar[:, 20:26] = 200
    >>> blurred = sparsecli.degrade(bar, motion=(9, 0))
    >>> round(blurred.max()), bool(abs(sparsecli.deblur(blurred, motion=(9, 0)) - bar).mean() < 1)
    (133, True)
    """
    blur = checked_blur(sigma, strength, kernel=kernel, gaussian=gaussian, disk=disk, motion=motion)
    planes = Planes.of(image, axes, blur.has_depth)
    deblurrer = deblurrer_for(planes.pages[0].pixels, blur, sigma, data_range, strength=strength)
    with threads(jobs):
        if not blur.has_depth:
            return planes.each(lambda page, _: filtered(page, deblurrer.of_image))
        return planes.holding(
            along_depth(deblurrer.of_stack, planes.pages.__getitem__, planes.along)
        )


def checked_blur(sigma: float | str | None = None, strength: float = 1.0, **ways: Any) -> Blur:
    parse_amount("sigma", sigma or 0)
    require_at_least(0, strength=strength)
    if (blur := blur_from(**ways)) is None:
        raise OptionError("say what the blur is: `kernel`, `gaussian`, `disk` or `motion`")
    return blur


def deblurrer_for(
    image: NDArray, blur: Blur, sigma: float | str | None, data_range: float | None, **settings: Any
) -> Deblurrer:
    level = None if sigma is None else in_units("sigma", sigma, image, data_range)
    return Deblurrer(blur=blur, shipped=shipped, sigma=level, **settings)
