"""Checks of arguments that several functions share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import require_numbers
from sparsecli.records.kinds import Layout, Patches
from sparsecli.records.validation import validate

Images = NDArray | Iterable[NDArray]


def each_image(images: Any) -> Iterable[Any]:
    return [images] if isinstance(images, Layout) or hasattr(images, "__array__") else images


def is_image(data: Any) -> bool:
    """Where patches are taken too, only an array with a channel axis is an image."""
    return not isinstance(data, Layout) and np.ndim(data) == 3


def as_patches(data: Any) -> Patches:
    """A bare array keeps its type, so that it is converted chunk by chunk and never copied."""
    if isinstance(data, Patches):
        return validate(data)
    if isinstance(data, Layout):
        raise SparsecliError(f"patches or an image are wanted, not {data.kind}")
    rows = np.asarray(data)
    require_numbers(rows)
    if rows.ndim != 2 or not rows.shape[1]:
        raise SparsecliError(f"patches are (n_patches, n_features), not {rows.shape}")
    return Patches(rows)
