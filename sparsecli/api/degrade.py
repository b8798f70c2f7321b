from dataclasses import replace
from functools import partial

from numpy.typing import NDArray

from sparsecli.api.planes import Planes
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.degrading import add_noise, missing_pixels, shrunk
from sparsecli.imaging.pixels import in_units, parse_amount
from sparsecli.io import gaps
from sparsecli.io.image import Page
from sparsecli.io.metadata.changes import resampled
from sparsecli.runtime.options import given

# Keeps the seeds of planes apart from those of other images.
_SEEDS_PER_PLANE = 2**32


def degrade(
    image: NDArray,
    *,
    noise: float | str | None = None,
    missing: float | None = None,
    downscale: int | None = None,
    data_range: float | None = None,
    axes: str | None = None,
    seed: int = 0,
) -> NDArray:
    """Shrink an image, add white noise, and set a share of its pixels to 0, in that order.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
    noise : float or str, optional
        A σ in the image's units, or like "10%" of `data_range`. Only integers are clipped.
    missing : float, optional
        From 0 to 1. The pixels are `default_rng(seed).random((height, width)) < missing`.
    downscale : int, optional
        Crop to a multiple of this, and divide the size by it, with bicubic weights.
    data_range : float, optional
        The value of white. A float image needs it for a percentage.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each plane gets noise of its
        own, and the same missing pixels. The last of two or four samples along S is alpha.
    seed : int
        For the noise and the missing pixels.

    Returns
    -------
    array
        In the image's type and units.

    Examples
    --------
    >>> noisy = sparsecli.degrade(np.zeros((200, 400)), noise=5, downscale=2)
    >>> noisy.shape, round(noisy.std())
    ((100, 200), 5)
    """
    check_options(noise, missing, downscale)

    def process(page: Page, number: int) -> Page:
        work = partial(spoilt, number=number, noise=noise, downscale=downscale,
                       data_range=data_range, seed=seed)  # fmt: skip
        if (downscale or 1) > 1:
            page = work(gaps.with_colour_spread(page))
        else:
            page = gaps.around_transparency(page, work)
        if missing:
            page.pixels[missing_pixels(page.pixels.shape, missing, seed)] = 0
        return page

    return Planes.of(image, axes).each(process)


def spoilt(
    page: Page, number: int, noise: float | str | None, downscale: int | None,
    data_range: float | None, seed: int,
) -> Page:  # fmt: skip
    """A shrunk and noisy copy of the plane of this number."""
    sigma = in_units("noise", noise or 0, page.pixels, data_range)
    if downscale and downscale > 1:
        page = resampled(page, partial(shrunk, factor=downscale), 1 / downscale)
    else:
        page = replace(page, pixels=page.pixels.copy())
    if sigma:
        add_noise(page.pixels, sigma, seed + number * _SEEDS_PER_PLANE if number else seed)
    return page


def check_options(
    noise: float | str | None = None, missing: float | None = None, downscale: int | None = None
) -> None:
    if not given(noise=noise, missing=missing, downscale=downscale):
        raise OptionError("give `noise`, `missing` or `downscale`")
    parse_amount("noise", noise or 0)
    require_at_least(1, downscale=downscale)
    if missing is not None and not 0 <= missing <= 1:
        raise OptionError(f"`missing` must be from 0 to 1, not {missing}")
