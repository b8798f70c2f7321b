"""Correlating planes of 16-bit integers with small filters.

A processor multiplies two pairs of such numbers, and adds them, in the time of one float product.
The sums are exact, so the result is the same on any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.vectors import broadcast
from sparsecli.runtime.compiling import kernel, target_features

# The sums in a register, and the instruction that fills one. A block is two registers of filters by
# as many pixels as leave a few registers spare.
if "avx512bw" in target_features():
    _SUMS, _INSTRUCTION, PIXELS = 16, "llvm.x86.avx512.pmaddw.d.512", 8
elif "avx2" in target_features():
    _SUMS, _INSTRUCTION, PIXELS = 8, "llvm.x86.avx2.pmadd.wd", 4
else:
    _SUMS, _INSTRUCTION, PIXELS = 4, "", 4
FILTERS = 2 * _SUMS
LARGEST = 2**15 - 1

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_PAIRS, _TOTALS = ir.VectorType(_INT16, 2 * _SUMS), ir.VectorType(_INT32, _SUMS)
_RESULTS, _FLOATS = ir.VectorType(_INT16, _SUMS), ir.VectorType(ir.FloatType(), _SUMS)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _pair_products(builder: Any, first: Any, second: Any) -> Any:
    """Return the sum of the two products in each pair of lanes."""
    if _INSTRUCTION:
        return _call(builder, _INSTRUCTION, _TOTALS, first, second)
    wide = ir.VectorType(_INT32, 2 * _SUMS)
    products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    even, odd = (_TOTALS(list(range(start, 2 * _SUMS, 2))) for start in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, each) for each in (even, odd)))


def _clamp(builder: Any, values: Any, low: Any, high: Any) -> Any:
    values = builder.select(builder.fcmp_ordered(">", values, low), values, low)
    return builder.select(builder.fcmp_ordered("<", values, high), values, high)


@intrinsic
def _block(
    _: Any, windows: Any, filters: Any, gains: Any, biases: Any, floor: Any, kept: Any, out: Any
) -> Any:
    """Do what `correlate` does for `FILTERS` filters at the first `PIXELS` pixels of a row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(signature.args, values, strict=True)
        windows, filters, gains, biases, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in pairs
            if isinstance(kind, types.Array)
        )

        def address(array: Any, kind: Any, *place: Any) -> Any:
            """Return a pointer to `array[place]`, as one to a value of this kind."""
            pointer = builder.bitcast(array.data, cgutils.voidptr_t)
            for at, stride in zip(
                place, cgutils.unpack_tuple(builder, array.strides), strict=False
            ):
                steps = stride.type(at) if isinstance(at, int) else at
                pointer = builder.gep(pointer, [builder.mul(steps, stride)])
            return builder.bitcast(pointer, kind.as_pointer())

        def load(pointer: Any, index: Any = 0) -> Any:
            index = _INT32(index) if isinstance(index, int) else index
            return builder.load(builder.gep(pointer, [index]), align=2)

        places = [(pixel, half) for pixel in range(PIXELS) for half in range(2)]
        totals = {place: cgutils.alloca_once_value(builder, _TOTALS(None)) for place in places}
        runs, length = cgutils.unpack_tuple(builder, filters.shape)[:2]
        with cgutils.for_range(builder, runs) as run, cgutils.for_range(builder, length) as pair:
            taps = address(filters, _PAIRS, run.index, pair.index)
            weights = [load(taps, half) for half in range(2)]
            for pixel in range(PIXELS):
                two = load(address(windows, _INT32, pixel, run.index), pair.index)
                inputs = builder.bitcast(broadcast(builder, two, _SUMS), _PAIRS)
                for half in range(2):
                    total, products = (
                        totals[pixel, half],
                        _pair_products(builder, inputs, weights[half]),
                    )
                    builder.store(builder.add(builder.load(total), products), total)

        low, share = (broadcast(builder, each, _SUMS) for each in values[4:6])
        for pixel, half in places:
            target = builder.gep(address(out, _RESULTS, pixel), [_INT32(half)])
            sums = builder.sitofp(builder.load(totals[pixel, half]), _FLOATS)
            sums = builder.fmul(sums, load(address(gains, _FLOATS), half))
            sums = builder.fadd(sums, load(address(biases, _FLOATS), half))
            sums = builder.fadd(sums, builder.fmul(share, builder.sitofp(load(target), _FLOATS)))
            sums = _clamp(builder, sums, low, _FLOATS([LARGEST] * _SUMS))
            rounded = builder.fptosi(
                _call(builder, f"llvm.rint.v{_SUMS}f32", _FLOATS, sums), _TOTALS
            )
            builder.store(builder.trunc(rounded, _RESULTS), target, align=2)

    return types.void(windows, filters, gains, biases, types.float32, types.float32, out), generate


@kernel
def correlate(
    windows: Array,
    filters: Array,
    gains: Array,
    biases: Array,
    floor: float,
    kept: float,
    out: Array,
) -> None:
    """Set `out = clip(rint(windows · filters × gains + biases + kept × out), floor, LARGEST)`.

    `windows` is (rows, columns, runs, values), with each run in one piece, and `out` is (rows,
    columns, filters). Up to `PIXELS` − 1 columns beyond their last are read and written too.
    `filters` is (groups, runs, values / 2, `FILTERS`, 2). `gains` and `biases` are
    (groups, `FILTERS`).
    """
    for row in range(out.shape[0]):
        for group in range(len(filters)):
            for column in range(0, out.shape[1], PIXELS):
                seen, target = windows[row, column:], out[row, column:, group * FILTERS :]
                _block(seen, filters[group], gains[group], biases[group], floor, kept, target)
