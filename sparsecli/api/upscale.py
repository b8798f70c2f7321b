import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError
from sparsecli.imaging.bands import Banding
from sparsecli.io.gaps import with_nan
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.move import Move
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import scales_of
from sparsecli.patches.dictionaries import as_dictionary_or_model
from sparsecli.records.kinds import Model
from sparsecli.restoration.upscaling.blocks import is_compressed
from sparsecli.restoration.upscaling.sizes import Size, check_scale_or_size
from sparsecli.restoration.upscaling.task import METHODS, Upscaling
from sparsecli.runtime.feedback import Notes, listening
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.options import choose


def upscale(
    image: NDArray,
    scale: float | None = None,
    *,
    size: Size | None = None,
    fit: bool = False,
    wrap: bool = False,
    method: str | None = None,
    dictionary: Model | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Enlarge an image, with sharper detail than interpolation gives. JPEG's blocks are removed.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        NaN and infinite pixels stay so, and do not spread.
    scale : float, optional
        Above 1, up to 8. Each side is rounded. Left out, it is that of `dictionary`, or else 2.
    size : str or (width, height), optional
        In place of `scale`, as in '1920x1080'. A side that is left out, or None, keeps the shape.
    fit : bool
        Keep the proportions, and fit inside `size`.
    wrap : bool
        The image repeats, like a texture, and so will the result.
    method : {'unrolled', 'coupled'}, optional
        Left out, it is the one that suits `dictionary`, or else 'unrolled'.
    dictionary : Model, optional
        From `learn(method='unrolled', task='upscale')` or `learn(method='coupled')`.
    nodata : float, optional
        The value that marks missing pixels. They stay, as do those of a masked array.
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
    job = upscale_job(dictionary, scale, size, method, fit, wrap)
    return job.on_array(Planes.of(image, axes, nodata), jobs=jobs)


def upscale_job(
    dictionary: Any,
    scale: float | None,
    size: Size | None,
    method: str | None,
    fit: bool,
    wrap: bool,
) -> Job:
    """Return the job that these keywords of `upscale` ask for."""
    check_scale_or_size(scale, size, fit)
    own = None if dictionary is None else as_dictionary_or_model(dictionary)
    method = method or ("unrolled" if own is None or own.method == "unrolled" else "coupled")
    choose(METHODS, method)
    if own is not None and not (
        isinstance(own, Model) and (own.method, own.task) == (method, "upscale")
    ):
        raise SparsecliError(
            "upscaling needs a model learned with `method='unrolled'` `task='upscale'`"
            if method == "unrolled"
            else "upscaling needs a dictionary learned with `method='coupled'`"
        )
    if own is not None and scale in SCALES and scale not in (scales := scales_of(own)):
        raise SparsecliError(f"the dictionary is for `scale={scales[0]}`, not {scale:g}")
    upscaling = Upscaling(method, own, scale, size, fit, wrap)
    return Job(partial(_upscale, upscaling), banding=partial(_banding, upscaling))


def _banding(upscaling: Upscaling, image: Image) -> Banding | None:
    size = upscaling.size_for(image.first.pixels.shape[:2])
    check_size(pixels=math.prod(size))
    return None if upscaling.wrap else Banding(size=size)


def _upscale(upscaling: Upscaling, stack: Stack) -> Iterator[Page]:
    [page], image = stack.pages, stack.image
    assert image is not None
    size, first = page.pixels.shape[:2], image.first
    if band := image.part.band:
        width = upscaling.size_for(first.pixels.shape[:2])[1]
        upscaling = replace(upscaling, size=(width, int(size[0] * band.ratio)), fit=False)
    elif upscaling.size and ome.describes(first.metadata.description):  # Its series move alike.
        before = first.pixels.shape[:2]
        move = Move.between(before, upscaling.size_for(before))
        upscaling = replace(
            upscaling, size=(move.length(size[1], "x"), move.length(size[0], "y")), fit=False
        )
    check_size(pixels=math.prod(upscaling.size_for(size)))
    if is_compressed(np.moveaxis(with_nan(page), -1, 0), image.is_compressed):
        from sparsecli.restoration.denoising.task import Denoising  # Most images never need it.

        with listening(Notes()):
            [page] = stack.filter(Denoising(method="combined"))
    return Stack.of(page, stack.white).resize(upscaling)
