"""The estimator: a small neural network on the grid of 8×8 blocks.

Each block is judged with its neighbours. Attention then sums up the whole image, and each block is
judged again beside that summary: noise is alike in like places, and texture is not. A second
summary gives the noise's source and spectrum, and lets blocks where noise is plain speak for those
where detail hides it.

The methods take NumPy arrays and PyTorch tensors alike, but for those that training replaces.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from sparsecli.noise.description import SOURCES
from sparsecli.noise.features import N_FEATURES
from sparsecli.noise.spectrum import N_BANDS

WIDTH, _HEADS, _SUMMARY = 64, 6, 128
DILATIONS = {"near": 1, "far": 2}
# `local` drops this many blocks from each edge.
REACH = sum(DILATIONS.values())
# The network gives the logarithm of this plus each block's σ, in units of the `Reference`.
LEVEL_FLOOR = 0.03
_ROUNDS = ("early", "late")
_LAYERS_OF_A_ROUND = {
    "attention": (WIDTH, _HEADS),
    "summary": (_HEADS * WIDTH, _SUMMARY),
    "thought": (_SUMMARY, _SUMMARY),
    "gains": (_SUMMARY, WIDTH),
    "shifts": (_SUMMARY, WIDTH),
    "compare": (WIDTH, WIDTH),
    "revise": (WIDTH, WIDTH),
}
# The inputs and outputs of each layer.
LAYERS = {
    "first": (N_FEATURES, 2 * WIDTH),
    "second": (2 * WIDTH, WIDTH),
    "near": (9 * WIDTH, WIDTH),
    "far": (9 * WIDTH, WIDTH),
    **{f"{each}_{name}": size for each in _ROUNDS for name, size in _LAYERS_OF_A_ROUND.items()},
    "source": (_SUMMARY, len(SOURCES)),
    "spectrum": (_SUMMARY, 3 * N_BANDS**2),
    "channels": (_SUMMARY, 3),
    "level": (WIDTH, 1),
}


class Estimator:
    """`layers` holds each one's matrix, with its biases as a last row."""

    def __init__(self, layers: Mapping[str, Any]) -> None:
        self.layers = layers

    def linear(self, name: str, values: Any) -> Any:
        layer = self.layers[name]
        out = values.reshape(-1, values.shape[-1]) @ layer[:-1] + layer[-1]
        return out.reshape(*values.shape[:-1], -1)

    def relu(self, values: Any) -> Any:
        return np.maximum(values, 0, out=values)

    def convolve(self, name: str, grid: Any) -> Any:
        """Return the grid's correlation with 3×3 taps that lie some blocks apart."""
        gap = DILATIONS[name]
        rows, columns = (side - 2 * gap for side in grid.shape[-3:-1])
        starts = product(range(0, 3 * gap, gap), repeat=2)
        around = [grid[..., top : top + rows, left : left + columns, :] for top, left in starts]
        return self.linear(name, np.concatenate(around, axis=-1))

    def local(self, features: Any) -> Any:
        """Return (..., rows, columns, WIDTH) for features that have a rim of `REACH` blocks."""
        grid = self.relu(self.linear("second", self.relu(self.linear("first", features))))
        for name, gap in DILATIONS.items():
            grid = grid[..., gap:-gap, gap:-gap, :] + self.relu(self.convolve(name, grid))
        return grid

    def _summarise(self, name: str, blocks: Any) -> Any:
        weights = np.e ** self.linear(f"{name}_attention", blocks).clip(-30, 30)
        means = weights.swapaxes(-1, -2) @ blocks / weights.sum(-2)[..., None]
        first = self.relu(self.linear(f"{name}_summary", means.reshape(*means.shape[:-2], -1)))
        return first + self.relu(self.linear(f"{name}_thought", first))

    def _revise(self, name: str, blocks: Any, summary: Any) -> Any:
        gains = 1 + self.linear(f"{name}_gains", summary)[..., None, :]
        shifts = self.linear(f"{name}_shifts", summary)[..., None, :]
        compared = self.relu(self.linear(f"{name}_compare", blocks) * gains + shifts)
        return blocks + self.linear(f"{name}_revise", compared)

    def summaries(self, blocks: Any) -> tuple[Any, Any]:
        """Return the early and the late summary of (..., blocks, WIDTH)."""
        early = self._summarise("early", blocks)
        return early, self._summarise("late", self._revise("early", blocks, early))

    def levels(self, blocks: Any, summaries: tuple[Any, Any]) -> Any:
        """Return the logarithm of each block's σ plus `LEVEL_FLOOR`."""
        for name, summary in zip(_ROUNDS, summaries, strict=True):
            blocks = self._revise(name, blocks, summary)
        return self.linear("level", blocks)[..., 0]
