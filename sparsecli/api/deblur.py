from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from numpy.typing import NDArray

from sparsecli.api.blurs import Blurs
from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import require_at_least
from sparsecli.imaging.bands import Banding
from sparsecli.imaging.pixels import parse_amount
from sparsecli.imaging.psf import Numbers
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.transfer import stated_transfer
from sparsecli.restoration.deblurring.finding import Search
from sparsecli.restoration.deblurring.light import TRANSFERS
from sparsecli.restoration.deblurring.task import LUCY_ITERATIONS, METHODS, Deblurring
from sparsecli.runtime.options import choose, given, refuse


def deblur(
    image: NDArray,
    kernel: NDArray | None = None,
    *,
    gaussian: Numbers | None = None,
    disk: float | None = None,
    motion: Numbers | None = None,
    aperture: float | None = None,
    wavelength: Numbers | None = None,
    immersion: float | None = None,
    confocal: bool = False,
    voxel_size: Numbers | None = None,
    exact: bool = False,
    kernel_size: int | None = None,
    transfer: str | None = None,
    method: str | None = None,
    iterations: int | None = None,
    sigma: float | str | None = None,
    strength: float = 1.0,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Undo the blur of an image or a stack. Unless it is stated, it is estimated.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        Of any type and units. NaN and infinite pixels stay as they are.
    kernel : (height, width) or (depth, height, width) array, optional
        The point spread function, centred on index `size // 2`. It is scaled to sum to 1. A bead
        may have its background. (channels, depth, height, width) has one for each channel.
    gaussian : float or (σz, σy, σx), optional
        The σ of a Gaussian blur. One number blurs within each plane.
    disk : float, optional
        The radius of a lens's defocus.
    motion : (length, degrees), optional
        A straight streak, turned anticlockwise from the horizontal.
    aperture, wavelength : float, optional
        A microscope's numerical aperture, and the emitted light in nm, which may be by channel.
    immersion : float, optional
        The refractive index at its lens. The default is oil's, 1.515.
    confocal : bool
        The microscope is confocal, and not widefield.
    voxel_size : (z, y, x) or (y, x), optional
        In µm, for that microscope.
    exact : bool
        Take the blur just as it is stated. Otherwise a named one is fitted to the image.
    kernel_size : int, optional
        The largest side of a blur to look for. Left out, it follows the image's size.
    transfer : {'srgb', 'linear'}, optional
        How values relate to light. Left out, it is whichever explains the image better.
    method : {'splitting', 'richardson-lucy'}, optional
        Left out, it is the first, unless `iterations` are given.
    iterations : int, optional
        Of Richardson–Lucy. The default is 30.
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
    blurs = Blurs.of(
        kernel, gaussian, disk, motion, aperture, wavelength, immersion, confocal, voxel_size
    )
    deblurring = check_options(
        blurs, exact, kernel_size, transfer, method, iterations, sigma, strength
    )
    planes = Planes.of(image, axes, nodata, is_stack=blurs.has_depth)
    return deblur_job(blurs, deblurring).on_array(planes, data_range, jobs)


def check_options(
    blurs: Blurs,
    exact: bool = False,
    kernel_size: int | None = None,
    transfer: str | None = None,
    method: str | None = None,
    iterations: int | None = None,
    sigma: float | str | None = None,
    strength: float = 1.0,
) -> Deblurring:
    """Return the task that these keywords of `deblur` ask for, as yet without its PSFs."""
    parse_amount("sigma", sigma or 0)
    require_at_least(0, strength=strength)
    require_at_least(1, iterations=iterations)
    require_at_least(3, kernel_size=kernel_size)
    if transfer is not None:
        choose(dict.fromkeys(TRANSFERS), transfer, "transfer")
    if blurs.stated:
        refuse(given(kernel_size=kernel_size), "when the blur is stated")
    else:
        refuse(given(exact=exact), "unless the blur is stated")
    method = method or METHODS[iterations is not None]
    choose(dict.fromkeys(METHODS), method)
    if method == "splitting":
        refuse(given(iterations=iterations), "with `method='splitting'`")
    else:
        refuse(given(sigma=sigma, strength=strength != 1), f"with `method={method!r}`")
        iterations = iterations or LUCY_ITERATIONS
    search = Search(exact=exact, kernel_size=kernel_size, transfer=transfer)
    return Deblurring(search=search, sigma=sigma, strength=strength, iterations=iterations)


def task_for(blurs: Blurs, deblurring: Deblurring, stack: Stack) -> Deblurring:
    """Return the task with the PSFs of this stack, and with what its file says of its tones."""
    search, stated = deblurring.search, stated_transfer(stack.pages[0])
    is_ink = stack.pages[0].storage.inks or stack.pages[0].storage.tiff.negative
    search = replace(search, stated_transfer="linear" if is_ink else stated)
    return replace(deblurring, psfs=blurs.psfs_for(stack), search=search)


def deblur_job(blurs: Blurs, deblurring: Deblurring) -> Job:
    return Job(partial(_deblur, blurs, deblurring), blurs.group, partial(_banding, blurs))


def _banding(blurs: Blurs, image: Image) -> Banding:
    return Banding(Banding().margin + 2 * blurs.reach)


def _deblur(blurs: Blurs, deblurring: Deblurring, stack: Stack) -> Iterator[Page]:
    return stack.filter(task_for(blurs, deblurring, stack))
