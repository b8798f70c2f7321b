"""Short SIMD vectors for kernels.

LLVM will not vectorise an arg-max, nor keep a block of a matrix product in registers, by itself.
`Vector` says so explicitly, and LLVM maps it to whatever instructions the processor has.

A vector takes its type, float32 or float64, from the array that it came from. A scalar beside a
vector is rounded to that type and broadcast. Arrays must be C-contiguous, offsets are into the
flattened array, and no bounds are checked.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import trailing_zeros as trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model

from sparsecli.runtime.compiling import FAST_MATH, inlined, target_features

_HAS_AVX512 = "avx512f" in target_features()
# Several registers wide, to hide latency, but narrow enough that five vectors never spill.
_VECTOR_BITS = 2048 if _HAS_AVX512 else 512
# For a loop that needs just one vector, which may then fill half of the registers.
_WIDE_BITS = 2048
# For rows of 32 floats.
_NARROW_BITS = min(_VECTOR_BITS, 1024)
# A count for `tag_indices` that suits any search. Scores within 0.2% of each other may then tie.
MAX_INDICES = 2**14
# The lanes of a short vector, on any processor.
SHORT = 8
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """Floats that are held in registers. They have + - * / and `abs`, also against scalars."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or _VECTOR_BITS // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


# Generating LLVM's code


def _vector_type(argument_types: tuple[Any, ...]) -> Vector:
    """Return the type of the first vector among the arguments, or one for the first array."""
    vectors = [each for each in argument_types if isinstance(each, Vector)]
    arrays = [each for each in argument_types if isinstance(each, types.Array)]
    return vectors[0] if vectors else Vector(arrays[0].dtype)


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _broadcasting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that hands `emit` its scalar arguments as vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector_type(signature.args)
        arguments = []
        for value, value_type in zip(values, signature.args, strict=True):
            if isinstance(value_type, types.Number):
                scalar = context.cast(builder, value, value_type, vector.dtype)
                value = broadcast(builder, scalar, vector.count)
            arguments.append(value)
        return emit(builder, *arguments)

    return generate


def _lane_range(start: int, stop: int) -> Any:
    return ir.VectorType(_INT32, stop - start)(list(range(start, stop)))


def _split(builder: Any, vector: Any, length: int) -> list[Any]:
    return [
        builder.shuffle_vector(vector, vector, _lane_range(start, start + length))
        for start in range(0, vector.type.count, length)
    ]


