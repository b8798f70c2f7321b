from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.planes import Planes, along_depth
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.axes import PlaneAxes
from sparsecli.imaging.blurs import Blur, Numbers, blur_from
from sparsecli.imaging.degrading import add_noise, blurring, missing_pixels, shrunk
from sparsecli.imaging.pixels import in_units, parse_amount, to_type
from sparsecli.io import gaps
from sparsecli.io.image import Page
from sparsecli.io.metadata.changes import resample
from sparsecli.runtime.options import given

# Keeps the seeds of planes apart from those of other images.
_SEEDS_PER_PLANE = 2**32


def degrade(
    image: NDArray,
    *,
    kernel: NDArray | None = None,
    gaussian: Numbers | None = None,
    disk: float | None = None,
    motion: Numbers | None = None,
    noise: float | str | None = None,
    missing: float | None = None,
    downscale: int | None = None,
    data_range: float | None = None,
    axes: str | None = None,
    seed: int = 0,
) -> NDArray:
    """Blur an image, shrink it, add white noise, and set a share of its pixels to 0, in that order.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
    kernel, gaussian, disk, motion : optional
        One blur, as in `deblur`. The image is mirrored beyond its edges.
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
    blur = checked_options(
        noise, missing, downscale, kernel=kernel, gaussian=gaussian, disk=disk, motion=motion
    )
    planes = Planes.of(image, axes, is_deep := bool(blur and blur.has_depth))
    blurred = blurrer(blur, planes.pages.__getitem__, planes.along)

    def process(page: Page, number: int) -> Page:
        def work(seen: Page) -> Page:
            return spoilt(blurred(seen), number, noise, downscale, data_range, seed)

        if (downscale or 1) > 1:
            page = work(gaps.with_colour_spread(page))
        else:
            page = gaps.around_transparency(page, work)
        if missing:
            page.pixels[missing_pixels(page.pixels.shape, missing, seed)] = 0
        return page

    return planes.joined(map(process, planes.pages, count())) if is_deep else planes.each(process)


def blurrer(
    blur: Blur | None, read: Callable[[int], Page], along: PlaneAxes
) -> Callable[[Page], Page]:
    """If the blur has depth, it must be given each of the pages in turn."""
    if blur is None:
        return lambda page: page

    def flat(page: Page) -> Page:
        return replace(page, pixels=blurring(blur, page.pixels.shape[:2]).of_image(page.pixels))

    def of_stack(planes: Sequence[NDArray]) -> Iterator[NDArray]:
        return blurring(blur, (len(planes), *planes[0].shape[:2])).of_stack(planes)

    def deep(page: Page) -> Page:
        pixels = next(results)
        gap = ~np.isfinite(pixels)
        return replace(page, pixels=to_type(np.where(gap, page.pixels, pixels), page.pixels.dtype))

    if not blur.has_depth:
        return flat
    results = along_depth(of_stack, read, along)
    return deep


def spoilt(
    page: Page, number: int, noise: float | str | None, downscale: int | None,
    data_range: float | None, seed: int,
) -> Page:  # fmt: skip
    """A shrunk and noisy copy of the plane of this number."""
    sigma = in_units("noise", noise or 0, page.pixels, data_range)
    if downscale and downscale > 1:
        page = resample(page, partial(shrunk, factor=downscale), 1 / downscale)
    else:
        page = replace(page, pixels=page.pixels.copy())
    if sigma:
        add_noise(page.pixels, sigma, seed + number * _SEEDS_PER_PLANE if number else seed)
    return page


def checked_options(
    noise: float | str | None = None, missing: float | None = None, downscale: int | None = None,
    **ways: Any,
) -> Blur | None:  # fmt: skip
    """Gives the blur that `ways` state."""
    if not given(noise=noise, missing=missing, downscale=downscale, **ways):
        raise OptionError("give `noise`, `missing`, `downscale`, or a blur such as `gaussian`")
    parse_amount("noise", noise or 0)
    require_at_least(1, downscale=downscale)
    if missing is not None and not 0 <= missing <= 1:
        raise OptionError(f"`missing` must be from 0 to 1, not {missing}")
    return blur_from(**ways)
