from typing import Any

from numpy.typing import NDArray

from sparsecli.api.jobs import Job, along_depth
from sparsecli.api.planes import Planes
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.axes import each_alone
from sparsecli.imaging.pixels import parse_amount
from sparsecli.imaging.psf import Numbers, psf_from
from sparsecli.restoration.deblurring.task import Deblurring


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
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Deconvolve an image or a stack with a known PSF. Give it in one of four ways, in pixels.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        Of any type and units. NaN and infinite pixels stay as they are.
    kernel : (height, width) or (depth, height, width) array, optional
        The point spread function, centred on index `size // 2`. It is scaled to sum to 1.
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
    nodata : float, optional
        The value that marks missing pixels. They stay, as do those of a masked array.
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
    job = deblur_job(sigma, strength, kernel=kernel, gaussian=gaussian, disk=disk, motion=motion)
    planes = Planes.of(image, axes, nodata, is_stack=job.group is along_depth)
    return job.on_array(planes, data_range, jobs)


def deblur_job(sigma: float | str | None = None, strength: float = 1.0, **blurs: Any) -> Job:
    """Return the job that these keywords of `deblur` ask for."""
    parse_amount("sigma", sigma or 0)
    require_at_least(0, strength=strength)
    if (psf := psf_from(**blurs)) is None:
        raise OptionError("say what the blur is: `kernel`, `gaussian`, `disk` or `motion`")
    return Job.filtering(
        Deblurring(psf, sigma, strength), along_depth if psf.has_depth else each_alone
    )
