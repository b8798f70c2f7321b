"""Correlating float planes with 3×3 filters, in 36 products for each 4×4 tile and not 144.

This is Winograd's F(4×4, 3×3) (Lavin and Gray, 2016). A 6×6 window d and a filter g give

    y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A

Over many planes and tiles, each of the 36 products is one of matrices. Planes are (crops, rows,
columns, planes), with a multiple of `PLANE_MULTIPLE` planes, and are zero beyond their edges.
"""

from typing import Any

import numpy as np

from sparsecli.kernels.blocks import Array, multiply_like, padded, zeros
from sparsecli.kernels.vectors import Vector, lanes, load_narrow, maximum, splat, store
from sparsecli.runtime.compiling import inlined, kernel

PLANE_MULTIPLE = 32
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_G_ON_BOTH_SIDES = np.kron(_G, _G).astype(np.float32)
_TILE, _WINDOW, _ENTRIES = 4, 6, 36
# The tiles that are worked on together. Their windows stay in the second-level cache.
_STRIP = 24

Vectors = tuple[Any, ...]
Corner = tuple[int, int, int]


def round_up(planes: int) -> int:
    return -(-planes // PLANE_MULTIPLE) * PLANE_MULTIPLE


@inlined
def _zero(array: Array) -> Vector:
    return splat(load_narrow(array, 0), 0)


@inlined
def _times_b(d0: Vector, d1: Vector, d2: Vector, d3: Vector, d4: Vector, d5: Vector) -> Vectors:
    p, q, r, s = d4 - 4 * d2, d3 - 4 * d1, d4 - d2, d3 - d1
    return r - 4 * (d2 - d0), p + q, p - q, r + 2 * s, r - 2 * s, d5 - d3 - 4 * s


@inlined
def _times_a(m0: Vector, m1: Vector, m2: Vector, m3: Vector, m4: Vector, m5: Vector) -> Vectors:
    p, q, r, s = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return m0 + p + r, q + 2 * s, p + 4 * r, q + 8 * s + m5


@inlined
def _times_a_transposed(y0: Vector, y1: Vector, y2: Vector, y3: Vector) -> Vectors:
    p, q, r, s = y0 + y2, y1 + y3, y0 + 4 * y2, y1 + 4 * y3
    return y0, p + q, p - q, r + 2 * s, r - 2 * s, y3


@inlined
def _four(array: Array, start: int, step: int) -> Vectors:
    first, second = load_narrow(array, start), load_narrow(array, start + step)
    return first, second, load_narrow(array, start + 2 * step), load_narrow(array, start + 3 * step)


@inlined
def _six(array: Array, start: int, step: int) -> Vectors:
    a, b, c, d = _four(array, start, step)
    return a, b, c, d, load_narrow(array, start + 4 * step), load_narrow(array, start + 5 * step)


@inlined
def _put(array: Array, start: int, step: int, vectors: Vectors) -> None:
    for index in range(len(vectors)):
        store(array, start + index * step, vectors[index])


@inlined
def _corner(planes: Array, tile: int) -> Corner:
    """Return a tile's crop, and its first row and column."""
    down, across = -(-planes.shape[1] // _TILE), -(-planes.shape[2] // _TILE)
    return tile // (down * across), tile // across % down * _TILE, tile % across * _TILE


@inlined
def _offset(planes: Array, crop: int, row: int, column: int) -> int:
    return ((crop * planes.shape[1] + row) * planes.shape[2] + column) * planes.shape[3]


@inlined
def _square(planes: Array, corner: Corner, rim: int, spare: Array) -> tuple[Array, int, int]:
    """Return where a tile with its rim is: an array, an offset and the step between rows.

    One that crosses an edge is copied to `spare`, with zeros around it.
    """
    (crop, top, left), (_, rows, columns, count) = corner, planes.shape
    if rim <= top <= rows - _TILE - rim and rim <= left <= columns - _TILE - rim:
        return planes, _offset(planes, crop, top - rim, left - rim), columns * count
    for y in range(_TILE + 2 * rim):
        for x in range(_TILE + 2 * rim):
            row, column = top - rim + y, left - rim + x
            for plane in range(0, count, lanes(_zero(planes))):
                pixel = _zero(planes)
                if 0 <= row < rows and 0 <= column < columns:
                    pixel = load_narrow(planes, _offset(planes, crop, row, column) + plane)
                store(spare, (y * _WINDOW + x) * count + plane, pixel)
    return spare, 0, _WINDOW * count


@inlined
def _transform_window(planes: Array, corner: Corner, spare: Array, out: Array, start: int) -> None:
    """Write Bᵀ d B to each entry of `out`, from `start`."""
    source, first, down = _square(planes, corner, 1, spare)
    count, entry = planes.shape[3], out[0].size
    for plane in range(0, count, lanes(_zero(planes))):
        for y in range(_WINDOW):
            row = _times_b(*_six(source, first + y * down + plane, count))
            _put(spare, y * _WINDOW * count + plane, count, row)
        for x in range(_WINDOW):
            column = _times_b(*_six(spare, x * count + plane, _WINDOW * count))
            _put(out, start + x * entry + plane, _WINDOW * entry, column)


@inlined
def _transform_tile(planes: Array, corner: Corner, spare: Array, out: Array, start: int) -> None:
    """Write A y Aᵀ to each entry of `out`, from `start`."""
    source, first, down = _square(planes, corner, 0, spare)
    count, entry = planes.shape[3], out[0].size
    for plane in range(0, count, lanes(_zero(planes))):
        for y in range(_TILE):
            row = _times_a_transposed(*_four(source, first + y * down + plane, count))
            _put(spare, y * _WINDOW * count + plane, count, row)
        for x in range(_WINDOW):
            column = _times_a_transposed(*_four(spare, x * count + plane, _WINDOW * count))
            _put(out, start + x * entry + plane, _WINDOW * entry, column)


@inlined
def _finish_tile(
    sums: Array, start: int, spare: Array, add: bool, floor: float, out: Array, corner: Corner
) -> None:
    """Write Aᵀ m A to a tile of `out`, where m is each entry of `sums` from `start`."""
    (crop, top, left), (_, rows, columns, count), entry = corner, out.shape, sums[0].size
    for plane in range(0, count, lanes(_zero(out))):
        for x in range(_WINDOW):
            column = _times_a(*_six(sums, start + x * entry + plane, _WINDOW * entry))
            _put(spare, x * count + plane, _WINDOW * count, column)
        for y in range(min(_TILE, rows - top)):
            row = _times_a(*_six(spare, y * _WINDOW * count + plane, count))
            for x in range(_TILE):
                if left + x < columns:
                    place = _offset(out, crop, top + y, left + x) + plane
                    pixel = row[x] + load_narrow(out, place) if add else row[x]
                    store(out, place, maximum(pixel, floor))


@kernel
def _correlate(
    planes: Array, filters: Array, add: bool, floor: float, out: Array, work: tuple[Array, ...]
) -> None:
    (windows, sums, spare), tiles = work, _count_tiles(planes)
    for first in range(0, tiles, _STRIP):
        count = min(_STRIP, tiles - first)
        for tile in range(count):
            corner = _corner(planes, first + tile)
            _transform_window(planes, corner, spare, windows, tile * planes.shape[3])
        for entry in range(_ENTRIES):
            multiply_like(
                _zero(planes), windows[entry], filters[entry], sums[entry], count, False, False
            )
        for tile in range(count):
            corner = _corner(planes, first + tile)
            _finish_tile(sums, tile * out.shape[3], spare, add, floor, out, corner)


@kernel
def _add_gradient(planes: Array, d_out: Array, d_filters: Array, work: tuple[Array, ...]) -> None:
    (windows, d_sums, spare), tiles = work, _count_tiles(planes)
    for first in range(0, tiles, _STRIP):
        count = min(_STRIP, tiles - first)
        for tile in range(count):
            corner = _corner(planes, first + tile)
            _transform_window(planes, corner, spare, windows, tile * planes.shape[3])
            _transform_tile(d_out, corner, spare, d_sums, tile * d_out.shape[3])
        for entry in range(_ENTRIES):
            multiply_like(
                _zero(planes), windows[entry], d_sums[entry], d_filters[entry], count, True, True
            )


@inlined
def _count_tiles(planes: Array) -> int:
    return len(planes) * -(-planes.shape[1] // _TILE) * -(-planes.shape[2] // _TILE)


def _workspace(inputs: int, outputs: int) -> tuple[Array, ...]:
    # With a spare row, the entries do not lie 4 kB apart and evict each other from the cache.
    windows, sums = (zeros(_ENTRIES, _STRIP + 1, count) for count in (inputs, outputs))
    return windows, sums, zeros(1, _WINDOW, _WINDOW, max(inputs, outputs))


def transformed(filters: Array) -> Array:
    """Return G g Gᵀ of (3, 3, inputs, outputs) filters. Zeros fill up the planes."""
    whole = padded(filters, 3, 3, *map(round_up, filters.shape[2:]))
    out = zeros(_ENTRIES, *whole.shape[2:])
    np.matmul(_G_ON_BOTH_SIDES, whole.reshape(9, -1), out.reshape(_ENTRIES, -1))
    return out


def correlate(
    planes: Array, filters: Array, out: Array, add: bool = False, floor: float = -np.inf
) -> None:
    """Set `out` to `max(floor, planes ⋆ filters)`. With `add`, the sum starts from `out`."""
    _correlate(planes, filters, add, floor, out, _workspace(*filters.shape[1:]))


def filter_gradient(planes: Array, d_out: Array) -> Array:
    """Return the gradient of (3, 3, inputs, outputs) filters, from that of their correlation."""
    counts = planes.shape[3], d_out.shape[3]
    d_filters = zeros(_ENTRIES, *counts)
    _add_gradient(planes, d_out, d_filters, _workspace(*counts))
    return (_G_ON_BOTH_SIDES.T @ d_filters.reshape(_ENTRIES, -1)).reshape(3, 3, *counts)
