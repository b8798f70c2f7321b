"""Planes and filters in 16-bit integers, laid out for the kernels."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sparsecli.kernels import fixed_point, winograd
from sparsecli.kernels.blocks import padded, zeros
from sparsecli.kernels.integer_code import FILTERS, LARGEST, PIXELS
from sparsecli.records.kinds import Matrix


class Grid:
    """(rows, columns, planes) integers, with a rim of zeros and room for the kernels' overrun."""

    def __init__(self, rows: int, columns: int, planes: int) -> None:
        self.with_rim = zeros(rows + 3, columns + 2 * PIXELS + 1, planes, dtype=np.int16)
        self.values = self.with_rim[1 : rows + 1, 1 : columns + 1]

    def windows(self, side: int) -> NDArray:
        """Return the (rows, columns, side, side · planes) windows at each place, or on cells."""
        rows, columns, planes = self.values.shape
        down, along, step = self.with_rim.strides
        if side == 2:
            shape, strides = (rows // 2, columns // 2), (2 * down, 2 * along)
        else:
            shape, strides = (rows, columns), (down, along)
        corner = self.with_rim if side == 3 else self.values
        return as_strided(corner, (*shape, side, side * planes), (*strides, down, step))

    def clear_overrun(self) -> None:
        self.with_rim[:, self.values.shape[1] + 1] = 0


def _steps(filters: Matrix, taps: Matrix, scale: int = 1) -> Matrix:
    """Return each filter's finest step with which no tap and no sum can overflow.

    `taps` is what the kernel multiplies by, and it divides the planes by `scale`.
    """
    sums, peaks = np.abs(filters).sum(axis=1), np.abs(taps).max(axis=1)
    largest_sum = scale * (2**16 - filters.shape[1])
    steps = np.maximum(sums / largest_sum, peaks / LARGEST)
    return np.maximum(steps, np.finfo(np.float32).tiny)


def _in_groups(taps: Matrix, steps: Matrix, runs: int) -> NDArray[np.int16]:
    """Return the rounded rows as (groups, runs, pairs, `FILTERS`, 2)."""
    rounded = np.rint(taps / steps[:, None]).reshape(len(taps) // FILTERS, FILTERS, runs, -1, 2)
    return padded(np.moveaxis(rounded, 1, 3), dtype=np.int16)


class Linear:
    """Filters of 1×1 or 3×3 at each place, or of 2×2 on cells."""

    def __init__(self, filters: Matrix, side: int) -> None:
        filters = padded(filters, len(filters) + -len(filters) % FILTERS, filters.shape[1])
        steps = _steps(filters, filters)
        self._side, self.count = side, len(filters)
        self._taps, self._gains = _in_groups(filters, steps, side), steps.reshape(-1, FILTERS)

    def apply(
        self, source: Grid, out: NDArray, biases: Matrix | None = None, add: bool = False
    ) -> None:
        shifts = np.zeros_like(self._gains) if biases is None else biases.reshape(-1, FILTERS)
        windows = source.windows(self._side)
        fixed_point.correlate(windows, self._taps, self._gains, shifts, float(add), out)


class Rectified:
    """Filters of 3×3, whose negative results become zero. They are most of the network's work."""

    def __init__(self, filters: Matrix) -> None:
        squares = filters.reshape(len(filters), 9, -1)
        taps = (np.kron(winograd.G, winograd.G) @ squares).reshape(len(filters), -1)
        steps = _steps(filters, taps, winograd.SCALE)
        self._taps = _in_groups(taps, steps, 16)
        self._gains = winograd.SCALE * steps.reshape(-1, FILTERS)

    def apply(self, source: Grid, out: NDArray, biases: Matrix) -> None:
        source.clear_overrun()
        windows = zeros(16, winograd.STRIP, source.values.shape[2], dtype=np.int16)
        sums = zeros(16, winograd.STRIP, FILTERS, dtype=np.int32)
        shifts = biases.reshape(-1, FILTERS)
        winograd.correlate_and_rectify(
            source.with_rim, self._taps, self._gains, shifts, out, windows, sums
        )
