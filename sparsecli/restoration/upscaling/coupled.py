"""Interpolate, then add the detail that a coupled model predicts for the brightness."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.operators import Downscale
from sparsecli.imaging.resampling import resize
from sparsecli.kernels import regressions as kernels
from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE, ROW_MULTIPLE, padded, round_up, zeros
from sparsecli.models import coupled
from sparsecli.models.coupled import FEATURE_SIDE, FEATURES, ORIENTATIONS, OVERLAP, SIDE, turns
from sparsecli.records.kinds import Matrix, Model
from sparsecli.records.validation import require, require_array

# Flattens the Hann window that blends neighbouring blocks of detail.
_TAPER_POWER = 0.3


def _taper(scale: int) -> NDArray:
    """Return weights for a block of detail, such that overlapping blocks add up to one."""
    taper = np.convolve(np.ones(scale), np.hanning(2 * OVERLAP + 3)[1:-1] ** _TAPER_POWER)
    taper *= scale / taper.sum()
    return np.kron(taper, taper)


def reference(grey: Matrix, model: Model, scale: int) -> Matrix:
    """Enlarge a (1, height, width) plane. The tests hold `CoupledUpscaler` to this.

    A+ (Timofte, De Smet and Van Gool, 2014). Each centred patch x, in whichever of its eight
    turns matches an atom k best, adds the detail x Rₖ to the bicubic enlargement y. One step of
    back-projection follows: y ← y + enlarge(input − shrink(y)).
    """
    side, size = scale + 2 * OVERLAP, (grey.shape[1] * scale, grey.shape[2] * scale)
    large = resize(grey, *size)
    for row, column in np.ndindex(grey.shape[1] - SIDE + 1, grey.shape[2] - SIDE + 1):
        patch = grey[0, row : row + SIDE, column : column + SIDE].ravel()
        turned = (patch - patch.mean())[turns(SIDE)]
        scores = np.abs(turned @ FEATURES @ model.atoms.T)
        turn, atom = np.unravel_index(scores.argmax(), scores.shape)
        detail = np.empty(side**2)
        detail[turns(side)[turn]] = (
            turned[turn] @ model.weights["regressions"][atom] * _taper(scale)
        )
        top, left = ((each + SIDE // 2) * scale - OVERLAP for each in (row, column))
        large[0, top : top + side, left : left + side] += detail.reshape(side, side)
    return large + resize(grey - Downscale(scale, size).forward(large), *size)


def _even_and_odd(rows: Matrix) -> Matrix:
    """Return the part of each patch that a half turn keeps, and the part that it negates."""
    half = rows.shape[-1] // 2
    parts = np.stack([rows + rows[..., ::-1], rows - rows[..., ::-1]])[..., : half + 1]
    parts[..., half] /= np.sqrt(2)
    return parts


# The kernel reads 8×8 patches, whose last row and column count for nothing.
_FEATURE_MAPS = padded(
    _even_and_odd(FEATURES.reshape(SIDE, SIDE, -1)), 2, PATCH_SIDE, PATCH_SIDE, ROW_MULTIPLE
).reshape(2, PATCH_AREA, -1)


def _offsets(side: int, plane: Matrix) -> NDArray[np.int64]:
    """Return where the pixels of each turn of a square lie in `plane`, from the square's corner."""
    down, across = np.divmod(turns(side), side)
    return down * plane.shape[1] + across


class CoupledUpscaler:
    reach, limits_halos = 10, False

    @staticmethod
    def shipped(scale: int) -> str:
        return f"upscale-{scale}"

    def __init__(self, model: Model, scale: int) -> None:
        self.scale, self._side = scale, scale + 2 * OVERLAP
        shape = (len(model.atoms), SIDE**2, self._side**2)
        regressions = require_array(model.weights.get("regressions"), shape, "regressions")
        require(model.atoms.shape[1] == FEATURE_SIDE**2 and shape[0] <= coupled.MOST_ATOMS, "atoms")
        regressions = regressions - regressions.mean(axis=1, keepdims=True, dtype=np.float32)
        regressions *= _taper(scale)
        self._regressions = padded(regressions, *shape[:2], PATCH_AREA)
        # Turn k + 2 is the half turn of turn k. Repeats fill the last group.
        upright = np.flatnonzero(np.arange(len(model.atoms) * ORIENTATIONS) % 4 < 2)
        groups = np.resize(upright, round_up(len(upright))).reshape(-1, ROW_MULTIPLE)
        self._choices = np.hstack([groups, groups + 2]).ravel().astype(np.uint16)
        parts = _even_and_odd(coupled.oriented(model.atoms)[groups])
        self._atoms = padded(parts.transpose(1, 0, 3, 2))

    def _detail(self, grey: Matrix) -> Matrix:
        out = np.zeros([side * self.scale for side in grey.shape], np.float32)
        plane = padded(grey, *(side + PATCH_SIDE - SIDE for side in grey.shape))
        rows, columns = np.indices([side - SIDE + 1 for side in grey.shape]).reshape(2, -1)
        corners, found = rows * plane.shape[1] + columns, np.empty(len(rows), np.uint16)
        space = zeros(5, kernels.BLOCK, PATCH_AREA)
        kernels.choose_atoms(plane, corners, _FEATURE_MAPS, self._atoms, space, found)
        choices = self._choices[found]
        # In this order each regression is fetched from memory once.
        order = np.argsort(choices, kind="stable")
        top, left = ((each[order] + SIDE // 2) * self.scale - OVERLAP for each in (rows, columns))
        kernels.add_details(
            plane,
            corners[order],
            _offsets(SIDE, plane),
            choices[order],
            self._regressions,
            out.ravel(),
            top * out.shape[1] + left,
            _offsets(self._side, out),
            zeros(PATCH_AREA),
        )
        return out

    def __call__(self, planes: Matrix) -> Matrix:
        height, width = (side * self.scale for side in planes.shape[1:])
        large = resize(planes, height, width)
        greys = from_rgb(planes, "gray") if len(planes) == 3 else planes
        large += np.stack([self._detail(grey) for grey in greys])
        # Shrinking the result should give the input back.
        large += resize(
            planes - Downscale(self.scale, (height, width)).forward(large), height, width
        )
        return large[:, (rim := self.reach * self.scale) : -rim, rim:-rim]
