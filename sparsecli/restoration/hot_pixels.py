"""Finding stuck pixels: lone ones, and the coloured dots that demosaicing makes of them."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.masks import Mask
from sparsecli.noise.estimation import estimate_noise
from sparsecli.restoration.dots import remove_dots
from sparsecli.runtime.parallel import run_all

_TILE_SIDE = 512
# A hot pixel stands out from its neighbours by this many σ, and this share of the image's range.
_HOT_SIGMAS, _HOT_SHARE = 5, 0.1
# That range leaves out the extremes, and in an integer image a step of rounding is never enough.
_RANGE_PERCENTILES, _LEAST_STEPS = (2, 98), 2
# A star has more than this share of its height in each of the four pixels beside it.
_SPREAD = 0.15
_RADIUS = 2
_MIDDLE, _BESIDE = np.s_[..., 2, 2], np.s_[..., [1, 2, 2, 3], [2, 1, 3, 2]]


def _ring(plane: NDArray, radius: int) -> list[NDArray]:
    """Return, for each pixel, those at this many rows or columns from it."""
    wide, (height, width) = np.pad(plane, radius, "reflect"), plane.shape
    return [
        wide[down : down + height, across : across + width]
        for down, across in product(range(2 * radius + 1), repeat=2)
        if {down, across} & {0, 2 * radius}
    ]


def _extremes(ring: list[NDArray]) -> tuple[NDArray, NDArray]:
    """Return the second lowest and highest, so that pairs are found too. SciPy is far slower."""
    highest = high = np.full(ring[0].shape, -np.inf, np.float32)
    lowest = low = -high
    for other in ring:
        high, highest = np.maximum(high, np.minimum(highest, other)), np.maximum(highest, other)
        low, lowest = np.minimum(low, np.maximum(lowest, other)), np.minimum(lowest, other)
    return low, high


def _stands_out(plane: NDArray, radius: int, floor: float) -> Mask:
    low, high = _extremes(_ring(plane, radius))
    return np.maximum(plane - high, low - plane) > floor + (high - low)


def _shares(plane: NDArray, places: tuple[NDArray, ...]) -> NDArray:
    """Return (places, 5, 5) heights above the surroundings, over that of each place."""
    around = sliding_window_view(np.pad(plane, _RADIUS, "reflect"), (2 * _RADIUS + 1,) * 2)[places]
    rises = around - np.median(around, axis=(1, 2), keepdims=True)
    return rises / rises[_MIDDLE][:, None, None]


def _lone(plane: NDArray, floor: float) -> Mask:
    """Return the stuck pixels. A star or a bead spreads to all sides, but they do not."""
    found = _stands_out(plane, 1, floor)
    if found.any():
        found[found] = ~(_shares(plane, found.nonzero())[_BESIDE] > _SPREAD).all(axis=1)
    return found


def _floor(channel: NDArray, is_rounded: bool) -> float:
    """Return how far a hot pixel must stand out."""
    step = max(1, max(channel.shape) // _TILE_SIDE)
    sample = channel[::step, ::step].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    span = np.ptp(np.percentile(sample, _RANGE_PERCENTILES)) if sample.size else 0
    sigma = estimate_noise(channel[None]).sigma if span else 0
    return max(_HOT_SIGMAS * sigma, _HOT_SHARE * span, _LEAST_STEPS if is_rounded else 0)


def find_hot_pixels(image: NDArray) -> tuple[Mask, NDArray]:
    """Return the lone stuck pixels of (channels, height, width), and the image without its dots."""
    floors = [_floor(channel, image.dtype.kind != "f") for channel in image]
    found = np.empty(image.shape[1:], bool)

    def find(tile: tiling.Tile) -> None:
        with np.errstate(all="ignore"):
            planes = tile.read(image).astype(np.float32, order="C")
            kinds = [_lone(plane, floor) for plane, floor in zip(planes, floors, strict=True)]
        found[tile.inner] = tile.trim(np.logical_or.reduce(kinds))

    if len(image) == 3:
        image = remove_dots(image, float(np.mean(floors)))
    run_all(find, tiling.tiles(found.shape, _TILE_SIDE, _RADIUS))
    return found, image
