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

# The golden ratio along a stack, and the plastic number's first two powers within a plane.
_LATTICE = (1 / 1.6180339887, 1 / 1.3247179572, 1 / 1.3247179572**2)


def as_image(image: Any) -> NDArray:
    """Return a (height, width, channels) view of an image."""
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


def usable(values: NDArray) -> NDArray[np.bool_]:
    """Return where values are finite, and not the huge ones with which programs mark a gap."""
    if values.dtype.kind != "f":
        return np.ones(values.shape, bool)
    return np.abs(values) < np.finfo(np.promote_types(values.dtype, np.float32)).max ** 0.8


def value_range(values: NDArray) -> NDArray:
    """Return the least and the greatest of the `usable` values, or zeros if there are none."""
    ends = np.array([values.min(), values.max()])
    if not usable(ends).all():
        known = values[usable(values)]
        ends = np.array([known.min(), known.max()] if known.size else [0, 0])
    return ends.astype(float)


def type_range(dtype: DTypeLike) -> float:
    """Return what pixels are divided by. Floats keep their units."""
    return 2.0 ** (8 * np.dtype(dtype).itemsize) - 1 if np.dtype(dtype).kind in "ui" else 1.0


def require_white(white: float | None, purpose: str) -> float:
    if white is None:
        raise SparsecliError(f"{purpose} needs the range of a float image; give `data_range`")
    return white


def data_range_of(image: NDArray, data_range: float | None, purpose: str) -> float:
    require_positive(data_range=data_range)
    own = None if image.dtype.kind == "f" else type_range(image.dtype)
    return require_white(data_range or own, purpose)


def parse_amount(keyword: str, amount: float | str) -> tuple[float, bool]:
    """Return the number in 25 or '10%', and whether it is a percentage."""
    try:
        number = float(str(amount).removesuffix("%"))
    except ValueError:
        raise OptionError(
            f"`{keyword}` must be a number or like 10%, not {verbatim(repr(amount))}"
        ) from None
    require_at_least(0, **{keyword: number})
    return number, str(amount).endswith("%")


def in_units(keyword: str, amount: float | str, white: float | None) -> float:
    number, percent = parse_amount(keyword, amount)
    return number * require_white(white, "a percentage") / 100 if percent else number


def unit_planes(image: NDArray) -> Matrix:
    """Return (channels, height, width), with integers divided by their type's range."""
    planes = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    planes /= np.float32(type_range(image.dtype))
    return planes


def dither(values: NDArray, corner: tuple[int, int, int]) -> NDArray:
    """Return (..., depth, height, width) values as whole numbers with the same local mean.

    The thresholds are a lattice in which any few neighbours spread evenly from 0 to 1. `corner` is
    the place of the first value, so that the lattice runs on from tile to tile.
    """
    places = (
        start + np.arange(length) for start, length in zip(corner, values.shape[-3:], strict=True)
    )
    phases = [
        (each * step % 1).astype(np.float32) for each, step in zip(places, _LATTICE, strict=True)
    ]
    thresholds = sum(np.ix_(*phases)) % 1
    # A value that is whole but for rounding must stay.
    return np.floor(values + (0.001 + 0.998 * thresholds))


def to_type(values: NDArray, dtype: DTypeLike, copy: bool = False) -> NDArray:
    """Return the values rounded and clipped, so that nothing wraps. NaN gives the least integer."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" or dtype == values.dtype:
        return values.astype(dtype, copy=copy)
    if dtype.kind == "b":
        return values > 0.5
    bounds = np.iinfo(dtype.name)
    # The largest 64-bit integer would round up, out of range, as a float.
    highest = bounds.max if dtype.itemsize < 8 else np.nextafter(float(bounds.max), 0)
    rounded = np.rint(values, dtype=np.result_type(values, dtype, np.float32))
    return np.minimum(np.fmax(rounded, bounds.min, out=rounded), highest, out=rounded).astype(dtype)
