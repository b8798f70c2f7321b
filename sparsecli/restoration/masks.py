"""Which pixels to repair: masks as people draw them, a marker colour, and hot pixels."""

import re
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.imaging import tiling
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.noise.estimation import estimate_noise

Mask = NDArray[np.bool_]
_TILE_SIDE = 512
# A hot pixel stands out from its neighbours by this many σ, and this share of the image's range.
_HOT_SIGMAS, _HOT_SHARE = 5, 0.1
# That range leaves out the extremes, and in an integer image a step of rounding is never enough.
_RANGE_PERCENTILES, _LEAST_STEPS = (2, 98), 2
# Half a step of the 8-bit values that a colour is given in.
_COLOR_ROUNDING = 1 / 512


def drawn(mask: NDArray) -> Mask:
    """Where the largest colour channel, times any alpha, is above half of its own maximum."""
    has_alpha = mask.shape[2] in (2, 4)
    values = mask[..., 0]
    for channel in range(1, mask.shape[2] - has_alpha):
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


def _stands_out(plane: NDArray, floor: float) -> Mask:
    """Judged against the second most extreme neighbours, so that pairs are found too."""
    # SciPy's `rank_filter` takes seven times as long.
    wide = np.pad(plane.astype(np.float32), 1, "reflect")
    highest = high = np.full(plane.shape, -np.inf, np.float32)
    lowest = low = -high
    for down, across in product(range(3), repeat=2):
        if (down, across) != (1, 1):
            other = wide[down : down + plane.shape[0], across : across + plane.shape[1]]
            high, highest = np.maximum(high, np.minimum(highest, other)), np.maximum(highest, other)
            low, lowest = np.minimum(low, np.maximum(lowest, other)), np.minimum(lowest, other)
    with np.errstate(invalid="ignore"):
        return np.maximum(plane - high, low - plane) > floor + (high - low)


def hot(image: NDArray) -> Mask:
    """Lone pixels that are far brighter or darker than all around them, in any channel."""
    floors, step = [], max(1, max(image.shape[:2]) // _TILE_SIDE)
    for channel in range(image.shape[2]):
        plane = image[..., channel : channel + 1]
        sample = plane[::step, ::step].astype(np.float64)
        sample = sample[np.isfinite(sample)]
        span = np.ptp(np.percentile(sample, _RANGE_PERCENTILES)) if sample.size else 0
        bounds = finite_bounds(plane)
        sigma = estimate_noise(plane, bounds).sigma if span else 0
        rounding = 0 if image.dtype.kind == "f" else _LEAST_STEPS
        floors.append(max(_HOT_SIGMAS * sigma, _HOT_SHARE * span, rounding))

    def find(tile: tiling.Tile) -> Mask:
        planes = np.moveaxis(tile.read(image), -1, 0)
        return np.logical_or.reduce(list(map(_stands_out, planes, floors)))

    found = np.empty(image.shape[:2], bool)
    tiling.fill(found, tiling.tiles(image.shape, _TILE_SIDE, 1), find)
    return found


def dilated(mask: Mask, distance: int) -> Mask:
    """Grown by `distance` rows and columns. SciPy's `maximum_filter` takes six times as long."""
    mask = mask.copy()
    for view in (mask, mask.T):
        grown = 0
        while shift := min(grown + 1, min(distance, len(view)) - grown):
            view[shift:] |= view[:-shift]
            view[:-shift] |= view[shift:]
            grown += shift
    return mask
