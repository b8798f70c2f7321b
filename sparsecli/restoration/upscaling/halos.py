"""Keeping an enlargement from overshooting a flat area, as beside an edge in a graphic."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.kernels import plateaus as kernels
from sparsecli.kernels.blocks import ROW_MULTIPLE, padded, zeros
from sparsecli.records.kinds import Matrix


def reference(plane: NDArray) -> tuple[NDArray, NDArray]:
    """Return the bounds for each pixel but the outer two. The tests hold the kernel to this.

    They are the least and the greatest of its 3×3 pixels, plus a slack, since a thin line or a spot
    was stronger before it was shrunk. There is no slack where many of its 5×5 pixels have that
    value, or where all have one of the two.
    """
    wide = sliding_window_view(plane, (5, 5))
    low, high = (each(wide[..., 1:4, 1:4], axis=(2, 3), keepdims=True) for each in (np.min, np.max))
    tolerance = kernels.TOLERANCE * (high - low) + kernels.TINY
    counts = [
        (1 - abs(wide - x) / tolerance).clip(0).sum((2, 3), keepdims=True) for x in (low, high)
    ]
    others = 25 - sum(counts)
    below, above = ((high - low) * np.minimum(kernels.PLATEAU - x, others).clip(0) for x in counts)
    return (low - kernels.SLACK * below)[..., 0, 0], (high + kernels.SLACK * above)[..., 0, 0]


def bounds(plane: Matrix) -> Matrix:
    flat = padded(plane.ravel(), plane.size + ROW_MULTIPLE)
    both = zeros(2, len(flat))
    kernels.bounds(flat, plane.shape[1], plane.size, both[0], both[1])
    return both[:, : plane.size].reshape(2, *plane.shape)
