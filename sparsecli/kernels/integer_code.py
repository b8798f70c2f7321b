"""LLVM's code for products of 16-bit integers, from which the fixed-point kernels are put together.

A processor multiplies two pairs of such numbers, and adds them, in the time of one float product.
The sums are exact, so the result is the same on any processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsecli.kernels.vectors import broadcast
from sparsecli.runtime.compiling import target_features

# The sums in a register, and the instruction that fills one. A block is two registers of filters by
# as many pixels as leave a few registers spare.
if "avx512bw" in target_features():
    SUMS, _INSTRUCTION, PIXELS = 16, "llvm.x86.avx512.pmaddw.d.512", 8
elif "avx2" in target_features():
    SUMS, _INSTRUCTION, PIXELS = 8, "llvm.x86.avx2.pmadd.wd", 4
else:
    SUMS, _INSTRUCTION, PIXELS = 4, "", 4
FILTERS = 2 * SUMS
LARGEST = 2**15 - 1

INT16, INT32 = ir.IntType(16), ir.IntType(32)
PAIRS, TOTALS = ir.VectorType(INT16, 2 * SUMS), ir.VectorType(INT32, SUMS)
RESULTS, FLOATS = ir.VectorType(INT16, SUMS), ir.VectorType(ir.FloatType(), SUMS)


class Code:
    """Writes the body of one intrinsic. Its `arguments` are that intrinsic's."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def loop(self, array: Any, axis: int) -> Any:
        """Return a context whose code runs for each `index` along the array's axis."""
        return cgutils.for_range(self.builder, self.builder.extract_value(array.shape, axis))

    def address(self, array: Any, kind: Any, place: tuple[Any, ...], offset: Any = 0) -> Any:
        """Return a pointer to the `offset`-th value of this kind, counted from `array[place]`."""
        builder = self.builder
        pointer = builder.bitcast(array.data, cgutils.voidptr_t)
        for at, stride in zip(place, cgutils.unpack_tuple(builder, array.strides), strict=False):
            steps = stride.type(at) if isinstance(at, int) else at
            pointer = builder.gep(pointer, [builder.mul(steps, stride)])
        offset = INT32(offset) if isinstance(offset, int) else offset
        return builder.gep(builder.bitcast(pointer, kind.as_pointer()), [offset])

    def load(self, array: Any, kind: Any, place: tuple[Any, ...] = (), offset: Any = 0) -> Any:
        return self.builder.load(self.address(array, kind, place, offset), align=2)

    def store(self, value: Any, array: Any, place: tuple[Any, ...], offset: int = 0) -> None:
        self.builder.store(value, self.address(array, value.type, place, offset), align=2)

    def _call(self, name: str, result: Any, *values: Any) -> Any:
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, values)

    def _pair_products(self, first: Any, second: Any) -> Any:
        """Return the sum of the two products in each pair of lanes."""
        if _INSTRUCTION:
            return self._call(_INSTRUCTION, TOTALS, first, second)
        builder, wide = self.builder, ir.VectorType(INT32, 2 * SUMS)
        products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
        even, odd = (TOTALS(list(range(start, 2 * SUMS, 2))) for start in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, x) for x in (even, odd)))

    def block(self) -> dict[tuple[int, int], Any]:
        """Return registers of zeros, for each pixel and each half of the filters."""
        return {
            (pixel, half): cgutils.alloca_once_value(self.builder, TOTALS(None))
            for pixel in range(PIXELS)
            for half in range(2)
        }

    def accumulate(
        self, block: dict[tuple[int, int], Any], taps: list[Any], pair_at: Callable[[int], Any]
    ) -> None:
        """Add each pixel's pair of values, times each filter's pair of `taps`, to the block."""
        builder = self.builder
        for pixel in range(PIXELS):
            inputs = builder.bitcast(broadcast(builder, pair_at(pixel), SUMS), PAIRS)
            for half in range(2):
                total, products = block[pixel, half], self._pair_products(inputs, taps[half])
                builder.store(builder.add(builder.load(total), products), total)

    def scaled(self, totals: Any, gains: Any, biases: Any) -> Any:
        """Return `totals × gains + biases`, as floats."""
        builder = self.builder
        return builder.fadd(builder.fmul(builder.sitofp(totals, FLOATS), gains), biases)

    def rounded(self, floats: Any, floor: int) -> Any:
        """Return `rint(clip(floats, floor, LARGEST))`, as 16-bit integers."""
        builder, low, high = self.builder, FLOATS([floor] * SUMS), FLOATS([LARGEST] * SUMS)
        floats = builder.select(builder.fcmp_ordered(">", floats, low), floats, low)
        floats = builder.select(builder.fcmp_ordered("<", floats, high), floats, high)
        whole = builder.fptosi(self._call(f"llvm.rint.v{SUMS}f32", FLOATS, floats), TOTALS)
        return builder.trunc(whole, RESULTS)
