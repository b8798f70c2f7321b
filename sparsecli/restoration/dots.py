"""Removing the coloured dots that demosaicing makes of stuck pixels.

Colour varies slowly in a scene, even where brightness has texture. So a dot stands out in colour,
and its colour can be interpolated. The brightness under it is mostly that of a channel it spared.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.filters import blur
from sparsecli.imaging.masks import Mask
from sparsecli.imaging.pixels import to_type, usable
from sparsecli.runtime.parallel import ordered_map

_TILE_SIDE = 512
# A dot lies within one of these radii, and is judged by the ring just outside that.
_RADII = (1.5, 2.3, 3.2, 4.2)
_REACH = 5
_DISTANCES = np.hypot(*np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]).ravel()
_MIDDLE = len(_DISTANCES) // 2
# A dot's height in colour is so many times the spread of its ring.
_SPREADS = 2.2
# The most of a dot's height in its weakest channel. A star or a glint shows in all three.
_WEAKEST = 0.4
# A wider ring is better if it finds the dot higher by this factor.
_HIGHER = 1.03
# A number that is fitted to a dot must smooth away so many pixels' worth of texture.
_PRICE = 10


def _ring(radius: float) -> Mask:
    return (radius < _DISTANCES) & (radius + 1.1 >= _DISTANCES)


@cache
def _laplacian() -> NDArray:
    side = 2 * _REACH + 1
    steps = np.diff(np.eye(side), axis=0)
    return np.kron(steps.T @ steps, np.eye(side)) + np.kron(np.eye(side), steps.T @ steps)


@cache
def _excess(radius: float) -> NDArray:
    """Return the matrix that takes from a window what harmonic interpolation of its disc gives."""
    disc, laplacian = radius >= _DISTANCES, _laplacian()
    matrix = np.zeros(laplacian.shape)
    matrix[disc] = np.linalg.solve(laplacian[np.ix_(disc, disc)], laplacian[disc])
    return matrix.T


def _peaks(colours: NDArray, floor: float) -> tuple[NDArray, ...]:
    """Return where (2, height, width) colours differ most from those around, away from the rim."""
    heights = np.hypot(*(blur(colours, 0.7) - blur(colours, 2.0)))
    inner = heights[_REACH:-_REACH, _REACH:-_REACH]
    rows, columns = (inner > floor / 4).nonzero()
    around = sliding_window_view(heights, (5, 5))[rows + _REACH - 2, columns + _REACH - 2]
    is_peak = around.reshape(-1, 25).argmax(axis=1) == 12
    return rows[is_peak], columns[is_peak]


def _height(windows: NDArray, radius: float, floor: float) -> NDArray:
    """Return how far each window's middle stands out from this ring, or 0 if it is no dot."""
    ring = windows[..., _ring(radius)]
    ground = np.median(ring, axis=2)
    rises = windows[..., _MIDDLE] - ground
    heights = np.hypot(*rises[1:])
    along = np.sort(np.einsum("cpk,cp->pk", ring[1:], rises[1:] / heights), axis=1)
    stands_out = heights > floor + _SPREADS * (along[:, -2] - along[:, 1])
    # Over the whole dot, since compression spreads its colour further than its brightness.
    weights = np.exp(-(_DISTANCES**2) / 4) * (radius >= _DISTANCES)
    channels = from_opponent(windows @ weights / weights.sum() - ground)
    strongest = np.take_along_axis(channels, np.abs(channels).argmax(axis=0)[None], 0)[0]
    doubt = ring[0].std(axis=1) / np.sqrt(3) / np.abs(strongest)
    is_pure = np.abs((channels / strongest).min(axis=0)) < _WEAKEST + doubt
    return np.where(stands_out & is_pure, heights, 0)


def _dot_in(windows: NDArray, radius: float) -> NDArray:
    """Return what the dots add to (3, count, pixels) windows in opponent colours.

    There are three guesses at what they add to the brightness, each freer than the last. The one
    that leaves it smoothest wins, after paying for each free number with the texture around it.
    """
    brightness, colours = windows[0], windows[1:] @ _excess(radius)
    channels, each = (
        from_opponent(np.concatenate([0 * colours[:1], colours])),
        np.arange(len(brightness)),
    )
    spares_a_channel = -np.sqrt(3) * channels[channels.sum(axis=2).argmin(axis=0), each]
    rings = np.equal.outer(np.unique(_DISTANCES[_DISTANCES < 1.5]), _DISTANCES)
    parts = np.stack(np.broadcast_arrays(spares_a_channel, *rings), axis=1)
    slopes = parts @ _laplacian()
    weights = np.linalg.pinv(slopes @ parts.mT) @ (slopes @ brightness[..., None])
    has_a_core = (weights * parts).sum(axis=1)
    guesses = np.stack([spares_a_channel, has_a_core, brightness @ _excess(radius)])
    left = brightness - guesses
    roughness = np.sum(left @ _laplacian() * left, axis=2)
    counts = np.array([0, parts.shape[1], np.count_nonzero(radius >= _DISTANCES)])
    texture = roughness[2] / (len(_DISTANCES) - counts[2])
    best = (roughness + _PRICE * np.outer(counts, texture)).argmin(axis=0)
    return np.concatenate([[guesses[best, each]], colours])


def _dots_in(planes: NDArray, floor: float) -> NDArray:
    """Return what dots add to RGB planes, but for those in the rim."""
    planes = to_opponent(np.where(usable(planes), planes, np.nan).astype(np.float32))
    rows, columns = _peaks(planes[1:], floor)
    side = 2 * _REACH + 1
    windows = sliding_window_view(planes, (side, side), axis=(1, 2))[:, rows, columns]
    windows = windows.reshape(3, -1, side**2).astype(float)
    radii, best = np.zeros(len(rows)), np.zeros(len(rows))
    for radius in _RADII:
        heights = _height(windows, radius, floor) * np.isfinite(windows).all(axis=(0, 2))
        is_better = heights > _HIGHER * best
        radii[is_better], best[is_better] = radius, heights[is_better]
    added = np.zeros_like(planes)
    for radius in set(radii.tolist()) - {0}:
        own = radii == radius
        dots = _dot_in(windows[:, own], radius).reshape(3, -1, side, side).swapaxes(0, 1)
        for row, column, dot in zip(rows[own], columns[own], dots, strict=True):
            added[:, row : row + side, column : column + side] += dot
    return from_opponent(added)


def remove_dots(image: NDArray, floor: float) -> NDArray:
    """Return (3, height, width) planes without the dots that stand out by more than `floor`."""

    def remove(tile: tiling.Tile) -> NDArray:
        with np.errstate(all="ignore"):
            added = tile.trim(_dots_in(tile.read(image), floor))
        return to_type(image[:, *tile.inner] - added, image.dtype)

    tiles = tiling.tiles(image.shape[1:], _TILE_SIDE, 3 * _REACH, 3 * _REACH)
    clean = np.empty_like(image)
    for tile, part in zip(tiles, ordered_map(remove, tiles), strict=True):
        clean[:, *tile.inner] = part
    return clean
