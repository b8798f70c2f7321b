"""Texture for each wide hole of an image."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.filters import REACH
from sparsecli.imaging.masks import Mask, dilate
from sparsecli.imaging.tiling import Tile
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.engine import Block, restore_tiles
from sparsecli.restoration.inpainting.places import deep_in, regions
from sparsecli.restoration.inpainting.texture import synthesise_texture
from sparsecli.runtime.feedback import listener

# Patches are sought this far from a hole: so many times its width, but within these bounds.
_WIDTHS, _NEAREST, _FARTHEST = 2, 160, 600
# A round hole's rim lies so far from its deep pixels.
_RIM = REACH + 2


def add_texture(planes: NDArray, holes: Mask, unknown: Mask, seed: int) -> NDArray:
    """Return planes whose `holes` have been filled smoothly, with texture in the wide ones."""
    if (deep := deep_in(holes, REACH)) is None:
        return planes

    def refill(block: Block) -> Matrix:
        tile, smooth = block.tile, block.planes[:, 0]
        own = np.zeros(smooth.shape[1:], bool)
        tile.trim(own)[...] = tile.trim(dilate(tile.read(deep), _RIM) & tile.read(holes))
        # Repaired scratches are good enough to copy.
        barred = dilate(~dilate(~tile.read(unknown), REACH), _RIM) & tile.read(unknown)
        textured = synthesise_texture(to_opponent(smooth), own, barred, np.random.default_rng(seed))
        if textured is None:
            listener().warn("a hole has no whole 8×8 patch near it to copy, so its fill is smooth")
            return block.planes
        return np.where(own, from_opponent(textured), smooth)[:, None]

    tiles = []
    for window in regions(deep):
        margin = min(max(_WIDTHS * min(deep[window].shape), _NEAREST), _FARTHEST)
        tiles.append(Tile(deep.shape, Tile(deep.shape, window, _RIM).outer, margin - _RIM))
    return restore_tiles(planes, tiles, refill)
