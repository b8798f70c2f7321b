"""Inpainting: only where there are holes, and from coarse to fine where they are wide."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging import tiling
from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import REACH, smooth_fill
from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.resampling import resize
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.masks import Mask, dilated
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

# A tile sees `_MARGIN` pixels of its neighbours, or at the image's edge `_RIM` of its mirror image.
_TILE_SIDE, _MARGIN, _RIM = 256, 24, 12
# Wide holes in touching cells of this side are filled together.
_CELL = 32


class Filler(Protocol):
    """A method. It takes an unrolled model if it `is_unrolled`, and else any dictionary."""

    shipped: ClassVar[str]  # the name of its default dictionary
    is_unrolled: ClassVar[bool]

    def __init__(self, dictionary: Dictionary) -> None: ...

    def __call__(self, planes: Matrix, holes: Mask) -> Matrix:
        """Improve a smooth fill of (channels, height, width) planes in opponent colours.

        The known values have no mean, and span 1.
        """


def _around(mask: Mask, origin: tiling.Window) -> tiling.Window:
    """The least window that holds what is set in `mask`, itself the part at `origin`."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    top, left = origin[0].start, origin[1].start
    bottom, right = top + rows[-1] + 1, left + columns[-1] + 1
    return slice(top + rows[0], bottom), slice(left + columns[0], right)


def _damaged_tiles(holes: Mask, margin: int, rim: int) -> list[tiling.Tile]:
    windows = (tile.inner for tile in tiling.tiles(holes.shape, _TILE_SIDE))
    tight = (_around(holes[window], window) for window in windows if holes[window].any())
    return [tiling.Tile(holes.shape, window, margin, rim) for window in tight]


def _deep(unknown: Mask) -> Mask | None:
    """The pixels that no known one is near."""
    deep = np.zeros(unknown.shape, bool)
    found = False
    for tile in _damaged_tiles(unknown, REACH, 0):
        if (far := ~tile.trim(dilated(~tile.read(unknown), REACH))).any():
            deep[tile.inner], found = far, True
    return deep if found else None


def _regions(deep: Mask) -> Iterator[tiling.Tile]:
    """A tile around each wide hole, with surroundings to match its size."""
    from scipy.ndimage import find_objects, label

    rows, columns = (np.arange(0, side, _CELL) for side in deep.shape)
    cells = np.logical_or.reduceat(np.logical_or.reduceat(deep, columns, axis=1), rows, axis=0)
    for down, across in find_objects(label(cells, np.ones((3, 3)))[0]):
        box = (
            slice(down.start * _CELL, down.stop * _CELL),
            slice(across.start * _CELL, across.stop * _CELL),
        )
        window = _around(deep[box], box)
        yield tiling.Tile(deep.shape, window, max(2 * _MARGIN, min(deep[window].shape) // 2), 0)


def _from_half_size(image: NDArray, unknown: Mask, filler: Filler) -> NDArray:
    """Halve the image, fill the holes there, and enlarge it again."""
    origin = image[np.unravel_index(unknown.argmin(), unknown.shape)].astype(np.float64)
    height, width = (-(-side // 2) for side in unknown.shape)
    sums = np.zeros((height, width, image.shape[2]), np.float32)
    counts = np.zeros((height, width), np.float32)
    for quarter in (np.s_[0::2, 0::2], np.s_[0::2, 1::2], np.s_[1::2, 0::2], np.s_[1::2, 1::2]):
        known = ~unknown[quarter]
        part = tuple(map(slice, known.shape))
        sums[part] += np.where(known[..., None], image[quarter], origin) - origin
        counts[part] += known
    small = sums / np.maximum(counts, 1)[..., None]
    _fill_holes(small, counts == 0, filler)
    out = np.empty(image.shape, image.dtype)
    for channel, plane in enumerate(np.moveaxis(small, -1, 0)):
        large = resize(plane[None], 2 * height, 2 * width)[0, : len(out), : out.shape[1]]
        out[..., channel] = to_type(
            large.clip(plane.min(), plane.max()) + origin[channel], out.dtype
        )
    return out


def _repaired(image: NDArray, holes: Mask, filler: Filler, tile: tiling.Tile) -> NDArray:
    """The new values of the holes in a tile."""
    unknown, values = tile.read(holes), np.moveaxis(tile.read(image), -1, 0)
    known = values[:, ~unknown].astype(np.float64)
    low, high, origin = (each(known, axis=1)[:, None] for each in (np.min, np.max, np.mean))
    unit = (high - low).max() or 1
    planes = np.zeros(values.shape, np.float32)
    planes[:, ~unknown] = (known - origin) / unit
    axes = opponent_axes(len(planes))
    filled = np.moveaxis(filler(smooth_fill(mix(axes, planes), unknown), unknown), 0, -1)
    repairs = mix(axes.T, tile.trim(filled)[holes[tile.inner]].T) * unit + origin
    return to_type(repairs.clip(low, high).T, image.dtype)


def _fill_holes(image: NDArray, holes: Mask, filler: Filler) -> None:
    """Replace the pixels of `image` in `holes`, which are never read. The rest must be finite."""
    if (deep := _deep(holes)) is not None:
        for region in _regions(deep):
            coarse = region.trim(_from_half_size(region.read(image), region.read(holes), filler))
            np.copyto(image[region.inner], coarse, where=deep[region.inner][..., None])
        holes = holes & ~deep
    parts = _damaged_tiles(holes, _MARGIN, _RIM)
    repairs = ordered_map(partial(_repaired, image, holes, filler), parts)
    for done, (tile, values) in enumerate(zip(parts, repairs, strict=True), 1):
        image[tile.inner][holes[tile.inner]] = values
        listener().progress(done, len(parts))


def repair(image: NDArray, holes: Mask, dilate: int, filler: Callable[[], Filler]) -> Mask:
    """Fill `holes` and NaN, both grown by `dilate`, in place. Gives the pixels that changed."""
    unusable = missing = None
    if image.dtype.kind == "f" and not np.isfinite([image.min(), image.max()]).all():
        unusable, missing = ~np.isfinite(image).all(axis=2), np.isnan(image).any(axis=2)
    damaged = holes if missing is None else holes | missing
    if dilate:
        holes = damaged = dilated(damaged, dilate)
    if not damaged.any():
        return damaged
    unknown = holes if unusable is None else holes | unusable
    if unknown.all():
        raise SparsecliError("every pixel is to be repaired, so none is known; check the mask")
    # Infinite values, and the other channels of a NaN, are no help, but they are not damage.
    spared = np.s_[:0] if unusable is None else unusable & ~holes
    before = image[spared]
    _fill_holes(image, unknown, filler())
    image[spared] = np.where(np.isnan(before), image[spared], before)
    return damaged
