"""The estimator: a small neural network on the grid of 8×8 blocks.

Each block is judged with its neighbours. Attention then sums up the whole image, which gives the
noise's kind and spectrum, and lets blocks where noise is plain speak for those where texture hides
it. The methods take NumPy arrays and PyTorch tensors alike, but for those that training replaces.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from sparsecli.imaging.dct import N_BANDS
from sparsecli.noise.blocks import N_FEATURES
from sparsecli.noise.description import KINDS

WIDTH, _HEADS, _SUMMARY = 48, 6, 128
DILATIONS = {"near": 1, "far": 2}
# `local` drops this many blocks from each edge.
REACH = sum(DILATIONS.values())
# Whether a JPEG's table is known, and the logarithm of its σ.
N_HINTS = 2
# The inputs and outputs of each layer.
LAYERS = {
    "first": (N_FEATURES + N_HINTS, 2 * WIDTH),
    "second": (2 * WIDTH, WIDTH),
    "near": (9 * WIDTH, WIDTH),
    "far": (9 * WIDTH, WIDTH),
    "attention": (WIDTH, _HEADS),
    "summary": (_HEADS * WIDTH, _SUMMARY),
    "thought": (_SUMMARY, _SUMMARY),
    "kind": (_SUMMARY, len(KINDS)),
    "spectrum": (_SUMMARY, 3 * N_BANDS),
    "gains": (_SUMMARY, WIDTH),
    "shifts": (_SUMMARY, WIDTH),
    "overall": (_SUMMARY, 1),
    "third": (WIDTH, WIDTH),
    "fourth": (WIDTH, WIDTH),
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

    def rectified(self, values: Any) -> Any:
        return np.maximum(values, 0, out=values)

    def _dense(self, name: str, values: Any) -> Any:
        return self.rectified(self.linear(name, values))

    def convolved(self, name: str, grid: Any) -> Any:
        """By 3×3 taps that lie some blocks apart."""
        gap = DILATIONS[name]
        rows, columns = (side - 2 * gap for side in grid.shape[-3:-1])
        starts = product(range(0, 3 * gap, gap), repeat=2)
        around = [grid[..., top : top + rows, left : left + columns, :] for top, left in starts]
        return self.linear(name, np.concatenate(around, axis=-1))

    def local(self, features: Any) -> Any:
        """From (..., rows, columns, features and hints) to (..., rows, columns, WIDTH)."""
        grid = self._dense("second", self._dense("first", features))
        for name, gap in DILATIONS.items():
            grid = grid[..., gap:-gap, gap:-gap, :] + self.rectified(self.convolved(name, grid))
        return grid

    def summary(self, blocks: Any) -> Any:
        """From (..., blocks, WIDTH)."""
        weights = np.e ** self.linear("attention", blocks).clip(-30, 30)
        means = weights.swapaxes(-1, -2) @ blocks / weights.sum(-2)[..., None]
        first = self._dense("summary", means.reshape(*means.shape[:-2], -1))
        return first + self._dense("thought", first)

    def kind(self, summary: Any) -> Any:
        """The log odds of each of `KINDS`."""
        return self.linear("kind", summary)

    def spectrum(self, summary: Any) -> Any:
        """The logarithm of the relative σ in each opponent colour and band."""
        return self.linear("spectrum", summary)

    def levels(self, blocks: Any, summary: Any) -> Any:
        """The logarithm of each block's σ, in units of the floor that is added to it."""
        gains, shifts = (self.linear(name, summary)[..., None, :] for name in ("gains", "shifts"))
        mixed = self.rectified(self.linear("third", blocks) * (1 + gains) + shifts)
        own = self.linear("level", self._dense("fourth", mixed))[..., 0]
        return own + self.linear("overall", summary)
