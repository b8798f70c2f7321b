"""The unrolled model: a fixed number of thresholding steps, each with its own dictionaries.

The steps work on one more plane than the image has: a memory, which starts at zero and carries
what a step has seen to the later ones. The functions here take NumPy arrays and PyTorch tensors
alike, so training and use share them.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BANDS, BLOCK_DCT, N_BANDS
from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import PATCH_AREA, padded, zeros
from sparsecli.kernels.simd import PATCH_SIDE, ROW_MULTIPLE
from sparsecli.patches.cutting import touching
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.records.validation import require, require_array
from sparsecli.runtime.parallel import in_bands

STRIDE = 2
# The grid of patches moves from step to step, so that it leaves no trace.
_OFFSETS = ((0, 0), (1, 1), (0, 1), (1, 0))
_NO_MASK = zeros(0, 0)
_PATCHES_PER_BAND = 6000

Bands = list[NDArray[np.int64]]


class Weights(NamedTuple):
    """What `kernels.unrolled` takes for one step, or with a leading axis for all steps."""

    analysis: Any  # (n_features, n_atoms)
    inner: Any  # (n_atoms, plus 64 when inpainting; n_atoms)
    outer: Any  # (n_atoms, n_atoms)
    biases: Any  # (2, n_atoms)
    synthesis: Any  # (n_atoms, n_features)


def weights_of(model: Dictionary) -> Weights:
    """Checked, since the kernels trust every shape."""
    analysis = require_array(model.extras.get("analysis"), (None, None, None), "analysis")
    steps, n_features, n_atoms = analysis.shape
    inputs = n_atoms + PATCH_AREA * (model.options.get("task") == "inpaint")
    visible = model.channels * PATCH_AREA
    require(n_features == visible + PATCH_AREA and n_atoms % ROW_MULTIPLE == 0, "analysis")
    require(model.atoms.shape == (steps * n_atoms, visible), "atoms")
    shapes = {
        "inner": (inputs, n_atoms), "outer": (n_atoms, n_atoms), "biases": (2, n_atoms),
        "memory": (n_atoms, PATCH_AREA), "momenta": (2,),
        "response": (n_atoms, model.channels * N_BANDS),
    }  # fmt: skip
    inner, outer, biases, memory, _, _ = (
        require_array(model.extras.get(name), (steps, *shape), name)
        for name, shape in shapes.items()
    )
    synthesis = np.concatenate([model.atoms.reshape(steps, n_atoms, visible), memory], axis=2)
    return Weights(analysis, inner, outer, biases, synthesis)


def with_memory(planes: Matrix) -> Matrix:
    out = np.zeros((len(planes) + 1, *planes.shape[1:]), np.float32)
    out[:-1] = planes
    return out


def for_spectrum(
    weights: Weights, response: Any, spectrum: Any, array: Callable[[NDArray], Any] = np.asarray
) -> Weights:
    """Scale each atom's threshold to the noise that it sees.

    `spectrum` is (channels, bands), with 1 for white noise of unit variance. `response` is a
    trained correction to the level that follows from the atom's own spectrum.
    """
    steps, _, n_atoms = weights.analysis.shape
    atoms = weights.analysis.swapaxes(1, 2).reshape(steps, n_atoms, -1, PATCH_AREA)[:, :, :-1]
    shares = ((atoms @ array(BLOCK_DCT.T)) ** 2 @ array(BANDS)).reshape(steps, n_atoms, -1)
    variances = spectrum.reshape(-1) ** 2
    levels = (shares @ array(variances) / shares.sum(-1)) ** 0.5
    levels = levels * 2 ** (response @ array(np.log(variances / variances.mean()) / 4))
    return weights._replace(
        analysis=weights.analysis / levels[:, None], synthesis=weights.synthesis * levels[..., None]
    )


def offset_of(step: int) -> tuple[int, int]:
    return _OFFSETS[step % len(_OFFSETS)]


def patch_corners(shape: tuple[int, ...], step: int) -> NDArray[np.int64]:
    """Flat offsets of a step's patches in a (height, width) plane."""
    top, left = offset_of(step)
    rows = np.arange(top, shape[0] - PATCH_SIDE + 1, STRIDE)
    columns = np.arange(left, shape[1] - PATCH_SIDE + 1, STRIDE)
    # Writing to pixels that the patch before has just written would stall the processor.
    columns = columns[np.argsort(columns % PATCH_SIDE, kind="stable")]
    return np.add.outer(rows * shape[1], columns).ravel()


