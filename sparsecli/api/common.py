"""Checks of arguments that several functions share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.imaging.axes import split
from sparsecli.imaging.pixels import as_image, require_numbers
from sparsecli.patches.cutting import Shape, has_depth
from sparsecli.patches.missing import Mask, known_entries, refuse_masked
from sparsecli.records.kinds import DTYPES, Layout, Patches
from sparsecli.records.validation import validate

Images = NDArray | Iterable[NDArray]


def each_image(images: Any) -> Iterable[Any]:
    """Return the images of an iterable, or a list of the only one."""
    return [images] if isinstance(images, Layout) or hasattr(images, "__array__") else images


def images_in(data: Any, axes: str | None, shape: Shape | None) -> Iterator[NDArray]:
    """Yield what patches of this shape are cut from. A masked array stays one."""
    if axes is None and has_depth(shape):
        raise OptionError("patches with a depth are cut from stacks; give `axes`, such as ZYX")
    for each in each_image(data):
        if axes is not None and not isinstance(each, Layout):
            yield from split(np.asanyarray(each), axes, has_depth(shape))
        else:
            image = as_image(each)
            yield each.reshape(image.shape) if np.ma.is_masked(each) else image


def is_image(data: Any) -> bool:
    """Return whether `data` is an image. Where patches are taken too, it needs a channel axis."""
    return not isinstance(data, Layout) and np.ndim(data) == 3


def float_type(dtype: DTypeLike | None) -> np.dtype:
    """Return the type that `dtype` names, which by default is float32."""
    for name in DTYPES:
        if dtype in (name, np.dtype(name).type) or (dtype is float and name == "float64"):
            return np.dtype(name)
    if dtype is not None:
        raise OptionError(f"`dtype` must be float32 or float64, not {verbatim(repr(dtype))}")
    return np.dtype(np.float32)


def as_patches(data: Any) -> Patches:
    refuse_masked(getattr(data, "patches", data))
    return as_masked_patches(data, None)[0]


def as_masked_patches(data: Any, mask: Mask | None) -> tuple[Patches, Mask | None]:
    """Return the patches, with 0 for what is hidden, and which of their entries are known.

    A bare array keeps its type, so that it is converted chunk by chunk and never copied.
    """
    if isinstance(data, Layout) and not isinstance(data, Patches):
        raise SparsecliError(f"patches or an image are wanted, not {data.kind}")
    rows = np.asanyarray(data.patches if isinstance(data, Patches) else data)
    require_numbers(rows)
    if rows.ndim != 2 or not rows.shape[1]:
        raise SparsecliError(f"patches are (n_patches, n_features), not {rows.shape}")
    known = known_entries(rows, mask)
    rows = np.asarray(rows)
    if known is not None:
        rows = np.where(known, rows, 0)
    patches = validate(replace(data, patches=rows)) if isinstance(data, Patches) else Patches(rows)
    return patches, known
