from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.imaging.axes import plane_axes, split
from sparsecli.imaging.pixels import as_image, data_range_of, in_units, size_of
from sparsecli.io.conversions import straight_alpha
from sparsecli.io.gaps import as_filtered, hidden_in
from sparsecli.io.image import Page, split_alpha
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration import masks
from sparsecli.restoration.hot_pixels import hot
from sparsecli.restoration.inpainting import METHODS
from sparsecli.restoration.inpainting.holes import repair
from sparsecli.restoration.inpainting.places import deep_in
from sparsecli.restoration.inpainting.unrolled import UnrolledFiller
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse
from sparsecli.runtime.parallel import threads

# A hole shows as a smudge if some of it is further than this from any known pixel.
_WIDE = 12
# Repaired alpha that is within this share of clear, or of opaque, becomes quite so.
_HAZE = 0.04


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
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NDArray:
    """Repair pixels from those around them. All other pixels stay bit for bit.

    The selections add up, and NaN pixels are always repaired.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
    mask : (height, width) or (height, width, channels) array, optional
        Selects where its largest colour, times any alpha, is above half of its maximum. With
        `axes`, it is one (height, width) mask for all planes, or has the image's axes; S may go.
    invert_mask : bool
        Select the other pixels of `mask`.
    mask_color : str, optional
        Select the pixels of this colour, given as "#rrggbb".
    color_tolerance : float or str, optional
        How far each channel may be from `mask_color`, in the image's units or like "10%".
    mask_alpha : bool
        The last channel is alpha: select where it is under half, and make that opaque.
    hot_pixels : bool
        Select lone pixels, and dots of one colour, that stand far out from their neighbours.
    dilate : int
        Grow the selection by this many rows and columns.
    method : "unrolled", "patch" or "texture", optional
        Left out, it is the one that suits `dictionary`, or else "unrolled". "texture" fills wide
        holes with patches from around them, and so invents content.
    dictionary : Dictionary or (n_atoms, n_features) array, optional
        In place of the shipped one.
    data_range : float, optional
        The value of white. A float image needs it for `mask_color`.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each plane is repaired alone.
        The last of two or four samples along S is alpha.
    seed : int
        For the search of "texture".
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    array
        Of the image's shape, type and units.

    Examples
    --------
    >>> ramp = np.tile(np.arange(32.0), (32, 1))
    >>> ramp[10, 20] = np.nan
    >>> round(sparsecli.inpaint(ramp)[10, 20])
    20
    """
    planes = Planes.of(image, axes)
    drawn = _for_planes(mask, planes)

    def process(page: Page, number: int) -> Page:
        if mask_alpha and axes is None:
            page = Page(*split_alpha(page.pixels, page.pixels.shape[2] > 1))
        page = repaired(
            page, drawn[number], invert_mask=invert_mask, mask_color=mask_color,
            color_tolerance=color_tolerance, mask_alpha=mask_alpha, hot_pixels=hot_pixels,
            dilate=dilate, method=method, dictionary=dictionary, data_range=data_range, seed=seed,
        )  # fmt: skip
        return Page(page.samples()) if mask_alpha and axes is None else page

    with threads(jobs):
        return planes.each(process)


def _for_planes(mask: NDArray | None, planes: Planes) -> list[Any]:
    if mask is None or planes.axes is None or np.ndim(mask) == 2:
        return [mask] * len(planes.pages)
    mask, shape = np.asarray(mask), planes.array.shape
    axes = planes.axes if mask.ndim == len(shape) else planes.axes.replace("S", "")
    if mask.ndim != len(axes) or plane_axes(axes, mask.shape) != planes.along:
        raise SparsecliError(f"the mask is of {mask.shape}, but the image is of {shape}")
    return split(mask, axes)


def repaired(
    page: Page, mask: NDArray | None, *, invert_mask: bool = False, mask_color: str | None = None,
    color_tolerance: float | str | None = None, mask_alpha: bool = False, hot_pixels: bool = False,
    dilate: int = 0, method: str | None = None, dictionary: Any = None,
    data_range: float | None = None, seed: int = 0,
) -> Page:  # fmt: skip
    """One plane, with the options of `inpaint`."""
    require_at_least(0, dilate=dilate)
    if mask is None:
        refuse(given(invert_mask=invert_mask), "without `mask`")
    if mask_color is None:
        refuse(given(color_tolerance=color_tolerance), "without `mask_color`")
    if mask_alpha and page.alpha is None:
        raise SparsecliError("the image has no alpha for `mask_alpha`; give `mask`")
    page = straight_alpha(page) if mask_alpha else page
    pixels, alpha = page.pixels.copy(), page.alpha
    own = None if dictionary is None else dictionaries.as_dictionary(dictionary)
    method = method or ("unrolled" if own is None or own.method == "unrolled" else "patch")
    filler = choose(METHODS, method)
    if own is not None:
        own = dictionaries.for_task(own, "inpaint", filler.is_unrolled, pixels.shape[2])
    holes = np.zeros(pixels.shape[:2], bool) if mask is None else _drawn(mask, pixels) ^ invert_mask
    hidden = None if (unseen := hidden_in(page)) is None else unseen[..., 0]
    if mask_color is not None:
        white = data_range_of(pixels, data_range, "`mask_color`")
        tolerance = in_units("color_tolerance", color_tolerance or 0, pixels, data_range)
        holes |= masks.of_color(as_filtered(page), masks.parse_color(mask_color), white, tolerance)
    if mask_alpha and alpha is not None:
        opaque = 1.0 if alpha.dtype.kind in "fb" else data_range or np.iinfo(alpha.dtype).max
        holes |= alpha < opaque / 2
    if hot_pixels:
        holes |= hot(as_filtered(page))
    has_nan = pixels.dtype.kind == "f" and np.isnan(pixels.min())
    damaged = holes | np.isnan(pixels).any(axis=2) if has_nan else holes
    if dilate:
        holes = damaged = masks.dilated(damaged, dilate)
    if damaged.any():
        repair(pixels, holes, hidden, lambda: filler(own or shipped(filler.shipped)), seed)
        if alpha is not None:
            alpha = (
                np.where(damaged, opaque, alpha).astype(alpha.dtype)
                if mask_alpha
                else _mended(alpha, damaged)
            )
    wide = deep_in(damaged, _WIDE) is not None
    listener().found(method=method, repaired=int(np.count_nonzero(damaged)), wide_holes=wide)
    return replace(page, pixels=pixels, alpha=alpha)


def _mended(alpha: NDArray, holes: masks.Mask) -> NDArray:
    if holes.all():
        return alpha
    ends = alpha[~holes].min(), alpha[~holes].max()
    mended = np.where(holes, ends[0], alpha)
    if ends[0] < ends[1]:
        repair(mended[..., None], holes, None, lambda: UnrolledFiller(shipped("inpaint")))
        for end in ends:
            mended[holes & (np.abs(mended - float(end)) < _HAZE * float(ends[1]))] = end
    return mended


def _drawn(mask: NDArray, image: NDArray) -> masks.Mask:
    mask = as_image(mask)
    if mask.shape[:2] != image.shape[:2]:
        raise SparsecliError(f"the mask is {size_of(mask)}, but the image is {size_of(image)}")
    return masks.drawn(mask)
