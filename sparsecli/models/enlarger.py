"""The unrolled model that enlarges: thresholding steps on feature planes of the small image.

Its thresholds are sums of features, with no constant, so it works alike in any units.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import ROW_MULTIPLE, padded, zeros
from sparsecli.kernels.convolution import PLANES_AT_ONCE, correlate
from sparsecli.models.coupled import SCALES
from sparsecli.records.kinds import Matrix, Model
from sparsecli.records.validation import require, require_array

FIRST_SIDE, SIDE = 5, 3
# Planes that lie a multiple of 4 kB apart would evict each other from the cache.
_PAGE, _STAGGER = 1024, 80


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
    require(len(atoms) % PLANES_AT_ONCE == 0, "atoms")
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


def _group(filters: Matrix) -> Matrix:
    whole = padded(filters, len(filters) + -len(filters) % PLANES_AT_ONCE, filters.shape[1])
    return padded(whole.reshape(-1, PLANES_AT_ONCE, filters.shape[1]).swapaxes(1, 2))


class Enlarger:
    """A model that is ready for one scale. It gives none of the `reach` pixels along each edge."""

    def __init__(self, model: Model, scale: int) -> None:
        filters, self._scale = filters_of(model), scale
        self._atoms, self._detail = filters.atoms, detail_filters(model, scale)
        pairs = zip(filters.analysis, filters.synthesis, strict=True)
        self._steps = [(_group(analysis), _group(synthesis)) for analysis, synthesis in pairs]
        self.reach = FIRST_SIDE // 2 + (2 * len(self._steps) + 1) * (SIDE // 2)

    def __call__(self, planes: Matrix) -> Matrix:
        """Enlarge planes in opponent colours. A colour model also takes the brightness alone."""
        (channels, height, width), scale, seen = planes.shape, self._scale, 0
        pitch = -(-(height * width + 2 * ROW_MULTIPLE) // _PAGE) * _PAGE + _STAGGER
        image = padded(planes.reshape(channels, -1), channels, pitch)

        def apply(source: Matrix, filters: Matrix, out: Matrix, add: bool, floor: float) -> None:
            nonlocal seen
            side = FIRST_SIDE if source is image else SIDE
            seen += side // 2
            taps, edge = _taps(len(source), pitch, side, width), seen * (width + 1)
            correlate(source, taps, filters, edge, height * width - edge, add, floor, out)

        features, codes = zeros(2, len(self._atoms), pitch)
        apply(image, _group(self._atoms[:, : channels * FIRST_SIDE**2]), features, False, -np.inf)
        for analysis, synthesis in self._steps:
            apply(features, analysis, codes, False, 0.0)
            apply(codes, synthesis, features, True, -np.inf)
        filters = _group(self._detail[:channels].reshape(channels * scale**2, -1))
        detail = zeros(len(filters) * PLANES_AT_ONCE, pitch)
        apply(features, filters, detail, False, -np.inf)

        inner = np.s_[..., seen:-seen, seen:-seen]
        detail = detail[: channels * scale**2, : height * width]
        detail = detail.reshape(channels, scale, scale, height, width)[inner]
        large = np.empty((channels, *(side * scale for side in detail.shape[-2:])), np.float32)
        for down, right in np.ndindex(scale, scale):
            np.add(planes[inner], detail[:, down, right], large[:, down::scale, right::scale])
        return large


def _taps(planes: int, pitch: int, side: int, width: int) -> NDArray[np.int64]:
    around = np.arange(side) - side // 2
    return (np.arange(planes)[:, None, None] * pitch + around[:, None] * width + around).ravel()
