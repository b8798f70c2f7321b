"""Correlating 16-bit planes with 3×3 filters, in 16 products for each 2×2 tile and not 36.

This is Winograd's F(2×2, 3×3) (Lavin and Gray, 2016). A 4×4 window d and a filter g give

    Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A

Bᵀ d B is divided by `SCALE`, so that it fits in 16 bits. The sums on the way may wrap around, since
only additions follow.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.integer_code import (
    FILTERS,
    FLOATS,
    INT32,
    PAIRS,
    PIXELS,
    RESULTS,
    SUMS,
    TOTALS,
    Code,
)
from sparsecli.runtime.compiling import inlined, kernel

G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
SCALE = 4
# The tiles that are worked on together. Their sums stay in the fastest cache.
STRIP = 16

Vectors = list[Any]


def _times_b(builder: Any, d: Vectors) -> Vectors:
    add, subtract = builder.add, builder.sub
    return [subtract(d[0], d[2]), add(d[1], d[2]), subtract(d[2], d[1]), subtract(d[1], d[3])]


def _times_a(builder: Any, m: Vectors) -> Vectors:
    add, subtract = builder.add, builder.sub
    return [add(add(m[0], m[1]), m[2]), subtract(subtract(m[1], m[2]), m[3])]


def _on_both_sides(
    builder: Any, times: Callable[[Any, Vectors], Vectors], matrix: list[Vectors]
) -> dict[tuple[int, int], Any]:
    """Return each entry of Mᵀ · matrix · M, where `times` multiplies a row by M."""
    rows = [times(builder, row) for row in matrix]
    columns = [times(builder, list(column)) for column in zip(*rows, strict=True)]
    return {(y, x): entry for x, column in enumerate(columns) for y, entry in enumerate(column)}


@intrinsic
def _transform_window(_: Any, window: Any, out: Any) -> Any:
    """Set (16, planes) `out` to Bᵀ d B over `SCALE`, for the first `SUMS` planes."""

    def generate(*setting: Any) -> None:
        code = Code(*setting)
        (window, out), builder = code.arguments, code.builder
        d = [
            [builder.sext(code.load(window, RESULTS, (y, x)), TOTALS) for x in range(4)]
            for y in range(4)
        ]
        two = TOTALS([2] * SUMS)
        for (y, x), entry in _on_both_sides(builder, _times_b, d).items():
            quarter = builder.ashr(builder.add(entry, two), two)
            code.store(builder.trunc(quarter, RESULTS), out, (4 * y + x,))

    return types.void(window, out), generate


@intrinsic
def _multiply(_: Any, windows: Any, filters: Any, sums: Any) -> Any:
    """Set `sums` to `windows · filters`, for one of the 16 entries of the first `PIXELS` tiles."""

    def generate(*setting: Any) -> None:
        code = Code(*setting)
        (windows, filters, sums), block = code.arguments, code.block()
        with code.loop(filters, 0) as pair:
            taps = [code.load(filters, PAIRS, (pair.index,), half) for half in range(2)]
            code.accumulate(block, taps, lambda x: code.load(windows, INT32, (x,), pair.index))
        for (tile, half), totals in block.items():
            code.store(code.builder.load(totals), sums, (tile,), half)

    return types.void(windows, filters, sums), generate


@intrinsic
def _finish_tile(_: Any, sums: Any, gains: Any, biases: Any, out: Any) -> Any:
    """Set the first 2×2 pixels of `out` from their (16, `FILTERS`) sums."""

    def generate(*setting: Any) -> None:
        code = Code(*setting)
        sums, gains, biases, out = code.arguments
        for half in range(2):
            gain, bias = code.load(gains, FLOATS, (), half), code.load(biases, FLOATS, (), half)
            m = [[code.load(sums, TOTALS, (4 * y + x,), half) for x in range(4)] for y in range(4)]
            for pixel, totals in _on_both_sides(code.builder, _times_a, m).items():
                result = code.rounded(code.scaled(totals, gain, bias), floor=0)
                code.store(result, out, pixel, half)

    return types.void(sums, gains, biases, out), generate


@inlined
def _strip(
    planes: Array,
    filters: Array,
    gains: Array,
    biases: Array,
    out: Array,
    windows: Array,
    sums: Array,
) -> None:
    count = min(STRIP, (out.shape[1] + 1) // 2)
    for tile in range(count):
        for plane in range(0, planes.shape[2], SUMS):
            _transform_window(planes[:, 2 * tile :, plane:], windows[:, tile, plane:])
    for group in range(len(filters)):
        for entry in range(16):
            for tile in range(0, count, PIXELS):
                _multiply(windows[entry, tile:], filters[group, entry], sums[entry, tile:])
        for tile in range(count):
            target = out[:, 2 * tile :, group * FILTERS :]
            _finish_tile(sums[:, tile], gains[group], biases[group], target)


@kernel
def correlate_and_rectify(
    planes: Array,
    filters: Array,
    gains: Array,
    biases: Array,
    out: Array,
    windows: Array,
    sums: Array,
) -> None:
    """Set `out = clip(rint(planes ⋆ filters × gains / SCALE + biases), 0, LARGEST)`.

    `out` is (rows, columns, filters), and `planes` has one more pixel on each side. An odd side is
    read and written one pixel beyond its end. `filters` is G g Gᵀ, as (groups, 16, planes / 2,
    `FILTERS`, 2). `gains` and `biases` are (groups, `FILTERS`). The rest is room to work in:
    (16, `STRIP`, planes) int16 and (16, `STRIP`, `FILTERS`) int32.
    """
    for row in range(0, out.shape[0], 2):
        for column in range(0, out.shape[1], 2 * STRIP):
            _strip(planes[row:, column:], filters, gains, biases, out[row:, column:], windows, sums)
