"""Restoring similar patches jointly, after NL-Ridge (Herbreteau and Kervrann, 2022)."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import PATCH_AREA, zeros
from sparsecli.kernels.groups import ROW, STRIDE, WINDOW_WIDTH, restore_groups
from sparsecli.kernels.simd import PATCH_SIDE
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import in_bands, spans

_RADIUS = 16
_FAR_OFF = 1e15
_WINDOW = np.outer(*[np.kaiser(PATCH_SIDE, 2)] * 2).astype(np.float32)
# Bands that run together must be further apart than their groups reach.
_ROWS_PER_BAND = (2 * _RADIUS + PATCH_SIDE) // STRIDE + 1


def regress(
    noisy: Matrix, guide: Matrix, size: int, ridge: NDArray, gain: NDArray | None = None,
    wanted: NDArray[np.bool_] | None = None,
) -> Matrix:  # fmt: skip
    """Rebuild each patch from its `size` most similar ones, with weights fitted on `guide`.

    `ridge` and `gain` are variances, one per channel. `wanted` marks the pixels that matter.
    """
    noisy, guide = np.ascontiguousarray(noisy), np.ascontiguousarray(guide)
    bordered = np.pad(guide[0], [(_RADIUS,), (WINDOW_WIDTH // 2,)], constant_values=_FAR_OFF)
    tops = np.arange(0, guide.shape[1] - PATCH_SIDE + 1, STRIDE)
    references = np.ones(guide.shape[1:], bool) if wanted is None else wanted
    # A reference patch answers for the cell at its centre.
    for _ in range(2):
        cells = np.arange(STRIDE // 2, len(references), STRIDE)
        references = np.logical_or.reduceat(references, cells).T.copy()
    ridges, gains = (
        (PATCH_AREA * each).astype(np.float32) for each in (ridge, ridge if gain is None else gain)
    )
    # A trace of the guide stands in where no group reaches.
    weights = np.full(guide.shape, 1e-12, np.float32)
    sums = guide * weights

    def run(band: slice) -> None:
        search, work = zeros(2, 2 * _RADIUS + 1, WINDOW_WIDTH), zeros(4, ROW + 1, ROW)
        restore_groups(
            noisy, guide, bordered, tops[band], references, size, ridges, gains, _WINDOW,
            search, work, sums, weights,
        )  # fmt: skip

    in_bands(run, spans(len(tops), _ROWS_PER_BAND))
    return sums / weights
