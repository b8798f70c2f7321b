"""Finding stuck pixels: lone ones, and the coloured dots that demosaicing makes of them."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.noise.estimation import estimate_noise
from sparsecli.restoration.masks import Mask, dilated

_TILE_SIDE = 512
# A hot pixel stands out from its neighbours by this many σ, and this share of the image's range.
_HOT_SIGMAS, _HOT_SHARE = 5, 0.1
# That range leaves out the extremes, and in an integer image a step of rounding is never enough.
_RANGE_PERCENTILES, _LEAST_STEPS = (2, 98), 2
# Shares of a dot's height: the least in the four pixels beside it, and the most in another colour.
_SPREAD, _OTHER_COLOURS = 0.15, 0.4
# A dot is wider than a pixel and so more like detail. It must stand out by this many times as much.
_DOT_FLOORS = 1.5
_DOT_RADIUS = 2
_MIDDLE, _BESIDE = np.s_[..., 2, 2], np.s_[..., [1, 2, 2, 3], [2, 1, 3, 2]]


def _ring(plane: NDArray, radius: int) -> list[NDArray]:
    """For each pixel, those at this many rows or columns from it."""
    wide, (height, width) = np.pad(plane, radius, "reflect"), plane.shape
    return [
        wide[down : down + height, across : across + width]
        for down, across in product(range(2 * radius + 1), repeat=2)
        if {down, across} & {0, 2 * radius}
    ]


def _extremes(ring: list[NDArray]) -> tuple[NDArray, NDArray]:
    """The second lowest and highest, so that pairs are found too. SciPy is far slower."""
    highest = high = np.full(ring[0].shape, -np.inf, np.float32)
    lowest = low = -high
    for other in ring:
        high, highest = np.maximum(high, np.minimum(highest, other)), np.maximum(highest, other)
        low, lowest = np.minimum(low, np.maximum(lowest, other)), np.minimum(lowest, other)
    return low, high


def _stands_out(plane: NDArray, radius: int, floor: float) -> Mask:
    low, high = _extremes(_ring(plane, radius))
    return np.maximum(plane - high, low - plane) > floor + (high - low)


def _shares(planes: NDArray, channel: int, places: tuple[NDArray, ...]) -> NDArray:
    """(channels, places, 5, 5) heights above the surroundings, where that of each place is 1."""
    wide = np.pad(planes, [(0,), (_DOT_RADIUS,), (_DOT_RADIUS,)], "reflect")
    squares = sliding_window_view(wide, (2 * _DOT_RADIUS + 1,) * 2, axis=(1, 2))
    around = squares[:, places[0], places[1]]
    rises = around - np.median(around, axis=(2, 3), keepdims=True)
    return rises / rises[channel][_MIDDLE][:, None, None]


def _lone(plane: NDArray, floor: float) -> Mask:
    """A star or a bead spreads to all sides, but a stuck pixel does not."""
    found = _stands_out(plane, 1, floor)
    if found.any():
        found[found] = ~(_shares(plane[None], 0, found.nonzero())[0][_BESIDE] > _SPREAD).all(axis=1)
    return found


def _dots(planes: NDArray, floors: list[float]) -> Mask:
    """A star or a glint shows in all colours, but a sensor's pixel has only one."""
    found = np.zeros(planes.shape[1:], bool)
    for channel, floor in enumerate(floors):
        places = _stands_out(planes[channel], _DOT_RADIUS, _DOT_FLOORS * floor).nonzero()
        if not len(places[0]):
            continue
        shares = _shares(planes, channel, places)
        is_peak = shares[channel].max(axis=(1, 2)) <= 1
        is_spread = shares[channel][_BESIDE].mean(axis=1) > _SPREAD
        is_pure = np.delete(shares[_MIDDLE], channel, 0).max(axis=0) < _OTHER_COLOURS
        found[places] |= is_peak & is_spread & is_pure
    return dilated(found, _DOT_RADIUS)


def hot(image: NDArray) -> Mask:
    """Pixels that are far brighter or darker than all around them, in any channel."""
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
        planes = np.moveaxis(tile.read(image), -1, 0).astype(np.float32, order="C")
        with np.errstate(all="ignore"):
            lone = [_lone(x, floor) for x, floor in zip(planes, floors, strict=True)]
            return np.logical_or.reduce(
                [*lone, _dots(planes, floors)] if len(planes) == 3 else lone
            )

    found = np.empty(image.shape[:2], bool)
    tiling.fill(found, tiling.tiles(image.shape, _TILE_SIDE, 2 * _DOT_RADIUS), find)
    return found
