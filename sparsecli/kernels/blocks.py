"""Building blocks of kernels: aligned buffers, small matrix products, patches in and out."""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from sparsecli.kernels.vectors import (
    Vector,
    add_rows,
    at,
    lanes,
    load,
    load_like,
    load_rows,
    splat,
    store,
)
from sparsecli.runtime.compiling import inlined

Array = np.ndarray
# A float of whichever width Numba infers. Inner loops must stay in float32.
Real = Any
PATCH_SIDE = 8
PATCH_AREA = PATCH_SIDE**2
# A row of this many values is a whole number of vectors, whatever the processor.
ROW_MULTIPLE = 64
_CACHE_LINE = 64


def round_up(length: int) -> int:
    """Return the next length that a row given to a kernel may have."""
    return -(-length // ROW_MULTIPLE) * ROW_MULTIPLE


def empty(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return an array that starts on a cache line. Vectors that straddle two load slowly."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.__array_interface__["data"][0] % _CACHE_LINE)


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return an array of zeros that starts on a cache line."""
    array = empty(*shape, dtype=dtype)
    array.fill(0)
    return array


def padded(array: Array, *shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return an aligned copy, grown to `shape` with zeros."""
    result = zeros(*(shape or array.shape), dtype=dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


@inlined
def multiply(a: Array, b: Array, out: Array, rows: int, transpose_a: bool, add: bool) -> None:
    """Set `out` to `a[:rows] @ b`, or to `a[:rows].T @ b[:rows]`; or `add` that to it.

    It writes four rows of `out` at a time. On blocks that fit the first-level cache this is about
    twice as fast as BLAS, which repacks.
    """
    multiply_like(splat(out, 0), a, b, out, rows, transpose_a, add)


@njit(nogil=True, fastmath=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
def multiply_like(
    like: Vector, a: Array, b: Array, out: Array, rows: int, transpose_a: bool, add: bool
) -> None:
    """As `multiply`, in vectors as long as another."""
    width = b.shape[1]
    if transpose_a:
        height = a.shape[1]
        depth = rows
        down = 1
        across = a.shape[1]
    else:
        height = rows
        depth = b.shape[0]
        down = a.shape[1]
        across = 1
    for column in range(0, width, lanes(like)):
        for row in range(0, height, 4):
            corner = row * width + column
            sum0 = sum1 = sum2 = sum3 = splat(like, 0)
            if add:
                sum0, sum1 = load_like(like, out, corner), load_like(like, out, corner + width)
                sum2 = load_like(like, out, corner + 2 * width)
                sum3 = load_like(like, out, corner + 3 * width)
            for k in range(depth):
                right = load_like(like, b, k * width + column)
                left = row * down + k * across
                sum0 += right * at(a, left)
                sum1 += right * at(a, left + down)
                sum2 += right * at(a, left + 2 * down)
                sum3 += right * at(a, left + 3 * down)
            store(out, corner, sum0)
            store(out, corner + width, sum1)
            store(out, corner + 2 * width, sum2)
            store(out, corner + 3 * width, sum3)


@inlined
def load_patch_part(planes: Array, corner: int, lane: int) -> Vector:
    """Return the pixels from number `lane` on of the 8×8 patch at a flat offset in `planes`."""
    pitch = planes.shape[-1]
    return load_rows(planes, corner + lane // PATCH_SIDE * pitch, pitch, PATCH_SIDE)


@inlined
def add_patch_part(planes: Array, corner: int, lane: int, vector: Vector) -> None:
    """Add a vector to the pixels that `load_patch_part` would read."""
    pitch = planes.shape[-1]
    add_rows(planes, corner + lane // PATCH_SIDE * pitch, pitch, PATCH_SIDE, vector)


@inlined
def read_patch(planes: Array, corner: int, patches: Array, start: int) -> None:
    """Copy the 8×8 patch at a flat offset in `planes` to `patches.flat[start:]`."""
    for lane in range(0, PATCH_AREA, lanes(planes)):
        store(patches, start + lane, load_patch_part(planes, corner, lane))


@inlined
def add_patch(planes: Array, corner: int, patches: Array, start: int) -> None:
    """Add `patches.flat[start:]` to the 8×8 patch that `read_patch` would read."""
    for lane in range(0, PATCH_AREA, lanes(planes)):
        add_patch_part(planes, corner, lane, load(patches, start + lane))
