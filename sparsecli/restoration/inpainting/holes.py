"""Inpainting: only where there are holes, and from coarse to fine where they are wide."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging import tiling
from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import REACH, smooth_fill
from sparsecli.imaging.pixels import to_type, usable
from sparsecli.imaging.resampling import resize
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.inpainting.places import damaged_tiles, deep_in, regions
from sparsecli.restoration.inpainting.wide import add_texture
from sparsecli.restoration.masks import Mask
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

# A tile sees `_MARGIN` pixels of its neighbours, or at the image's edge `_RIM` of its mirror image.
_MARGIN, _RIM = 16, 8
# The least that a wide hole sees of its surroundings.
_SURROUNDINGS = 48


class Filler(Protocol):
    """A method. It takes an unrolled model if it `is_unrolled`, and else any dictionary."""

    shipped: ClassVar[str]  # the name of its default dictionary
    is_unrolled: ClassVar[bool]
    adds_texture: ClassVar[bool]  # to wide holes, afterwards

    def __init__(self, dictionary: Dictionary) -> None: ...

    def __call__(self, planes: Matrix, holes: Mask) -> Matrix:
        """Improve a smooth fill of (channels, height, width) planes in opponent colours.

        The known values have no mean, and span 1.
        """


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
    if (deep := deep_in(holes, REACH)) is not None:
        for window in regions(deep):
            region = tiling.Tile(
                deep.shape, window, max(_SURROUNDINGS, min(deep[window].shape) // 2), 0
            )
            coarse = region.trim(_from_half_size(region.read(image), region.read(holes), filler))
            np.copyto(image[region.inner], coarse, where=deep[region.inner][..., None])
        holes = holes & ~deep
    parts = damaged_tiles(holes, _MARGIN, _RIM)
    repairs = ordered_map(partial(_repaired, image, holes, filler), parts)
    for done, (tile, values) in enumerate(zip(parts, repairs, strict=True), 1):
        image[tile.inner][holes[tile.inner]] = values
        listener().progress(done, len(parts))


def repair(
    image: NDArray, holes: Mask, hidden: Mask | None, filler: Callable[[], Filler], seed: int = 0
) -> None:
    """Fill `holes` and NaN in place. Nothing is learned from `hidden` pixels, or huge values."""
    unknown, missing = holes, np.False_
    if not usable(np.array([image.min(), image.max()])).all():
        unknown, missing = holes | ~usable(image).all(axis=2), np.isnan(image).any(axis=2)
    if unknown.all():
        raise SparsecliError("every pixel is to be repaired, so none is known; check the mask")
    if hidden is not None and not (unknown | hidden).all():
        unknown = unknown | hidden
    # These pixels, and the other channels of a NaN, are no help, but they are not damage.
    spared = np.s_[:0] if unknown is holes else unknown & ~holes
    before = image[spared]
    _fill_holes(image, unknown, method := filler())
    if method.adds_texture:
        add_texture(image, holes | missing, unknown, seed)
    image[spared] = np.where(np.isnan(before), image[spared], before)