def _concatenate(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = _lane_range(0, 2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [builder.shuffle_vector(left, right, both) for left, right in pairs]
    return parts[0]


def _as_bits(builder: Any, vector: Any) -> Any:
    integer = _INT32 if vector.type.element == ir.FloatType() else _INT64
    return builder.bitcast(vector, ir.VectorType(integer, vector.type.count))


def _call_llvm(builder: Any, name: str, result: Any, *values: Any, flags: Any = FAST_MATH) -> Any:
    vector = values[-1].type
    name += f".v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, fastmath=flags)


def _largest_bits(builder: Any, vector: Any) -> Any:
    bits = _as_bits(builder, vector)
    return _call_llvm(builder, "llvm.vector.reduce.smax", bits.type.element, bits, flags=())


def _index_mask(builder: Any, count: Any, integer: Any) -> Any:
    """Return all the bits that an index under `count` may have."""
    unused = builder.ctlz(builder.sub(count, _INT64(1)), cgutils.true_bit)
    return builder.trunc(builder.lshr(_INT64(-1), unused), integer)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a pointer into the first argument, an array, at the offset that is the second."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(array.data, [offset])


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.get_value_type(_vector_type(signature.args))
    return builder.bitcast(_address(context, builder, signature, values), vector.as_pointer())


def _row_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return a pointer to each row that `load_rows` reads."""
    vector = _vector_type(signature.args)
    width = signature.args[3].literal_value
    row_type = ir.VectorType(context.get_value_type(vector.dtype), width)
    first = _address(context, builder, signature, values)
    pitch = context.cast(builder, values[2], signature.args[2], types.intp)
    offsets = [builder.mul(pitch, pitch.type(row)) for row in range(vector.count // width)]
    return [builder.bitcast(builder.gep(first, [each]), row_type.as_pointer()) for each in offsets]


# Reading and writing arrays


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """Return how many values a vector, or one for an array, holds. It is a compiled constant."""
    return types.int64(like), lambda *_: _INT64(_vector_type((like,)).count)


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset]`, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return array.dtype(array, offset), generate


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = context.get_value_type(signature.return_type).as_pointer()
    address = _address(context, builder, signature, values)
    return builder.load(builder.bitcast(address, pointer), align=4)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + lanes(array)]`."""
    return Vector(array.dtype)(array, offset), _load


@intrinsic
def load_short(_: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + SHORT]`. It mixes only with other short vectors."""
    return Vector(array.dtype, SHORT)(array, offset), _load


@intrinsic
def wide_lanes(_: Any, array: Any) -> Any:
    """Return how many of the array's values a wide vector holds."""
    return types.int64(array), lambda *_: _INT64(_WIDE_BITS // array.dtype.bitwidth)


@intrinsic
def load_wide(_: Any, array: Any, offset: Any) -> Any:
    """Return `wide_lanes(array)` values, which likewise mix only with other wide vectors."""
    return Vector(array.dtype, _WIDE_BITS // array.dtype.bitwidth)(array, offset), _load


@intrinsic
def load_narrow(_: Any, array: Any, offset: Any) -> Any:
    """Return a vector of up to 32 floats, which mixes only with other narrow vectors."""
    return Vector(array.dtype, _NARROW_BITS // array.dtype.bitwidth)(array, offset), _load


@intrinsic
def load_like(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """Return a vector as long as another."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(context, builder, like(array, offset), values[1:])

    return like(like, array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector to where `load` would read it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_address(context, builder, signature, values), align=4)

    return types.void(array, offset, vector), generate


@intrinsic(prefer_literal=True)
def load_rows(_: Any, array: Any, offset: Any, pitch: Any, width: Any) -> Any:
    """Return as many rows as fill a vector. They start `pitch` apart, and `width` is a constant."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _row_addresses(context, builder, signature, values)
        return _concatenate(builder, [builder.load(each, align=4) for each in addresses])

    return Vector(array.dtype)(array, offset, pitch, width), generate


@intrinsic(prefer_literal=True)
def add_rows(_: Any, array: Any, offset: Any, pitch: Any, width: Any, vector: Any) -> Any:
    """Add a vector to the values that `load_rows` would read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _row_addresses(context, builder, signature, values)
        rows = _split(builder, values[4], width.literal_value)
        for address, row in zip(addresses, rows, strict=True):
            builder.store(builder.fadd(builder.load(address, align=4), row), address, align=4)

    return types.void(array, offset, pitch, width, vector), generate


# Working lane by lane


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return `value` in every lane, in the type of an array or of another vector."""
    return _vector_type((like,))(like, value), _broadcasting(lambda builder, like, vector: vector)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """Return 0, 1, 2 and so on, in the type of an array or of another vector."""
    vector = Vector(like.dtype)
    numbers = [float(lane) for lane in range(vector.count)]
    return vector(like), lambda context, *_: context.get_value_type(vector)(numbers)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `np.where(a > b, then, otherwise)`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    arguments = (a, b, then, otherwise)
    return _vector_type(arguments)(*arguments), _broadcasting(emit)


@inlined
def maximum(a: Vector, b: Vector | float) -> Vector:
    return if_greater(a, b, a, b)


@inlined
def minimum(a: Vector, b: Vector | float) -> Vector:
    return if_greater(b, a, a, b)


@inlined
def clip(vector: Vector, bound: float) -> Vector:
    """Return the vector limited to ±`bound`."""
    return maximum(minimum(vector, bound), -bound)


@intrinsic
def fast_maximum(_: Any, a: Any, b: Any) -> Any:
    """Return `maximum(a, b)`, provided that in each lane one of the two is not negative.

    Such floats are in the order of their bits, and comparing those leaves the multipliers free.
    """

    def emit(builder: Any, a: Any, b: Any) -> Any:
        first, second = _as_bits(builder, a), _as_bits(builder, b)
        bits = _call_llvm(builder, "llvm.smax", first.type, first, second, flags=())
        return builder.bitcast(bits, a.type)

    return _vector_type((a, b))(a, b), _broadcasting(emit)


@intrinsic
def fast_divide(_: Any, a: Any, b: Any) -> Any:
    """Return `a / b` to at least four digits. With AVX-512 that is faster than dividing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not _HAS_AVX512 or a.dtype != types.float32:
            return builder.fdiv(*values)
        register = ir.VectorType(ir.FloatType(), 16)
        all_lanes = ir.IntType(16)(-1)
        reciprocal = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(register, [register, register, all_lanes.type]),
            "llvm.x86.avx512.rcp14.ps.512",
        )
        parts = [
            builder.call(reciprocal, [part, register(None), all_lanes])
            for part in _split(builder, values[1], register.count)
        ]
        return builder.fmul(values[0], _concatenate(builder, parts))

    return a(a, b), generate


@intrinsic
def tag_indices(_: Any, scores: Any, start: Any, count: Any) -> Any:
    """Return some of `count` scores with their indices, `start + lane`, in their low bits.

    No two are then equal, and a maximum is an arg-max too. `start` is a multiple of the lanes.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _as_bits(builder, values[0])
        integer, width = bits.type.element, scores.count
        first = broadcast(builder, builder.trunc(values[1], integer), width)
        kept = broadcast(builder, builder.not_(_index_mask(builder, values[2], integer)), width)
        indices = builder.or_(first, bits.type(list(range(width))))
        return builder.bitcast(builder.or_(builder.and_(bits, kept), indices), values[0].type)

    return scores(scores, types.int64, types.int64), generate


# From a vector to a scalar


@intrinsic
def greater_bits(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i is set where `a > b` in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, _INT64)

    return types.int64(a, b), _broadcasting(emit)


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        real = vector.type.element
        return _call_llvm(builder, "llvm.vector.reduce.fadd", real, real(0), vector)

    return vector.dtype(vector), _broadcasting(emit)


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the largest lane, which must not be negative."""

    def emit(builder: Any, vector: Any) -> Any:
        return builder.bitcast(_largest_bits(builder, vector), vector.type.element)

    return vector.dtype(vector), _broadcasting(emit)


@intrinsic
def reduce_argmax(_: Any, scores: Any, count: Any) -> Any:
    """Return the index that `tag_indices` put in the largest lane, which must not be negative.

    It is unsigned, so that indexing with it tests no sign.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best = builder.trunc(_largest_bits(builder, values[0]), _INT32)
        return builder.and_(best, _index_mask(builder, values[1], _INT32))

    return types.uint32(scores, types.int64), generate


# Operators


def _define_operator(operation: Any, arity: int, emit: Callable[..., Any]) -> None:
    # `numba.extending.overload` would compile a function for each use.
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            if any(isinstance(each, Vector) for each in arguments):
                return _vector_type(arguments)(*arguments)
            return None

    for arguments in product((Vector, types.Number), repeat=arity):
        if Vector in arguments:
            lower_builtin(operation, *arguments)(_broadcasting(emit))


def _define_arithmetic(instruction: str, *operations: Any) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract", "nsz"))

    for operation in operations:
        _define_operator(operation, 2, emit)


_define_operator(abs, 1, lambda builder, a: _call_llvm(builder, "llvm.fabs", a.type, a))
_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
