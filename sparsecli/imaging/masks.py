"""Which pixels to repair: masks as people draw them, and a marker colour."""

import re

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim

Mask = NDArray[np.bool_]
# Half a step of the 8-bit values that a colour is given in.
_COLOR_ROUNDING = 1 / 512
# Of labels 4 pixels wide that touch on all sides, this share of pixels touches no other label.
_EVEN_SHARE = 0.24
# Black is a ground, and no paint, if there is so many times more of it than of clear canvas.
_BLACK_GROUND = 4


def _are_labels(values: NDArray, faint: Mask) -> bool:
    """Return whether the faint pixels form even regions, unlike a soft rim or JPEG's ripples."""
    rows, columns = faint.nonzero()
    own, is_even = values[rows, columns], np.ones(len(rows), bool)
    wide, ground = np.pad(values, 1, "edge"), max(np.nanmin(values), 0)
    for down, across in np.ndindex(3, 3):
        other = wide[rows + down, columns + across]
        is_even &= (other == own) | (other <= ground)
    # Each value has one say, since the faintest of a rim are wide and even too.
    _, labels, sizes = np.unique(own, return_inverse=True, return_counts=True)
    return bool(np.mean(np.bincount(labels, is_even) / sizes) > _EVEN_SHARE)


def selection(mask: NDArray, lossy: bool = False) -> Mask:
    """Return what the maker of a (height, width, samples) mask meant to select.

    That is whatever is painted on a transparent layer, and every label of a label image. Otherwise
    it is where the largest colour channel, times any alpha, is above half of its maximum.
    """
    if mask.dtype == bool:
        return np.asarray(mask.any(axis=2))
    has_alpha = mask.shape[2] in (2, 4)
    values = mask[..., 0]
    for channel in range(1, mask.shape[2] - 1 if has_alpha else mask.shape[2]):
        values = np.fmax(values, mask[..., channel])
    if has_alpha and not (painted := mask[..., -1] > 0).all():
        # Unless it is white on black, with some of the canvas left clear.
        black = np.count_nonzero(painted & (values == 0))
        if black < _BLACK_GROUND * np.count_nonzero(~painted) or black == np.count_nonzero(painted):
            return painted
    if has_alpha:
        values = values * mask[..., -1].astype(np.float32)
    half = np.fmax.reduce(values, axis=None, initial=0) / 2
    bright = values > (half if values.dtype.kind == "f" else values.dtype.type(half // 1))
    if lossy or not bright.any():
        return bright
    faint = (values > max(np.nanmin(values), 0)) & ~bright
    return bright | faint if faint.any() and _are_labels(values, faint) else bright


def erased(alpha: NDArray, opaque: float) -> Mask:
    """Return where an eraser has been: where alpha is below that of most solid pixels."""
    levels, counts = np.unique(alpha[alpha >= opaque / 2], return_counts=True)
    return alpha < (levels[counts.argmax()] if len(levels) else opaque)


def parse_color(text: str) -> NDArray:
    if not (match := re.fullmatch(r"#?([0-9a-fA-F]{6})", text)):
        raise OptionError(f"`mask_color` must be like '#ff00ff', not {verbatim(repr(text))}")
    return np.array(list(bytes.fromhex(match[1]))) / 255


def of_color(image: NDArray, color: NDArray, white: float, tolerance: float) -> Mask:
    if image.shape[2] != 3 and (image.shape[2] > 1 or np.ptp(color)):
        raise SparsecliError("`mask_color` needs an RGB image, or a grey colour for a grey one")
    reach = tolerance + white * _COLOR_ROUNDING
    chosen = np.ones(image.shape[:2], bool)
    for plane, value in zip(np.moveaxis(image, -1, 0), color * white, strict=False):
        chosen &= (plane >= value - reach) & (plane <= value + reach)
    return chosen


def dilate(mask: Mask, distance: int) -> Mask:
    """Grow it by `distance` rows and columns. SciPy's `maximum_filter` takes six times as long."""
    mask = mask.copy()
    for view in (mask, mask.T):
        grown = 0
        while shift := min(grown + 1, min(distance, len(view)) - grown):
            view[shift:] |= view[:-shift]
            view[:-shift] |= view[shift:]
            grown += shift
    return mask
