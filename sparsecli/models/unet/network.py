"""Applying the denoising network, in 16-bit integers."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sparsecli.kernels import fixed_point
from sparsecli.kernels.blocks import padded, zeros
from sparsecli.kernels.fixed_point import FILTERS, LARGEST, PIXELS
from sparsecli.models.unet import inputs
from sparsecli.models.unet.weights import N_SIZES, Weights, stages
from sparsecli.records.kinds import Matrix

# The integer that stands for one σ.
_ONE = 64
# The sides of an image are padded to a multiple of this.
MULTIPLE = 2**N_SIZES
# In σ. No noise is larger, so a larger change would be the model's own mistake.
_LARGEST_CHANGE = 7.5


class _Grid:
    """(rows, columns, planes) integers, with a rim of zeros and room for the kernel's overrun."""

    def __init__(self, rows: int, columns: int, planes: int) -> None:
        self._array = zeros(rows + 2, columns + 2 * PIXELS + 1, planes, dtype=np.int16)
        self.values = self._array[1:-1, 1 : columns + 1]

    def windows(self, side: int) -> NDArray:
        """Return the (rows, columns, side, side · planes) windows at each place, or on cells."""
        rows, columns, planes = self.values.shape
        down, along, step = self._array.strides
        if side == 2:
            shape, strides = (rows // 2, columns // 2), (2 * down, 2 * along)
        else:
            shape, strides = (rows, columns), (down, along)
        corner = self._array if side == 3 else self.values
        return as_strided(corner, (*shape, side, side * planes), (*strides, down, step))

    def clear_overrun(self) -> None:
        self._array[:, self.values.shape[1] + 1] = 0


class _Layer(NamedTuple):
    """Filters as `fixed_point.correlate` takes them."""

    filters: NDArray[np.int16]
    gains: Matrix

    @classmethod
    def of(cls, filters: Matrix, side: int) -> "_Layer":
        """Round each row to the finest steps with which no sum can overflow."""
        filters = padded(filters, len(filters) + -len(filters) % FILTERS, filters.shape[1])
        sizes = np.abs(filters)
        steps = np.maximum(
            sizes.sum(axis=1) / (2**16 - filters.shape[1]), sizes.max(axis=1) / LARGEST
        )
        steps = np.maximum(steps, np.finfo(np.float32).tiny)
        rounded = np.rint(filters / steps[:, None]).reshape(
            -1, FILTERS, side, filters.shape[1] // side // 2, 2
        )
        return cls(padded(np.moveaxis(rounded, 1, 3), dtype=np.int16), steps.reshape(-1, FILTERS))

    def apply(
        self,
        source: _Grid,
        out: NDArray,
        biases: Matrix | None = None,
        rectify: bool = False,
        add: bool = False,
    ) -> None:
        shifts = np.zeros_like(self.gains) if biases is None else biases.reshape(self.gains.shape)
        windows, floor = source.windows(self.filters.shape[1]), 0.0 if rectify else -float(LARGEST)
        fixed_point.correlate(windows, self.filters, self.gains, shifts, floor, float(add), out)


class UNet:
    """A model that is ready to be applied, from any thread."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._stages = weights, stages(len(weights.analysis))
        self._first, self._last = _Layer.of(weights.first, 3), _Layer.of(weights.last, 1)
        self._analyses = [_Layer.of(each, 3) for each in weights.analysis]
        self._syntheses = [_Layer.of(each, 1) for each in weights.synthesis]
        self._reducers = [_Layer.of(each, 2) for each in weights.reduce]
        self._enlargers = [[_Layer.of(x, 1) for x in np.split(each, 4)] for each in weights.enlarge]

    def _threshold(self, state: _Grid, codes: _Grid, steps: NDArray, biases: Matrix) -> None:
        for step in steps:
            state.clear_overrun()
            self._analyses[step].apply(state, codes.values, biases[step], rectify=True)
            self._syntheses[step].apply(codes, state.values, add=True)

    def _descend(self, state: _Grid, size: int, biases: Matrix) -> None:
        rows, columns, n_atoms = state.values.shape
        codes = _Grid(rows, columns, n_atoms)
        self._threshold(state, codes, self._stages[size], biases)
        if size == N_SIZES - 1:
            return
        small = _Grid(rows // 2, columns // 2, n_atoms)
        self._reducers[size].apply(state, small.values)
        self._descend(small, size + 1, biases)
        for (y, x), layer in zip(np.ndindex(2, 2), self._enlargers[size], strict=True):
            layer.apply(small, state.values[y::2, x::2], add=True)
        self._threshold(state, codes, self._stages[-1 - size], biases)

    def predict_noise(self, features: Matrix, conditions: Matrix) -> Matrix:
        """Return the noise in each cell, over its σ, for (features, rows, columns)."""
        biases = (_ONE * self._weights.biases_for(conditions)).astype(np.float32)
        (count, rows, columns), n_atoms = features.shape, len(self._weights.first)
        source, state = _Grid(rows, columns, count), _Grid(rows, columns, n_atoms)
        source.values[...] = np.moveaxis(
            np.rint(features * np.float32(_ONE)).astype(np.int16), 0, -1
        )
        self._first.apply(source, state.values, biases[0])
        self._descend(state, 0, biases[1:])
        out = _Grid(rows, columns, self._last.gains.size)
        self._last.apply(state, out.values)
        noise = np.moveaxis(out.values[..., : len(self._weights.last)], -1, 0)
        return np.multiply(noise, np.float32(1 / _ONE), order="C")

    def denoise(
        self, planes: Matrix, levels: Matrix, bounds: NDArray, conditions: Matrix
    ) -> Matrix:
        """Return grey or RGB planes less their noise, whose σ at each pixel is `levels`."""
        height, width = planes.shape[1:]
        padding = [(0, 0), (0, -height % MULTIPLE), (0, -width % MULTIPLE)]
        whole, sigmas = (np.pad(each, padding, "reflect") for each in (planes, levels[None]))
        cell_levels = (sigmas[0, ::2, ::2] + sigmas[0, 1::2, 1::2]) / 2
        cells = self.predict_noise(inputs.features(whole, cell_levels, bounds), conditions)
        noise = inputs.from_cells(cells.reshape(4, len(planes), *cell_levels.shape))
        noise = noise.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        noise *= cell_levels.repeat(2, axis=0).repeat(2, axis=1)
        return planes - noise[:, :height, :width]
