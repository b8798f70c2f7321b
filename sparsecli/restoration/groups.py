"""Restoring similar patches jointly, after NL-Ridge (Herbreteau and Kervrann, 2022)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE, zeros
from sparsecli.kernels.groups import STRIDE, WINDOW_WIDTH, restore_groups
from sparsecli.kernels.ridge import ROW
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import in_bands, spans

_RADIUS = 16
_FAR_OFF = 1e15
_WINDOW = np.outer(*[np.kaiser(PATCH_SIDE, 2)] * 2).astype(np.float32)
# Bands that run together must be further apart than their groups reach.
_ROWS_PER_BAND = (2 * _RADIUS + PATCH_SIDE) // STRIDE + 1


def alternate_rows(height: int) -> NDArray[np.bool_]:
    """Return the (height, 1) pixels of every other row of references. Groups reach the rest."""
    return ((np.arange(height) + STRIDE // 2) // STRIDE % 2 == 1)[:, None]


def regress(
    noisy: Matrix,
    guide: Matrix,
    size: int,
    ridge: NDArray,
    gain: NDArray | None = None,
    wanted: NDArray[np.bool_] | None = None,
    levels: Matrix | None = None,
) -> Matrix:
    """Rebuild each patch from its `size` most similar ones, with weights fitted on `guide`.

    `ridge` and `gain` are variances, one per channel, and `levels` scales their roots from pixel
    to pixel. `wanted` marks the pixels that matter. Planes too small for a group give `guide`.
    """
    # The kernel would fill a group with patches from beyond the image.
    reach = np.clip(np.array(guide.shape[1:]) - PATCH_SIDE + 1, 0, _RADIUS + 1)
    if reach.prod() < size:
        return guide.copy()
    noisy, guide = np.ascontiguousarray(noisy), np.ascontiguousarray(guide)
    bordered = np.pad(guide[0], [(_RADIUS,), (WINDOW_WIDTH // 2,)], constant_values=_FAR_OFF)
    tops = np.arange(0, guide.shape[1] - PATCH_SIDE + 1, STRIDE)
    references = np.ones(guide.shape[1:], bool) if wanted is None else wanted
    # A reference patch answers for the cell at its centre.
    for _ in range(2):
        cells = np.arange(STRIDE // 2, len(references), STRIDE)
        references = np.logical_or.reduceat(references, cells).T.copy()
    variances = references.astype(np.float32)
    if levels is not None:
        middle = PATCH_SIDE // 2
        centres = levels[middle::STRIDE, middle::STRIDE][: len(references), : references.shape[1]]
        variances[tuple(map(slice, centres.shape))] *= centres**2
    ridges, gains = (
        (PATCH_AREA * each).astype(np.float32) for each in (ridge, ridge if gain is None else gain)
    )
    # A trace of the guide stands in where no group reaches.
    weights = np.full(guide.shape, 1e-12, np.float32)
    sums = guide * weights

    def run(band: slice) -> None:
        search, work = zeros(2, 2 * _RADIUS + 1, WINDOW_WIDTH), zeros(4, ROW + 1, ROW)
        restore_groups(
            noisy,
            guide,
            bordered,
            tops[band],
            variances,
            size,
            ridges,
            gains,
            _WINDOW,
            search,
            work,
            sums,
            weights,
        )

    in_bands(run, spans(len(tops), _ROWS_PER_BAND))
    return sums / weights


def reference(noisy: NDArray, guide: NDArray, size: int, ridge: float, gain: float) -> NDArray:
    """Return the mean of the overlapping `Y − gain · (XXᵀ + ridge · I)⁻¹ Y` of a plane's groups.

    X and Y are the centred group in `guide` and in `noisy`, with a patch in each row.
    """
    shape, sums, weights = _WINDOW.shape, np.zeros(noisy.shape), np.zeros(noisy.shape)
    guides, patches = (sliding_window_view(each, shape) for each in (guide, noisy))
    rows, columns = np.meshgrid(*map(np.arange, guides.shape[:2]), indexing="ij")
    for top, left in zip(
        rows[::STRIDE, ::STRIDE].flat, columns[::STRIDE, ::STRIDE].flat, strict=True
    ):
        near = (abs(rows - top) <= _RADIUS) & (abs(columns - left + 0.5) < WINDOW_WIDTH / 2)
        distances = np.sum((guides[near] - guides[top, left]) ** 2, axis=(1, 2))
        group = tuple(each[near][np.argsort(distances)[:size]] for each in (rows, columns))
        x, y = (each[group].reshape(-1, PATCH_AREA) for each in (guides, patches))
        x, mean = x - x.mean(axis=0), y.mean(axis=0)
        inverse = PATCH_AREA * np.linalg.inv(x @ x.T + PATCH_AREA * ridge * np.eye(len(x)))
        # Groups that keep few degrees of freedom keep little noise, and count most.
        weight = _WINDOW / (1 + len(x) - ridge * np.trace(inverse))
        for row, column, patch in zip(*group, y - gain * inverse @ (y - mean), strict=True):
            window = np.s_[row : row + PATCH_SIDE, column : column + PATCH_SIDE]
            sums[window] += weight * patch.reshape(shape)
            weights[window] += weight
    return sums / weights
