"""Correlating planes of 16-bit integers with small filters."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.integer_code import (
    FILTERS,
    FLOATS,
    INT32,
    LARGEST,
    PAIRS,
    PIXELS,
    RESULTS,
    SUMS,
    Code,
)
from sparsecli.kernels.vectors import broadcast
from sparsecli.runtime.compiling import kernel


@intrinsic
def _block(_: Any, windows: Any, filters: Any, gains: Any, biases: Any, kept: Any, out: Any) -> Any:
    """Do what `correlate` does for `FILTERS` filters at the first `PIXELS` pixels of a row."""

    def generate(*setting: Any) -> None:
        code = Code(*setting)
        windows, filters, gains, biases, kept, out = code.arguments
        builder, block = code.builder, code.block()
        with code.loop(filters, 0) as run, code.loop(filters, 1) as pair:
            taps = [code.load(filters, PAIRS, (run.index, pair.index), half) for half in range(2)]
            code.accumulate(
                block, taps, lambda x: code.load(windows, INT32, (x, run.index), pair.index)
            )

        kept = broadcast(builder, kept, SUMS)
        for (pixel, half), totals in block.items():
            gain, bias = code.load(gains, FLOATS, (), half), code.load(biases, FLOATS, (), half)
            old = builder.sitofp(code.load(out, RESULTS, (pixel,), half), FLOATS)
            new = builder.fadd(
                code.scaled(builder.load(totals), gain, bias), builder.fmul(kept, old)
            )
            code.store(code.rounded(new, -LARGEST), out, (pixel,), half)

    return types.void(windows, filters, gains, biases, types.float32, out), generate


@kernel
def correlate(
    windows: Array,
    filters: Array,
    gains: Array,
    biases: Array,
    kept: float,
    out: Array,
) -> None:
    """Set `out = clip(rint(windows · filters × gains + biases + kept × out), −LARGEST, LARGEST)`.

    `windows` is (rows, columns, runs, values), with each run in one piece, and `out` is (rows,
    columns, filters). Up to `PIXELS` − 1 columns beyond their last are read and written too.
    `filters` is (groups, runs, values / 2, `FILTERS`, 2). `gains` and `biases` are
    (groups, `FILTERS`).
    """
    for row in range(out.shape[0]):
        for group in range(len(filters)):
            for column in range(0, out.shape[1], PIXELS):
                seen, target = windows[row, column:], out[row, column:, group * FILTERS :]
                _block(seen, filters[group], gains[group], biases[group], kept, target)
