from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.imaging.pixels import as_image, data_range_of, in_units, shaped_like, size_of
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration import masks
from sparsecli.restoration.inpainting import METHODS, Filler, fill_holes
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse
from sparsecli.runtime.parallel import threads


def inpaint(
    image: NDArray,
    mask: NDArray | None = None,
    *,
    invert_mask: bool = False,
    mask_color: str | None = None,
    color_tolerance: float | str | None = None,
    mask_alpha: bool = False,
    hot_pixels: bool = False,
    dilate: int = 0,
    method: str | None = None,
    dictionary: Dictionary | NDArray | None = None,
    data_range: float | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Repair pixels from those around them. All other pixels stay bit for bit.

    Repaired are: where `mask` is above half of its maximum; NaN; `mask_color` ("#rrggbb") to
    within `color_tolerance`; `hot_pixels`; and with `mask_alpha`, where the image's last channel
    is less than half opaque. `dilate` grows all of these. `method` is patch or unrolled.
    """
    require_at_least(0, dilate=dilate)
    if mask is None:
        refuse(given(invert_mask=invert_mask), "without `mask`")
    if mask_color is None:
        refuse(given(color_tolerance=color_tolerance), "without `mask_color`")
    out = as_image(image).copy()
    if mask_alpha and out.shape[2] == 1:
        raise SparsecliError("the image has no alpha for `mask_alpha`; give `mask`")
    pixels = out[..., :-1] if mask_alpha else out
    own = None if dictionary is None else dictionaries.as_dictionary(dictionary)
    method = method or ("unrolled" if own is None or own.method == "unrolled" else "patch")
    make_filler = choose(METHODS, method)
    if own is not None:
        own = dictionaries.for_task(own, "inpaint", method == "unrolled", pixels.shape[2])
    with threads(jobs):
        holes = np.zeros(out.shape[:2], bool) if mask is None else _drawn(mask, out) ^ invert_mask
        if mask_color is not None:
            white = data_range_of(pixels, data_range, "`mask_color`")
            tolerance = in_units("color_tolerance", color_tolerance or 0, pixels, data_range)
            holes |= masks.of_color(pixels, masks.parse_color(mask_color), white, tolerance)
        if mask_alpha:
            opaque = 1.0 if out.dtype.kind in "fb" else data_range or np.iinfo(out.dtype).max
            holes |= out[..., -1] < opaque / 2
        if hot_pixels:
            holes |= masks.hot(pixels)
        holes = _repair(
            pixels,
            holes,
            dilate,
            lambda: make_filler(own or shipped("inpaint" if method == "unrolled" else "patches")),
        )
    if mask_alpha:
        out[holes, -1] = opaque
    listener().found(method=method, repaired=int(np.count_nonzero(holes)))
    return shaped_like(out, image)


def _drawn(mask: NDArray, image: NDArray) -> masks.Mask:
    mask = as_image(mask)
    if mask.shape[:2] != image.shape[:2]:
        raise SparsecliError(f"the mask is {size_of(mask)}, but the image is {size_of(image)}")
    return masks.drawn(mask)


def _repair(
    pixels: NDArray, holes: masks.Mask, dilate: int, filler: Callable[[], Filler]
) -> masks.Mask:
    """Fill in place, and give the pixels that changed."""
    unusable = None
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        unusable, missing = ~np.isfinite(pixels).all(axis=2), np.isnan(pixels).any(axis=2)
    if dilate:
        holes = masks.dilated(holes if unusable is None else holes | missing, dilate)
    unknown = holes if unusable is None else holes | unusable
    if unknown.all():
        raise SparsecliError("every pixel is to be repaired, so none is known; check the mask")
    if unusable is None:
        if holes.any():
            fill_holes(pixels, holes, filler())
        return holes
    # Infinite values, and the other channels of a NaN, are no help, but they are not damage.
    spared = unusable & ~holes
    before = pixels[spared]
    fill_holes(pixels, unknown, filler())
    pixels[spared] = np.where(np.isnan(before), pixels[spared], before)
    return holes | missing
