"""Upscaling, tile by tile and in any units."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.pixels import to_type
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.upscaling.coupled import Upscaler

_TILE_SIDE, _MARGIN = 352, 10


def enlarge(image: NDArray, model: Dictionary, scale: int) -> NDArray:
    upscaler = Upscaler(model, scale)

    def make(tile: tiling.Tile) -> NDArray:
        values = np.moveaxis(tile.read(image, "symmetric"), -1, 0)
        unknown = ~np.isfinite(values)
        filled = bridged(values.astype(np.float64), unknown)
        origin = filled.mean(axis=(1, 2), keepdims=True)
        large = to_type(upscaler((filled - origin).astype(np.float32)) + origin, image.dtype)
        if unknown.any():
            unknown, values = (each.repeat(scale, 1).repeat(scale, 2) for each in (unknown, values))
            large[unknown] = values[unknown]
        return np.moveaxis(large, 0, -1)

    out = np.empty((image.shape[0] * scale, image.shape[1] * scale, image.shape[2]), image.dtype)
    tiling.fill(out, tiling.tiles(image.shape, _TILE_SIDE, _MARGIN, _MARGIN), make, scale)
    return out
