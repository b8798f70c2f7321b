"""Which pixels to repair: masks as people draw them, and a marker colour."""

import re

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim

Mask = NDArray[np.bool_]
# Half a step of the 8-bit values that a colour is given in.
_COLOR_ROUNDING = 1 / 512


def selection(mask: NDArray) -> Mask:
    """Return where the largest colour channel, times any alpha, is above half of its maximum."""
    has_alpha = mask.shape[2] in (2, 4)
    values = mask[..., 0]
    for channel in range(1, mask.shape[2] - 1 if has_alpha else mask.shape[2]):
        values = np.fmax(values, mask[..., channel])
    if has_alpha:
        values = values * mask[..., -1].astype(np.float32)
    half = np.fmax.reduce(values, axis=None, initial=0) / 2
    return values > (half if values.dtype.kind == "f" else values.dtype.type(half // 1))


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
