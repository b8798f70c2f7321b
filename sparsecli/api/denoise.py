from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.errors import require_at_least
from sparsecli.imaging.pixels import as_image, finite_bounds, in_units, is_neutral, shaped_like
from sparsecli.noise.description import Noise
from sparsecli.noise.estimation import estimate_noise
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.denoising import METHODS, remove_noise
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse
from sparsecli.runtime.parallel import threads


def denoise(
    image: NDArray,
    sigma: float | str | None = None,
    *,
    strength: float = 1.0,
    method: str | None = None,
    dictionary: Dictionary | NDArray | None = None,
    data_range: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NDArray:
    """Remove noise from a (height, width) or (height, width, channels) image, in its own type.

    `sigma` is the level of white noise in the image's units, or like "10%" of `data_range`. Left
    out, the noise is measured by brightness, channel and frequency. `strength` scales it.
    `method` is patch, ksvd, unrolled, group or combined; left out, it is the best that suits
    `dictionary`. NaN and infinite pixels stay as they are.
    """
    pixels = as_image(image)
    require_at_least(0, strength=strength)
    level = None if sigma is None else in_units("sigma", sigma, pixels, data_range)
    own = None if dictionary is None else dictionaries.as_dictionary(dictionary)
    method = method or ("combined" if own is None or own.method == "unrolled" else "patch")
    choose(METHODS, method)
    if method == "group":
        refuse(given(dictionary=own), "with `method='group'`")
    if own is not None:
        own = dictionaries.for_task(
            own, "denoise", method in ("unrolled", "combined"), pixels.shape[2]
        )
    out, found = pixels.copy(), []
    together = pixels.shape[2] == 3 and (own is None or own.channels == 3)
    # Grey that was saved as colour has the same noise in each channel, not three of them.
    neutral = together and own is None and is_neutral(pixels)
    parts = (
        [slice(None)]
        if together and not neutral
        else [slice(at, at + 1) for at in range(pixels.shape[2])]
    )
    with threads(jobs):
        for part in parts[:1] if neutral else parts:
            view = pixels[..., part]
            bounds, channels = finite_bounds(view), view.shape[2]
            span = np.ptp(bounds, axis=1).max()
            if level is None and span:
                noise = estimate_noise(view, bounds)
            else:
                noise = Noise(level or 0.0, (1.0,) * channels)
            found.append(noise.facts(bounds))
            if span and noise.sigma * strength > span * 1e-15:
                model = own or _shipped_for(method, channels)
                remove_noise(view, bounds, noise, strength, method, model, seed, out[..., part])
    if neutral:
        out[..., 1:] = out[..., :1]
    listener().found(method=method, **_merged(found))
    return shaped_like(out, image)


def _shipped_for(method: str, channels: int) -> Dictionary | None:
    if method in ("unrolled", "combined"):
        return shipped("denoise-gray" if channels == 1 else "denoise-rgb")
    return shipped("patches") if method == "patch" else None


def _merged(found: list[dict[str, Any]]) -> dict[str, Any]:
    if len(found) == 1:
        return found[0]
    sigmas = [each["sigma"] for each in found]
    return {"sigma": float(np.sqrt(np.mean(np.square(sigmas)))), "sigma_by_channel": sigmas}
