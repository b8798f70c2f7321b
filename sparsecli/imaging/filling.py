"""The smooth first guess at missing pixels."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import blur
from sparsecli.records.kinds import Matrix

_WIDTHS_AND_WEIGHTS = ((0.7, 1.0), (1.5, 0.23), (3.0, 0.035))


def smooth_fill(planes: Matrix, holes: NDArray[np.bool_]) -> Matrix:
    """Return the planes with their holes filled by normalised convolution.

    That is a mean of the known pixels within `filters.REACH`, or 0 where there are none.
    """
    known = np.concatenate([np.where(holes, 0, planes), [~holes]], dtype=np.float32)
    sums = np.sum([weight * blur(known, width) for width, weight in _WIDTHS_AND_WEIGHTS], axis=0)
    return np.where(holes, sums[:-1] / np.maximum(sums[-1], 1e-20), planes)


def fill_gaps(planes: NDArray, unknown: NDArray[np.bool_]) -> NDArray:
    """Give the `unknown` pixels of float planes, in place, values that disturb the others least."""
    if len(planes) > 1 and not (unknown == unknown[0]).all():
        for at in np.flatnonzero(unknown.any(axis=(1, 2))):
            fill_gaps(planes[at : at + 1], unknown[at : at + 1])
    elif (holes := unknown[0]).all():
        planes[...] = 0
    elif holes.any():
        means = planes.mean(axis=(1, 2), keepdims=True, where=~holes, dtype=float).astype(
            planes.dtype
        )
        detail = np.subtract(planes, means, out=np.zeros(planes.shape, np.float32), where=~holes)
        np.copyto(planes, means + smooth_fill(detail, holes), where=holes)
    return planes
