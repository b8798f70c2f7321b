import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, require_at_least
from sparsecli.imaging.pixels import as_image, in_units, parse_amount, shaped_like, size_of, to_type
from sparsecli.imaging.resampling import shrink
from sparsecli.runtime.options import given
from sparsecli.runtime.parallel import spans

_BAND_ROWS = 256


def degrade(
    image: NDArray,
    *,
    noise: float | str | None = None,
    missing: float | None = None,
    downscale: int | None = None,
    data_range: float | None = None,
    seed: int = 0,
) -> NDArray:
    """Shrink an image, add white noise, and set a share of its pixels to 0, in that order.

    `noise` is a σ in the image's units, or like "10%" of `data_range`, and is clipped only in an
    integer image. The missing pixels are `default_rng(seed).random((height, width)) < missing`.
    """
    check_options(noise, missing, downscale)
    pixels = as_image(image)
    sigma = in_units("noise", noise or 0, pixels, data_range)
    out = shrunk(pixels, downscale or 1)
    if sigma:
        rng = np.random.default_rng(seed)
        for band in spans(len(out), _BAND_ROWS):
            out[band] = to_type(out[band] + sigma * rng.standard_normal(out[band].shape), out.dtype)
    if missing:
        out[missing_pixels(out.shape, missing, seed)] = 0
    return shaped_like(out, image)


def check_options(
    noise: float | str | None = None, missing: float | None = None, downscale: int | None = None
) -> None:
    if not given(noise=noise, missing=missing, downscale=downscale):
        raise OptionError("give `noise`, `missing` or `downscale`")
    parse_amount("noise", noise or 0)
    require_at_least(1, downscale=downscale)
    if missing is not None and not 0 <= missing <= 1:
        raise OptionError(f"`missing` must be from 0 to 1, not {missing}")


def shrunk(image: NDArray, factor: int) -> NDArray:
    if min(image.shape[:2]) < factor:
        raise SparsecliError(f"the image is {size_of(image)}, too small for `downscale={factor}`")
    if factor == 1:
        return image.copy()
    planes = (plane[None].astype(np.float32) for plane in np.moveaxis(image, -1, 0))
    return np.dstack([to_type(shrink(plane, factor)[0], image.dtype) for plane in planes])


def missing_pixels(size: tuple[int, ...], share: float, seed: int) -> NDArray[np.bool_]:
    rng, bands = np.random.default_rng(seed), spans(size[0], _BAND_ROWS)
    return np.vstack([rng.random((band.stop - band.start, size[1])) < share for band in bands])
