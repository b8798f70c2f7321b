from numpy.typing import NDArray

from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.degrading import add_noise, missing_pixels, shrunk
from sparsecli.imaging.pixels import as_image, in_units, parse_amount, shaped_like
from sparsecli.runtime.options import given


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

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    noise : float or str, optional
        A σ in the image's units, or like "10%" of `data_range`. Only integers are clipped.
    missing : float, optional
        From 0 to 1. The pixels are `default_rng(seed).random((height, width)) < missing`.
    downscale : int, optional
        Crop to a multiple of this, and divide the size by it, with bicubic weights.
    data_range : float, optional
        The value of white. A float image needs it for a percentage.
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
    pixels = as_image(image)
    sigma = in_units("noise", noise or 0, pixels, data_range)
    out = shrunk(pixels, downscale or 1)
    if sigma:
        add_noise(out, sigma, seed)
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
