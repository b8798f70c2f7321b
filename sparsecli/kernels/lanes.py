"""Vectors for the kernels that run in either precision.

They are `simd.py`'s, but each takes its type from the array that it came from. A scalar beside a
vector is rounded to that type, and broadcast.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from sparsecli.kernels.simd import LANES
from sparsecli.runtime.compiling import FAST_MATH, inlined

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_RECIPROCAL = "llvm.x86.avx512.rcp14.ps.512"


class Lanes(types.Type):
    """As many floats as fill the registers of `LANES` float32. Has + - * / and `abs`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, LANES * 32 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _kind_among(kinds: tuple[Any, ...]) -> Lanes:
    return next(Lanes(each.dtype) for each in kinds if isinstance(each, Lanes | types.Array))


def _repeated(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _broadcasting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that hands `emit` its scalar arguments as vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _kind_among(signature.args)
        vectors = (
            _repeated(builder, context.cast(builder, value, own, kind.dtype), kind.count)
            if isinstance(own, types.Number)
            else value
            for value, own in zip(values, signature.args, strict=True)
        )
        return emit(builder, *vectors)

    return generate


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


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    vector = context.get_value_type(_kind_among(signature.args))
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's values a vector holds. It is a constant of the compiled code."""
    return types.int64(array), lambda *_: _INT64(Lanes(array.dtype).count)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + lanes(array)]` of a C-contiguous array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return Lanes(array.dtype)(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The converse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, offset, vector), generate


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the type of an array or of another vector."""
    return Lanes(like.dtype)(like, value), _broadcasting(lambda builder, like, vector: vector)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2 and so on."""
    kind = Lanes(like.dtype)
    numbers = list(map(float, range(kind.count)))
    return kind(like), lambda context, *_: context.get_value_type(kind)(numbers)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a > b, then, otherwise)`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    kinds = (a, b, then, otherwise)
    return _kind_among(kinds)(*kinds), _broadcasting(emit)


@intrinsic
def greater_bits(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set where `a > b` in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, _INT64)

    return types.int64(a, b), _broadcasting(emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        real = vector.type.element
        return _call_llvm(builder, "llvm.vector.reduce.fadd", real, real(0), vector)

    return vector.dtype(vector), _broadcasting(emit)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """`maximum`, where one of the two is not negative.

    Such floats are in the order of their bits, and comparing those leaves the multipliers free.
    """

    def emit(builder: Any, a: Any, b: Any) -> Any:
        first, second = _as_bits(builder, a), _as_bits(builder, b)
        bits = _call_llvm(builder, "llvm.smax", first.type, first, second, flags=())
        return builder.bitcast(bits, a.type)

    return _kind_among((a, b))(a, b), _broadcasting(emit)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane, which must not be negative."""

    def emit(builder: Any, vector: Any) -> Any:
        return builder.bitcast(_largest_bits(builder, vector), vector.type.element)

    return vector.dtype(vector), _broadcasting(emit)


@intrinsic
def roughly_over(_: Any, a: Any, b: Any) -> Any:
    """`a / b` to at least four digits, which AVX-512 has a quicker way to than dividing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        features = context.codegen().magic_tuple()[2]
        if (a.dtype, a.count) != (types.float32, 64) or "+avx512f" not in features:
            return builder.fdiv(*values)

        def joined(left: Any, right: Any, start: int, count: int) -> Any:
            places = ir.VectorType(_INT32, count)(list(range(start, start + count)))
            return builder.shuffle_vector(left, right, places)

        register, every = ir.VectorType(ir.FloatType(), 16), ir.IntType(16)(-1)
        kind = ir.FunctionType(register, [register, register, every.type])
        estimate = cgutils.get_or_insert_function(builder.module, kind, _RECIPROCAL)
        parts = [joined(values[1], values[1], start, 16) for start in range(0, 64, 16)]
        parts = [builder.call(estimate, [part, register(None), every]) for part in parts]
        halves = joined(parts[0], parts[1], 0, 32), joined(parts[2], parts[3], 0, 32)
        return builder.fmul(values[0], joined(*halves, 0, 64))

    return a(a, b), generate


def _index_bits(builder: Any, count: Any, integer: Any) -> Any:
    """All the bits that an index under `count` may have."""
    unused = builder.ctlz(builder.sub(count, _INT64(1)), cgutils.true_bit)
    return builder.trunc(builder.lshr(_INT64(-1), unused), integer)


@intrinsic
def tagged(_: Any, scores: Any, start: Any, count: Any) -> Any:
    """Some of `count` scores, with `start + lane` in their low bits. A maximum tells its index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _as_bits(builder, values[0])
        integer, width = bits.type.element, scores.count
        first = _repeated(builder, builder.trunc(values[1], integer), width)
        kept = _repeated(builder, builder.not_(_index_bits(builder, values[2], integer)), width)
        indices = builder.or_(first, bits.type(list(range(width))))
        return builder.bitcast(builder.or_(builder.and_(bits, kept), indices), values[0].type)

    return scores(scores, types.int64, types.int64), generate


@intrinsic
def best_index(_: Any, scores: Any, count: Any) -> Any:
    """The index in the largest of `tagged` scores. It is unsigned, so indexing tests no sign."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best = builder.trunc(_largest_bits(builder, values[0]), _INT32)
        return builder.and_(best, _index_bits(builder, values[1], _INT32))

    return types.uint32(scores, types.int64), generate


def _define_operator(operation: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Not by `numba.extending.overload`, which would compile a function for each use."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, kinds: tuple[Any, ...], _: Any) -> Any:
            ours = any(isinstance(each, Lanes) for each in kinds)
            return _kind_among(kinds)(*kinds) if ours else None

    for kinds in product((Lanes, types.Number), repeat=arity):
        if Lanes in kinds:
            lower_builtin(operation, *kinds)(_broadcasting(emit))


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


@inlined
def maximum(a: Lanes, b: Lanes | float) -> Lanes:
    return if_greater(a, b, a, b)


@inlined
def minimum(a: Lanes, b: Lanes | float) -> Lanes:
    return if_greater(b, a, a, b)
