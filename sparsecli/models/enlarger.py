"""The unrolled model that enlarges: thresholding steps on feature planes of the small image.

Its thresholds are sums of features, with no constant, so it works alike in any units.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsecli.kernels.blocks import empty, padded
from sparsecli.kernels.convolution import correlate, round_up, transformed
from sparsecli.models.coupled import SCALES
from sparsecli.records.kinds import Matrix, Model
from sparsecli.records.validation import require, require_array

FIRST_SIDE, SIDE = 5, 3


class Filters(NamedTuple):
    """A filter is a row, flattened as (plane, row, column)."""

    atoms: Matrix  # (n_atoms, channels · 25)
    analysis: Matrix  # (steps, n_atoms, n_atoms · 9)
    synthesis: Matrix  # the same
    detail: Matrix  # (channels · scale², n_atoms · 9), one scale's below the other's


def scales_of(model: Model) -> tuple[int, ...]:
    """Return the factors that this model, or a coupled one, enlarges by."""
    if model.method == "unrolled" and "scale" not in model.options:
        return SCALES
    require(model.options.get("scale") in SCALES, "scale")
    return (int(model.options["scale"]),)


def filters_of(model: Model) -> Filters:
    """Return the model's filters. They are checked, since the kernel trusts every shape."""
    atoms = require_array(model.atoms, (None, model.channels * FIRST_SIDE**2), "atoms")
    taps, weights = len(atoms) * SIDE**2, model.weights
    analysis = require_array(weights.get("analysis"), (None, len(atoms), taps), "analysis")
    synthesis = require_array(weights.get("synthesis"), analysis.shape, "synthesis")
    rows = model.channels * sum(scale**2 for scale in scales_of(model))
    detail = require_array(weights.get("detail"), (rows, taps), "detail")
    return Filters(atoms, analysis, synthesis, detail)


def detail_filters(model: Model, scale: int) -> Matrix:
    """Return the (channels, scale², taps) filters that give the large pixels."""
    first = model.channels * sum(each**2 for each in scales_of(model) if each < scale)
    rows = filters_of(model).detail[first : first + model.channels * scale**2]
    return rows.reshape(model.channels, scale**2, -1)


def _transformed(filters: Matrix) -> Matrix:
    return transformed(filters.reshape(len(filters), -1, SIDE, SIDE).transpose(2, 3, 1, 0))


class Enlarger:
    """A model that is ready for one scale. It gives none of the `reach` pixels along each edge."""

    def __init__(self, model: Model, scale: int) -> None:
        filters, detail, self._scale = filters_of(model), detail_filters(model, scale), scale
        self._atoms = padded(filters.atoms.T, filters.atoms.shape[1], round_up(len(filters.atoms)))
        self._detail = _transformed(detail.reshape(-1, detail.shape[-1]))
        pairs = zip(filters.analysis, filters.synthesis, strict=True)
        self._steps = [tuple(map(_transformed, pair)) for pair in pairs]
        self.reach = FIRST_SIDE // 2 + (2 * len(self._steps) + 1) * (SIDE // 2)

    def _features(self, planes: Matrix) -> Matrix:
        """Return the first ones, as (1, rows, columns, atoms)."""
        windows = sliding_window_view(planes, (FIRST_SIDE, FIRST_SIDE), axis=(1, 2))
        taps = windows.transpose(0, 3, 4, 1, 2).reshape(len(planes) * FIRST_SIDE**2, -1)
        features = empty(taps.shape[1], self._atoms.shape[1])
        np.matmul(taps.T, self._atoms[: len(taps)], features)
        return features.reshape(1, *windows.shape[1:3], -1)

    def __call__(self, planes: Matrix) -> Matrix:
        """Enlarge planes in opponent colours. A colour model also takes the brightness alone."""
        features = self._features(planes)
        codes = empty(*features.shape)
        for analysis, synthesis in self._steps:
            correlate(features, analysis, codes, floor=0.0)
            correlate(codes, synthesis, features, add=True)
        detail = empty(*features.shape[:3], self._detail.shape[2])
        correlate(features, self._detail, detail)

        scale, rim = self._scale, self.reach - FIRST_SIDE // 2
        small = planes[:, self.reach : -self.reach, self.reach : -self.reach]
        channels, height, width = small.shape
        detail = detail[0, rim:-rim, rim:-rim, : channels * scale**2]
        detail = detail.reshape(height, width, channels, scale, scale).transpose(3, 4, 2, 0, 1)
        large = np.empty((channels, height * scale, width * scale), np.float32)
        for down, right in np.ndindex(scale, scale):
            np.add(small, detail[down, right], large[:, down::scale, right::scale])
        return large
