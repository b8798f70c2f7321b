"""Masks of missing entries. As given, a mask is true where a value is missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.patches.cutting import Corners, Shape, cut

Mask = NDArray[np.bool_]


def as_mask(mask: Any) -> Mask:
    array = np.asarray(mask)
    if array.dtype.kind not in "buif":
        raise SparsecliError(f"`mask` must be an array of truth values, not of {array.dtype}")
    return array.astype(bool, copy=False)


def known_entries(rows: NDArray, mask: Mask | None) -> Mask | None:
    """Return where neither `mask` nor a masked array's own hides the rows; None for everywhere."""
    hidden = np.ma.getmaskarray(rows) if np.ma.is_masked(rows) else None
    if mask is None:
        return None if hidden is None else ~hidden
    if mask.shape not in (rows.shape, rows.shape[1:]):
        raise SparsecliError(f"`mask` has the shape {mask.shape}, and the patches {rows.shape}")
    return np.broadcast_to(~mask if hidden is None else ~(mask | hidden), rows.shape)


def _in_any_channel(mask: Mask) -> Mask:
    return np.asarray(mask.any(axis=-1))


def missing_pixels(image: NDArray, mask: Mask | None) -> Mask | None:
    """Return the pixels that `mask` or a masked array's own hides in any channel, or None."""
    sides = image.shape[:-1]
    hidden = _in_any_channel(np.ma.getmaskarray(image)) if np.ma.is_masked(image) else None
    if mask is None:
        return hidden
    if mask.shape not in (image.shape, sides, sides[-2:]):
        raise SparsecliError(f"`mask` has the shape {mask.shape}, and the image {sides}")
    mask = _in_any_channel(mask) if mask.shape == image.shape else mask
    return np.broadcast_to(mask if hidden is None else mask | hidden, sides)


def zero_missing(image: NDArray, missing: Mask | None) -> NDArray:
    """Return the image with 0 where `missing`, so that not even NaN has any effect there."""
    plain = np.asarray(image)
    return plain if missing is None else np.where(missing[..., None], plain.dtype.type(0), plain)


def known_at(missing: Mask, shape: Shape, corners: Corners, channels: int) -> Mask:
    """Return which entries of the patches at `corners` are known."""
    return np.tile(~cut(missing[None], shape, corners), channels)


def refuse_masked(array: Any) -> None:
    if np.ma.is_masked(array):
        raise SparsecliError(
            "the array's mask would be ignored here; fill it, or give it straight to encode"
        )
