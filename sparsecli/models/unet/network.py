"""Applying the denoising network, in 16-bit integers."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.models.unet import inputs
from sparsecli.models.unet.layers import Grid, Linear, Rectified
from sparsecli.models.unet.weights import N_SIZES, Weights, stages
from sparsecli.records.kinds import Matrix

# The integer that stands for one σ.
_ONE = 64
# The sides of an image are padded to a multiple of this.
MULTIPLE = 2**N_SIZES
# In σ. No noise is larger, so a larger change would be the model's own mistake.
_LARGEST_CHANGE = 7.5


class UNet:
    """A model that is ready to be applied, from any thread."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._stages = weights, stages(len(weights.analysis))
        self._first, self._last = Linear(weights.first, 3), Linear(weights.last, 1)
        self._analyses = [Rectified(each) for each in weights.analysis]
        self._syntheses = [Linear(each, 1) for each in weights.synthesis]
        self._reducers = [Linear(each, 2) for each in weights.reduce]
        self._enlargers = [[Linear(x, 1) for x in np.split(each, 4)] for each in weights.enlarge]

    def _threshold(self, state: Grid, codes: Grid, steps: NDArray, biases: Matrix) -> None:
        for step in steps:
            self._analyses[step].apply(state, codes.values, biases[step])
            self._syntheses[step].apply(codes, state.values, add=True)

    def _descend(self, state: Grid, size: int, biases: Matrix) -> None:
        rows, columns, n_atoms = state.values.shape
        codes = Grid(rows, columns, n_atoms)
        self._threshold(state, codes, self._stages[size], biases)
        if size == N_SIZES - 1:
            return
        small = Grid(rows // 2, columns // 2, n_atoms)
        self._reducers[size].apply(state, small.values)
        self._descend(small, size + 1, biases)
        for (y, x), layer in zip(np.ndindex(2, 2), self._enlargers[size], strict=True):
            layer.apply(small, state.values[y::2, x::2], add=True)
        self._threshold(state, codes, self._stages[-1 - size], biases)

    def predict_noise(self, features: Matrix, conditions: Matrix) -> Matrix:
        """Return the noise in each cell, over its σ, for (features, rows, columns)."""
        biases = (_ONE * self._weights.biases_for(conditions)).astype(np.float32)
        (count, rows, columns), n_atoms = features.shape, len(self._weights.first)
        source, state = Grid(rows, columns, count), Grid(rows, columns, n_atoms)
        source.values[...] = np.moveaxis(
            np.rint(features * np.float32(_ONE)).astype(np.int16), 0, -1
        )
        self._first.apply(source, state.values, biases[0])
        self._descend(state, 0, biases[1:])
        out = Grid(rows, columns, self._last.count)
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
