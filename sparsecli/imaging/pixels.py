"""Images as arrays of any type, and the way back from floats to that type."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import (
    OptionError,
    SparsecliError,
    require_at_least,
    require_positive,
    verbatim,
)
from sparsecli.records.kinds import Layout, Matrix


def as_image(image: Any) -> NDArray:
    """A (height, width, channels) view of an image."""
    if isinstance(image, Layout):
        raise SparsecliError(f"an image is wanted, not {image.kind}")
    array = np.asarray(image)
    if array.ndim not in (2, 3) or not array.size:
        raise SparsecliError(
            f"an image is (height, width) or (height, width, channels), not {array.shape}"
        )
    require_numbers(array)
    return np.atleast_3d(array)


def require_numbers(array: NDArray) -> None:
    if array.dtype.kind not in "buif":
        raise SparsecliError(f"the array holds {array.dtype} values, but real numbers are wanted")


def shaped_like(result: NDArray, image: Any) -> NDArray:
    """Drop the axis that `as_image` added."""
    return result[..., 0] if np.ndim(image) == 2 else result


def size_of(image: NDArray) -> str:
    return f"{image.shape[1]}×{image.shape[0]}"


def is_neutral(image: NDArray) -> bool:
    """Whether all channels are the same."""
    first = image[..., 0]
    others = (image[..., channel] for channel in range(1, image.shape[2]))
    return all(np.array_equal(first, each, equal_nan=image.dtype.kind == "f") for each in others)


def finite_bounds(image: NDArray) -> NDArray:
    """Each channel's least and greatest finite value, (channels, 2)."""
    bounds = np.zeros((image.shape[2], 2))
    for bound, plane in zip(bounds, np.moveaxis(image, -1, 0), strict=True):
        bound[:] = plane.min(), plane.max()
        if not np.isfinite(bound).all():
            finite = plane[np.isfinite(plane)]
            bound[:] = (finite.min(), finite.max()) if finite.size else 0
    return bounds


def usable(values: NDArray) -> NDArray[np.bool_]:
    """Finite, and not one of the huge values with which programs mark a gap."""
    if values.dtype.kind != "f":
        return np.ones(values.shape, bool)
    return np.abs(values) < np.finfo(np.promote_types(values.dtype, np.float32)).max ** 0.8


def type_range(dtype: DTypeLike) -> float:
    """What pixels are divided by. Floats keep their units."""
    return 2.0 ** (8 * np.dtype(dtype).itemsize) - 1 if np.dtype(dtype).kind in "ui" else 1.0


def data_range_of(image: NDArray, data_range: float | None, purpose: str) -> float:
    require_positive(data_range=data_range)
    if data_range is None and image.dtype.kind == "f":
        raise SparsecliError(f"{purpose} needs the range of a float image; give `data_range`")
    return data_range or type_range(image.dtype)


def parse_amount(keyword: str, amount: float | str) -> tuple[float, bool]:
    """The number in 25 or '10%', and whether it is a percentage."""
    try:
        number = float(str(amount).removesuffix("%"))
    except ValueError:
        raise OptionError(
            f"`{keyword}` must be a number or like 10%, not {verbatim(repr(amount))}"
        ) from None
    require_at_least(0, **{keyword: number})
    return number, str(amount).endswith("%")


def in_units(keyword: str, amount: float | str, image: NDArray, data_range: float | None) -> float:
    number, percent = parse_amount(keyword, amount)
    return number * data_range_of(image, data_range, "a percentage") / 100 if percent else number


def unit_planes(image: NDArray) -> Matrix:
    """(channels, height, width), with integers divided by their type's range."""
    planes = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    planes /= np.float32(type_range(image.dtype))
    return planes


def to_type(values: NDArray, dtype: DTypeLike) -> NDArray:
    """Round and clip, so that nothing wraps."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    if dtype.kind == "b":
        return values > 0.5
    bounds = np.iinfo(dtype.name)
    # The largest 64-bit integer would round up, out of range, as a float.
    highest = bounds.max if dtype.itemsize < 8 else np.nextafter(float(bounds.max), 0)
    rounded = np.rint(values, dtype=np.result_type(values, dtype, np.float32))
    return np.clip(rounded, bounds.min, highest, out=rounded).astype(dtype)
