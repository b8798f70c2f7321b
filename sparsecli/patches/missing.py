"""Masks of missing entries. As given, a mask is true where a value is missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.patches.cutting import Corners, Shape, cut

Mask = NDArray[np.bool_]
NOTHING_KNOWN = "every value is masked or has no data, so there is nothing to learn from"


def as_mask(mask: Any) -> NDArray:
    array = np.asarray(mask)
    if array.dtype.kind not in "buif":
        raise SparsecliError(f"`mask` must be an array of truth values, not of {array.dtype}")
    return array


def known_entries(rows: NDArray, mask: NDArray | None) -> Mask | None:
    """Return where neither `mask` nor a masked array's own hides the rows; None for everywhere."""
    hidden = np.ma.getmaskarray(rows) if np.ma.is_masked(rows) else None
    if mask is None:
        return None if hidden is None else ~hidden
    if mask.shape not in (rows.shape, rows.shape[1:]):
        raise SparsecliError(f"`mask` has the shape {mask.shape}, and the patches {rows.shape}")
    mask = mask.astype(bool, copy=False)
    return np.broadcast_to(~mask if hidden is None else ~(mask | hidden), rows.shape)


def zero_unknown(rows: NDArray, known: Mask) -> NDArray:
    """Return `np.where(known, rows, 0)`, which on a random mask is many times slower."""
    if rows.itemsize > 8:
        return np.where(known, rows, 0)
    return (rows.view(f"u{rows.itemsize}") * known).view(rows.dtype)


def known_at(missing: Mask, shape: Shape, corners: Corners, channels: int) -> Mask:
    """Return which entries of the patches at `corners` are known."""
    return np.tile(~cut(missing[None], shape, corners), channels)


def refuse_masked(array: Any) -> None:
    if np.ma.is_masked(array):
        raise SparsecliError(
            "the patches' mask would be ignored here; give them straight to learn or encode"
        )
