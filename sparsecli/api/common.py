"""Checks of arguments that several functions share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.imaging.axes import guess_axes, split
from sparsecli.imaging.pixels import as_image, require_numbers
from sparsecli.patches.cutting import Shape, has_depth
from sparsecli.patches.missing import Mask, known_entries, refuse_masked, zero_unknown
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import DTYPES, Layout, Patches
from sparsecli.records.validation import validate

Images = NDArray | Iterable[NDArray | Raster]


def each_image(images: Any) -> Iterable[Any]:
    """Return the images of an iterable, or a list of the only one."""
    is_one = isinstance(images, Layout | Raster) or hasattr(images, "__array__")
    return [images] if is_one else images


def axes_of(image: Any, axes: str | None, holes: Mask | None = None) -> str | None:
    """Return the stated axes, or those that an array's shape and its known values suggest."""
    if axes is not None and not isinstance(image, Layout):
        return axes
    pixels = as_image(image)
    hidden = np.atleast_3d(image.mask) if np.ma.is_masked(image) else False
    if holes is not None and holes.shape == pixels.shape[:2]:
        hidden = hidden | holes[..., None]
    return guess_axes(np.ma.array(pixels, mask=np.broadcast_to(hidden, pixels.shape)))


def images_in(
    data: Any,
    axes: str | None = None,
    shape: Shape | None = None,
    mask: NDArray | None = None,
    nodata: float | None = None,
) -> Iterator[Raster]:
    """Yield what patches of this shape are cut from."""
    for each in each_image(data):
        if isinstance(each, Raster):
            yield each
            continue
        own, array = axes_of(each, axes), np.asanyarray(each)
        if has_depth(shape) and axes is None and own != "ZYX":
            raise OptionError("patches with a depth are cut from stacks; give `axes`, such as ZYX")
        parts = split(array, own, has_depth(shape)) if own else [np.atleast_3d(array)]
        masks = [mask] * len(parts)
        if own and mask is not None and mask.shape == array.shape:
            masks = [*split(mask, own, has_depth(shape))]
        for part, own_mask in zip(parts, masks, strict=True):
            has_alpha = own is not None and part.shape[-1] in (2, 4)
            yield Raster.of(part, has_alpha, nodata).masked_by(own_mask)


def is_image(data: Any) -> bool:
    """Return whether `data` is an image. Where patches are taken too, it needs a channel axis."""
    return isinstance(data, Raster) or (not isinstance(data, Layout) and np.ndim(data) == 3)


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


def as_masked_patches(data: Any, mask: NDArray | None) -> tuple[Patches, Mask | None]:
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
        rows = zero_unknown(rows, known)
    patches = validate(replace(data, patches=rows)) if isinstance(data, Patches) else Patches(rows)
    return patches, known
