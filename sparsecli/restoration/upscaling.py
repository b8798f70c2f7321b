"""Upscaling: interpolate, then add the detail that a coupled model predicts for the brightness."""

import numpy as np
from numpy.typing import NDArray

from sparsecli import anchors, tiling
from sparsecli.anchors import FEATURE_SIDE, FEATURES, OVERLAP, SIDE, turns
from sparsecli.color import from_rgb
from sparsecli.filling import bridged
from sparsecli.kernels.blocks import PATCH_AREA, padded, zeros
from sparsecli.kernels.regressions import add_details
from sparsecli.model import Dictionary, Matrix
from sparsecli.parallel import ordered_map, spans
from sparsecli.patches import Grid, cut
from sparsecli.pixels import to_type
from sparsecli.resampling import resize, shrink
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import Omp
from sparsecli.validation import require, require_array

_TILE_SIDE, _MARGIN = 256, 10


class Upscaler:
    def __init__(self, model: Dictionary, scale: int) -> None:
        self._scale, self._side = scale, scale + 2 * OVERLAP
        shape = (len(model.atoms), SIDE**2, self._side**2)
        regressions = require_array(model.extras.get("regressions"), shape, "regressions")
        require(model.atoms.shape[1] == FEATURE_SIDE**2, "atoms")
        # Tapered so that overlapping blocks add up to one.
        taper = np.convolve(np.ones(scale), np.hanning(2 * OVERLAP + 3)[1:-1] ** 0.3)
        taper *= scale / taper.sum()
        self._regressions = padded(regressions * np.kron(taper, taper), *shape[:2], PATCH_AREA)
        self._coder = Coder(Omp(nonzeros=1), anchors.oriented(model.atoms))

    def _detail(self, plane: Matrix) -> Matrix:
        scale, grid = self._scale, Grid.over(plane.shape[1:], (SIDE, SIDE), 1)
        out = np.zeros([side * scale for side in plane.shape[1:]], np.float32)
        down, across = np.divmod(turns(self._side), self._side)
        places, inputs, block = down * out.shape[1] + across, turns(SIDE), zeros(PATCH_AREA)

        def choose(span: slice) -> tuple[NDArray, ...]:
            corners = grid.corners(span)
            patches = cut(plane, grid.shape, corners)
            patches = patches - patches.mean(axis=1, keepdims=True)
            codes = self._coder.code_chunk(patches @ FEATURES)
            top, left = ((each + SIDE // 2) * scale - OVERLAP for each in corners)
            return patches, codes.owners(), codes.indices, top * out.shape[1] + left

        for patches, rows, choices, corners in ordered_map(
            choose, spans(len(grid), 2 * self._coder.chunk_size)
        ):
            add_details(
                patches,
                rows,
                choices,
                self._regressions,
                inputs,
                corners,
                places,
                block,
                out.ravel(),
            )
        return out[None]

    def __call__(self, planes: Matrix) -> Matrix:
        height, width = (side * self._scale for side in planes.shape[1:])
        large = resize(planes, height, width)
        greys = from_rgb(planes, "gray") if len(planes) == 3 else planes
        large += np.concatenate([self._detail(grey[None]) for grey in greys])
        # Shrinking the result should give the input back.
        return large + resize(planes - shrink(large, self._scale), height, width)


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
