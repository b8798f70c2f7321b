"""The unrolled model: a fixed number of thresholding steps, each with its own dictionaries.

The functions here take NumPy arrays and PyTorch tensors alike, so training and use share them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.dct import BANDS, BLOCK_DCT
from sparsecli.kernels import unrolled as kernels
from sparsecli.kernels.blocks import PATCH_AREA, padded, zeros
from sparsecli.kernels.simd import PATCH_SIDE
from sparsecli.model import Dictionary, Matrix

STRIDE = 2
# The grid of patches moves from step to step, so that it leaves no trace.
_OFFSETS = ((0, 0), (1, 1), (0, 1), (1, 0))
_NO_MASK = zeros(0, 0)


class Weights(NamedTuple):
    """What `kernels.unrolled` takes for one step, or with a leading axis for all steps."""

    analysis: Any  # (n_features, n_atoms)
    inner: Any  # (n_atoms, plus 64 when inpainting; n_atoms)
    outer: Any  # (n_atoms, n_atoms)
    biases: Any  # (2, n_atoms)
    synthesis: Any  # (n_atoms, n_features)


def weights_of(model: Dictionary) -> Weights:
    analysis, inner, outer, biases = (model.extras[name] for name in Weights._fields[:4])
    return Weights(analysis, inner, outer, biases, model.atoms.reshape(analysis.swapaxes(1, 2).shape))


def for_spectrum(
    weights: Weights, response: Any, spectrum: Any, array: Callable[[NDArray], Any] = np.asarray
) -> Weights:
    """Scale each atom's threshold to the noise that it sees.

    `spectrum` is (channels, bands), with 1 for white noise of unit variance. `response` is a
    trained correction to the level that follows from the atom's own spectrum.
    """
    steps, _, n_atoms = weights.analysis.shape
    atoms = weights.analysis.swapaxes(1, 2).reshape(steps, n_atoms, -1, PATCH_AREA)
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
    return (*(zeros(kernels.BLOCK, width) for width in widths), zeros(kernels.BLOCK))


def split_steps(weights: Weights) -> list[tuple[Matrix, ...]]:
    return list(zip(*map(padded, weights), strict=True))


def unroll(start: Any, momenta: Any, excess: Callable[[int, Any], Any], holes: Any = None) -> Any:
    """Take away each step's `excess`, with momentum and a pull back to `start`."""
    current = previous = start
    for step, (inertia, anchor) in enumerate(momenta):
        change = inertia * (current - previous) + anchor * (start - current) - excess(step, current)
        previous, current = current, current + (change if holes is None else change * holes)
    return current


def run(weights: Weights, momenta: Matrix, planes: Matrix, holes: NDArray | None = None) -> Matrix:
    """Apply a model to (channels, height, width) planes. With `holes`, only those change."""
    steps, work = split_steps(weights), workspace(weights)
    grids = [patch_corners(planes.shape[1:], step) for step in range(len(_OFFSETS))]
    mask = _NO_MASK
    if holes is not None:
        mask, touched = holes.astype(np.float32), holes.copy()
        for shift in (1, 2, 4):
            touched[:-shift] |= touched[shift:]
            touched[:, :-shift] |= touched[:, shift:]
        grids = [corners[touched.ravel()[corners]] for corners in grids]

    def excess(step: int, current: Matrix) -> Matrix:
        out = np.zeros_like(current)
        kernels.forward(current, mask, grids[step % len(grids)], steps[step], work, out)
        return out

    return unroll(np.ascontiguousarray(planes), momenta, excess, None if holes is None else mask)
