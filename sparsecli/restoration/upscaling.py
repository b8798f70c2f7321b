"""Upscaling: interpolate, then add the detail that a coupled model predicts for the brightness."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.resampling import resize, shrink
from sparsecli.kernels import regressions as kernels
from sparsecli.kernels.blocks import PATCH_AREA, padded, round_up, zeros
from sparsecli.kernels.simd import PATCH_SIDE, ROW_MULTIPLE
from sparsecli.models import coupled
from sparsecli.models.coupled import FEATURE_SIDE, FEATURES, ORIENTATIONS, OVERLAP, SIDE, turns
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.records.validation import require, require_array

_TILE_SIDE, _MARGIN = 352, 10


def _even_and_odd(rows: Matrix) -> Matrix:
    """A half turn reverses a patch. It keeps the first of these parts, and negates the second."""
    half = rows.shape[-1] // 2
    parts = np.stack([rows + rows[..., ::-1], rows - rows[..., ::-1]])[..., : half + 1]
    parts[..., half] /= np.sqrt(2)
    return parts


# The kernel reads 8×8 patches, whose last row and column count for nothing.
_FEATURE_MAPS = padded(
    _even_and_odd(FEATURES.reshape(SIDE, SIDE, -1)), 2, PATCH_SIDE, PATCH_SIDE, ROW_MULTIPLE
).reshape(2, PATCH_AREA, -1)


def _offsets(side: int, plane: Matrix) -> NDArray[np.int64]:
    """Where the pixels of each turn of a square lie in `plane`, from the square's corner."""
    down, across = np.divmod(turns(side), side)
    return down * plane.shape[1] + across


class Upscaler:
    def __init__(self, model: Dictionary, scale: int) -> None:
        self._scale, self._side = scale, scale + 2 * OVERLAP
        shape = (len(model.atoms), SIDE**2, self._side**2)
        regressions = require_array(model.extras.get("regressions"), shape, "regressions")
        require(model.atoms.shape[1] == FEATURE_SIDE**2 and shape[0] <= coupled.MOST_ATOMS, "atoms")
        # Tapered so that overlapping blocks add up to one.
        taper = np.convolve(np.ones(scale), np.hanning(2 * OVERLAP + 3)[1:-1] ** 0.3)
        taper *= scale / taper.sum()
        regressions = regressions - regressions.mean(axis=1, keepdims=True, dtype=np.float32)
        regressions *= np.kron(taper, taper)
        self._regressions = padded(regressions, *shape[:2], PATCH_AREA)
        # Turn k + 2 is the half turn of turn k. Repeats fill the last group.
        upright = np.flatnonzero(np.arange(len(model.atoms) * ORIENTATIONS) % 4 < 2)
        groups = np.resize(upright, round_up(len(upright))).reshape(-1, ROW_MULTIPLE)
        self._choices = np.hstack([groups, groups + 2]).ravel().astype(np.uint16)
        parts = _even_and_odd(coupled.oriented(model.atoms)[groups])
        self._atoms = padded(parts.transpose(1, 0, 3, 2))

    def _detail(self, grey: Matrix) -> Matrix:
        out = np.zeros([side * self._scale for side in grey.shape], np.float32)
        plane = padded(grey, *(side + PATCH_SIDE - SIDE for side in grey.shape))
        rows, columns = np.indices([side - SIDE + 1 for side in grey.shape]).reshape(2, -1)
        corners, found = rows * plane.shape[1] + columns, np.empty(len(rows), np.uint16)
        space = zeros(5, kernels.BLOCK, PATCH_AREA)
        kernels.choose_atoms(plane, corners, _FEATURE_MAPS, self._atoms, space, found)
        choices = self._choices[found]
        # In this order each regression is fetched from memory once.
        order = np.argsort(choices, kind="stable")
        top, left = ((each[order] + SIDE // 2) * self._scale - OVERLAP for each in (rows, columns))
        kernels.add_details(
            plane, corners[order], _offsets(SIDE, plane), choices[order], self._regressions,
            out.ravel(), top * out.shape[1] + left, _offsets(self._side, out), zeros(PATCH_AREA),
        )  # fmt: skip
        return out

    def __call__(self, planes: Matrix) -> Matrix:
        height, width = (side * self._scale for side in planes.shape[1:])
        large = resize(planes, height, width)
        greys = from_rgb(planes, "gray") if len(planes) == 3 else planes
        large += np.stack([self._detail(grey) for grey in greys])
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
