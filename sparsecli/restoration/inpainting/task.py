"""The task of filling a picture's holes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.filters import REACH
from sparsecli.imaging.masks import Mask
from sparsecli.imaging.operators import Mask as Masking
from sparsecli.imaging.pixels import usable
from sparsecli.imaging.resampling import resize
from sparsecli.imaging.tiling import Tile
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.engine import Block, restore_tiles
from sparsecli.restoration.inpainting.patch import PatchFiller
from sparsecli.restoration.inpainting.places import damaged_tiles, deep_in, regions
from sparsecli.restoration.inpainting.unrolled import UnrolledFiller
from sparsecli.restoration.inpainting.wide import add_texture
from sparsecli.restoration.shipped import shipped

# A tile sees `_MARGIN` pixels of its neighbours, or at the image's edge `_RIM` of its mirror image.
_MARGIN, _RIM = 16, 8
# The least that a wide hole sees of its surroundings.
_SURROUNDINGS = 48
# Repaired alpha that is within this share of clear, or of opaque, becomes quite so.
_HAZE = 0.04
# Improves a smooth fill of (channels, height, width) planes in opponent colours that span 1.
Filler = Callable[[Matrix, Mask], Matrix]


class Method(NamedTuple):
    filler: Callable[[Any], Filler]
    takes: Literal["atoms", "model"]
    shipped: str
    # Whether wide holes are then refilled with patches from around them.
    adds_texture: bool = False


METHODS = {
    "patch": Method(PatchFiller, "atoms", "patches"),
    "unrolled": Method(UnrolledFiller, "model", "inpaint"),
    "texture": Method(UnrolledFiller, "model", "inpaint", adds_texture=True),
}


def _fill_narrow(filler: Filler, block: Block) -> Matrix:
    planes, holes = block.planes[:, 0], ~block.known[0, 0]
    return from_opponent(filler(to_opponent(planes), holes))[:, None]


def _fill_from_half_size(filler: Filler, block: Block) -> Matrix:
    """Halve the block, fill the holes there, and enlarge it again."""
    planes, known = block.planes[:, 0], block.known[0, 0]
    height, width = (-(-side // 2) for side in known.shape)
    sums = np.zeros((len(planes), height, width), np.float32)
    counts = np.zeros((height, width), np.float32)
    for y, x in np.ndindex(2, 2):
        quarter = Masking(known[y::2, x::2])
        part = tuple(map(slice, quarter.known.shape))
        sums[:, *part] += quarter.forward(planes[:, y::2, x::2])
        counts[part] += quarter.known
    small = _fill_holes(sums / np.maximum(counts, 1), counts == 0, filler)
    large = resize(small, 2 * height, 2 * width)[:, : len(known), : known.shape[1]]
    return large[:, None]


def _fill_holes(planes: NDArray, holes: Mask, filler: Filler) -> NDArray:
    """Return a copy with new values in the `holes`, which are never read. The rest is finite."""
    if (deep := deep_in(holes, REACH)) is not None:
        margins = ((window, min(deep[window].shape) // 2) for window in regions(deep))
        tiles = [Tile(deep.shape, window, max(_SURROUNDINGS, margin)) for window, margin in margins]
        planes = restore_tiles(planes, tiles, partial(_fill_from_half_size, filler), holes)
        holes = holes & ~deep
    return restore_tiles(
        planes, damaged_tiles(holes, _MARGIN, _RIM), partial(_fill_narrow, filler), holes
    )


def fill(
    planes: NDArray,
    holes: Mask,
    hidden: Mask | None = None,
    method: str = "unrolled",
    dictionary: Any = None,
    seed: int = 0,
) -> NDArray:
    """Return (channels, height, width) planes with their `holes` and NaN filled.

    Nothing is learned from `hidden` pixels, from infinity or from huge values, and they stay.
    """
    unknown, damaged = holes, holes
    if not usable(np.array([planes.min(), planes.max()])).all():
        unknown, damaged = holes | ~usable(planes).all(axis=0), holes | np.isnan(planes).any(axis=0)
    if unknown.all():
        cause = "is to be repaired; check the mask" if holes.all() else "is masked or has no data"
        raise SparsecliError(f"there is nothing to repair from, since every pixel {cause}")
    if hidden is not None and not (unknown | hidden).all():
        unknown = unknown | hidden
    chosen = METHODS[method]
    filled = _fill_holes(planes, unknown, chosen.filler(dictionary or shipped(chosen.shipped)))
    if chosen.adds_texture:
        filled = add_texture(filled, damaged, unknown, seed)
    if unknown is not holes:  # These pixels, and the other channels of a NaN, are no damage.
        np.copyto(filled, planes, where=unknown & ~holes & ~np.isnan(planes))
    return filled


def fill_alpha(alpha: NDArray, holes: Mask) -> NDArray:
    if holes.all():
        return alpha
    ends = alpha[~holes].min(), alpha[~holes].max()
    if ends[0] == ends[1]:
        return np.where(holes, ends[0], alpha)
    [filled] = fill(alpha[None], holes)
    for end in ends:
        filled[holes & (np.abs(filled - float(end)) < _HAZE * float(ends[1]))] = end
    return filled
