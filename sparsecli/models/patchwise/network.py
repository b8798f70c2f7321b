"""Applying a model to whole planes."""

from functools import cache
from itertools import accumulate, pairwise, product

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels import pyramid
from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import PATCH_SIDE, padded, zeros
from sparsecli.models.patchwise.stages import COARSE_RIM, DIVISORS, Stage, stages_of
from sparsecli.models.patchwise.weights import Weights, layout_of, thresholds, weights_of
from sparsecli.patches.cutting import corners_touching
from sparsecli.records.kinds import Matrix, Model
from sparsecli.runtime.parallel import in_bands

_NO_MASK, NO_LEVELS = zeros(0, 0), zeros(0)
_PATCHES_PER_BAND = 6000

# Runs of patches: their corners, and the level of the noise in each.
Bands = list[tuple[NDArray[np.int64], Matrix]]


def with_memory(planes: Matrix) -> Matrix:
    out = np.zeros((len(planes) + 1, *planes.shape[1:]), np.float32)
    out[:-1] = planes
    return out


def workspace(weights: Weights) -> tuple[Matrix, ...]:
    n_features, n_atoms = weights.analysis.shape[-2:]
    widths = (n_features, weights.inner.shape[-2], n_atoms, n_atoms, n_atoms, n_atoms)
    ends = [0, *accumulate(width * kernels.BLOCK for width in widths)]
    space = zeros(ends[-1] + kernels.BLOCK)
    blocks = (space[start:stop].reshape(kernels.BLOCK, -1) for start, stop in pairwise(ends))
    return (*blocks, space[ends[-1] :])


def _reduce(planes: Matrix, divisor: int) -> Matrix:
    """Return the means of squares of pixels, with a mirrored rim."""
    if divisor == 1:
        return planes
    small = np.empty((len(planes), *(side // divisor for side in planes.shape[1:])), np.float32)
    pyramid.reduce(planes, divisor, small)
    return np.pad(small, [(0, 0), (COARSE_RIM,) * 2, (COARSE_RIM,) * 2], "symmetric")


def _patch_levels(levels: Matrix, divisor: int) -> Matrix:
    """Return the σ of the patch whose corner is at each pixel of reduced maps.

    `levels` is that of the full-size patch around each pixel. Averaging pixels lowers their noise.
    """
    if divisor == 1:
        return np.roll(levels, (-PATCH_SIDE // 2,) * 2, axis=(-2, -1))
    variances = _reduce(np.square(levels), divisor) / divisor**2
    for axis, shift in product((-2, -1), (1, 2, 4)):
        variances = (variances + np.roll(variances, -shift, axis)) / 2
    return np.sqrt(variances)


class PatchNetwork:
    """A model that is ready to be applied to (channels, height, width) planes."""

    def __init__(self, model: Model, rings: NDArray | None = None) -> None:
        """`rings` describes noise that is not white, as `thresholds` takes it."""
        weights, self._stages = weights_of(model), stages_of(layout_of(model))
        analysis, synthesis = weights.analysis, weights.synthesis
        if rings is not None:
            levels = thresholds(model, self._stages, rings)
            analysis, synthesis = analysis / levels, synthesis * levels.swapaxes(1, 2)
        self._momenta, self._steps = model.weights["momenta"].astype(np.float32), []
        for step, stage in enumerate(self._stages):
            seen = stage.features(model.channels)
            gate = (each[step] for each in (weights.inner, weights.outer, weights.biases))
            # Negated, so that the kernel takes its excess straight from the estimate.
            arrays = (analysis[step, seen], *gate, -synthesis[step][:, seen])
            self._steps.append(tuple(map(padded, arrays)))

    def _take_excess(
        self, step: int, planes: Matrix, mask: Matrix, bands: Bands, out: Matrix
    ) -> None:
        weights = self._steps[step]

        def run(band: tuple[NDArray, Matrix]) -> None:
            kernels.forward(planes, mask, *band, weights, workspace(Weights(*weights)), out)

        in_bands(run, bands)

    def denoise(self, planes: Matrix, levels: Matrix) -> Matrix:
        """Return the planes less their noise, whose σ around each pixel is `levels`."""
        height, width = planes.shape[1:]
        whole = [(0, 0), *((0, -side % DIVISORS[-1]) for side in (height, width))]
        start = with_memory(np.pad(planes, whole, "symmetric"))
        levels = np.pad(levels[None], whole, "symmetric")
        levels_of = cache(lambda divisor: _patch_levels(levels, divisor)[0])

        @cache
        def bands_of(stage: Stage) -> Bands:
            seen = levels_of(stage.divisor)
            runs = _cut_into_bands(stage.corners(seen.shape), seen.shape[1])
            return [(corners, seen.take(corners)) for corners in runs]

        current, following = start.copy(), start.copy()
        for step, stage in enumerate(self._stages):
            pyramid.momentum_step(start, current, following, *self._momenta[step])
            if stage.divisor == 1:
                self._take_excess(step, current, _NO_MASK, bands_of(stage), following)
            else:
                small = _reduce(current, stage.divisor)
                change = np.zeros_like(small)
                self._take_excess(step, small, _NO_MASK, bands_of(stage), change)
                pyramid.add_enlarged(change, COARSE_RIM, stage.divisor, following)
            current, following = following, current
        return current[:-1, :height, :width]

    def inpaint(self, planes: Matrix, holes: NDArray[np.bool_]) -> Matrix:
        """Improve a smooth fill. Each step visits only the holes and the patches on them."""
        planes, mask = with_memory(planes), holes.astype(np.float32, order="C")
        touched = corners_touching(holes, (PATCH_SIDE, PATCH_SIDE)).ravel()
        places = np.add.outer(np.arange(len(planes)) * holes.size, np.flatnonzero(holes)).ravel()
        start = planes.take(places)
        previous, changes = start.copy(), np.zeros_like(planes)

        @cache
        def bands_of(stage: Stage) -> Bands:
            corners = stage.corners(holes.shape)
            runs = _cut_into_bands(corners[touched[corners]], holes.shape[1])
            return [(run, NO_LEVELS) for run in runs]

        for step, stage in enumerate(self._stages):
            self._take_excess(step, planes, mask, bands_of(stage), changes)
            pyramid.move_holes(places, start, previous, planes, changes, *self._momenta[step])
        return planes[:-1]


def _cut_into_bands(corners: NDArray[np.int64], width: int) -> list[NDArray[np.int64]]:
    """Return runs of whole rows, at least a patch high and worth a task each."""
    rows, cuts = corners // width, [0]
    while cuts[-1] < len(corners):
        enough = rows[min(cuts[-1] + _PATCHES_PER_BAND, len(corners) - 1)] + PATCH_SIDE
        cuts.append(int(np.searchsorted(rows, enough)))
    return [corners[start:stop] for start, stop in pairwise(cuts)]