def workspace(weights: Weights) -> tuple[Matrix, ...]:
    n_features, n_atoms = weights.analysis.shape[-2:]
    widths = (n_features, weights.inner.shape[-2], n_atoms, n_atoms, n_atoms, n_atoms)
    ends = [0, *accumulate(width * kernels.BLOCK for width in widths)]
    space = zeros(ends[-1] + kernels.BLOCK)
    blocks = (space[start:stop].reshape(kernels.BLOCK, -1) for start, stop in pairwise(ends))
    return (*blocks, space[ends[-1] :])


def unroll(start: Any, momenta: Any, excess: Callable[[int, Any], Any], holes: Any = None) -> Any:
    """Take away each step's `excess`, with momentum and a pull back to `start`."""
    current = previous = start
    for step, (inertia, anchor) in enumerate(momenta):
        change = inertia * (current - previous) + anchor * (start - current) - excess(step, current)
        previous, current = current, current + (change if holes is None else change * holes)
    return current


def _grids(shape: tuple[int, ...]) -> list[NDArray[np.int64]]:
    return [patch_corners(shape, step) for step in range(len(_OFFSETS))]


class Network:
    """A model that is ready to be applied to (channels, height, width) planes."""

    def __init__(self, model: Dictionary, spectrum: NDArray | None = None) -> None:
        weights = weights_of(model)
        if spectrum is not None:
            weights = for_spectrum(weights, model.extras["response"], spectrum)
        self._weights, self._momenta = weights, model.extras["momenta"].astype(np.float32)
        self._steps = list(zip(*map(padded, weights), strict=True))

    def _excess(self, step: int, planes: Matrix, mask: Matrix, bands: Bands, out: Matrix) -> None:
        def run(corners: NDArray) -> None:
            kernels.forward(planes, mask, corners, self._steps[step], workspace(self._weights), out)

        in_bands(run, bands)

    def denoise(self, planes: Matrix) -> Matrix:
        """The noise must have unit variance."""
        grids = [_cut_into_bands(corners, planes.shape[2]) for corners in _grids(planes.shape[1:])]

        def excess(step: int, current: Matrix) -> Matrix:
            out = np.zeros_like(current)
            self._excess(step, current, _NO_MASK, grids[step % len(grids)], out)
            return out

        return unroll(with_memory(planes), self._momenta, excess)[:-1]

    def inpaint(self, planes: Matrix, holes: NDArray[np.bool_]) -> Matrix:
        """Improve a smooth fill. Each step visits only the holes and the patches on them."""
        planes, mask = with_memory(planes), holes.astype(np.float32, order="C")
        touched = touching(holes, (PATCH_SIDE, PATCH_SIDE))
        grids = [each[touched.ravel()[each]] for each in _grids(holes.shape)]
        bands = [_cut_into_bands(corners, planes.shape[2]) for corners in grids]
        places = np.add.outer(np.arange(len(planes)) * holes.size, np.flatnonzero(holes))
        out = np.zeros_like(planes)

        def excess(step: int, values: Matrix) -> Matrix:
            planes.ravel()[places], out.ravel()[places] = values, 0
            self._excess(step, planes, mask, bands[step % len(bands)], out)
            return out.take(places)

        planes.ravel()[places] = unroll(planes.take(places), self._momenta, excess)
        return planes[:-1]


def _cut_into_bands(corners: NDArray[np.int64], width: int) -> Bands:
    """Whole rows, at least a patch high and worth a task each."""
    rows, cuts = corners // width, [0]
    while cuts[-1] < len(corners):
        enough = rows[min(cuts[-1] + _PATCHES_PER_BAND, len(corners) - 1)] + PATCH_SIDE
        cuts.append(int(np.searchsorted(rows, enough)))
    return [corners[start:stop] for start, stop in pairwise(cuts)]
