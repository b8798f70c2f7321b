"""The smooth part of an image, as a cubic spline whose few knots a file can keep."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsecli.imaging.filling import fill_gaps
from sparsecli.records.kinds import Matrix


def knot_shape(sides: Sequence[int], spacings: Sequence[int]) -> tuple[int, ...]:
    """Return the number of knots along each axis. With a spacing of 1, each sample is one."""
    return tuple(
        side if spacing == 1 else (side - 1) // spacing + 4
        for side, spacing in zip(sides, spacings, strict=True)
    )


def _basis(length: int, spacing: int, dtype: np.dtype) -> csr_array:
    """Return the (length, knots) values of the cubic B-splines. Each row sums to 1."""
    cells, steps = np.divmod(np.arange(length), spacing)
    distances = np.abs((steps[:, None] + 0.5) / spacing + [1, 0, -1, -2])
    values = ((2 - distances) ** 3 - 4 * np.maximum(1 - distances, 0) ** 3) / 6
    knots = cells[:, None] + np.arange(4)
    return csr_array((values.astype(dtype).ravel(), knots.ravel(), 4 * np.arange(length + 1)))


def _along(matrix: csr_array, planes: Matrix, axis: int) -> Matrix:
    lines = np.moveaxis(planes, axis, 0)
    mapped = matrix @ lines.reshape(len(lines), -1)
    return np.moveaxis(mapped.reshape(-1, *lines.shape[1:]), 0, axis)


def _sums_at_knots(planes: Matrix, spacings: Sequence[int]) -> Matrix:
    for axis, spacing in enumerate(spacings, 1):
        if spacing > 1:
            planes = _along(_basis(planes.shape[axis], spacing, planes.dtype).T, planes, axis)
    return planes


def fit_knots(planes: Matrix, spacings: Sequence[int], known: NDArray[np.bool_] | None) -> Matrix:
    """Return the mean of the known samples under each B-spline, of (channels, ...) planes."""
    seen = np.ones(planes[:1].shape, bool) if known is None else known
    weights = _sums_at_knots(seen.astype(planes.dtype), spacings)
    sums = _sums_at_knots(planes if known is None else planes * known, spacings)
    knots = np.ascontiguousarray(sums / np.where(weights > 0, weights, 1))
    flat = knots.reshape(-1, *knots.shape[-2:])
    fill_gaps(flat, np.broadcast_to(weights == 0, knots.shape).reshape(flat.shape))
    return knots


def spline(knots: Matrix, sides: Sequence[int], spacings: Sequence[int]) -> Matrix:
    """Return the (channels, *sides) planes that the knots stand for."""
    planes = knots
    for axis in range(len(sides), 0, -1):
        if (spacing := spacings[axis - 1]) > 1:
            planes = _along(_basis(sides[axis - 1], spacing, knots.dtype), planes, axis)
    return planes
