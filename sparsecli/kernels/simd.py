"""Short float32 vectors for kernels.

LLVM will not vectorise an arg-max, nor keep a block of a matrix product in registers, by itself.
`Vector` says so explicitly, and LLVM maps it to whatever instructions the processor has.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from sparsecli.runtime.compiling import FAST_MATH

# Kernels need row lengths that are a multiple of this, whatever the processor.
ROW_MULTIPLE = 64
# Several registers wide, to hide latency, but narrow enough that five vectors never spill.
LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16

_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
_LANES_OF_FLOAT = ir.VectorType(_FLOAT, LANES)


class Vector(types.Type):
    """`LANES` floats in registers. Has + - * / and `abs`, also against scalars."""

    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, _LANES_OF_FLOAT)


def _broadcast(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_LANES_OF_FLOAT(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _on_vectors(result: Any, argument_types: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Type and generate an operation whose scalar arguments are broadcast to all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    return result(*argument_types), generate


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=(*FAST_MATH, "nnan"))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(array.data, [offset])


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values)
    return builder.bitcast(address, _LANES_OF_FLOAT.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + LANES]` of a C-contiguous float32 array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, values), align=4)

    return _VECTOR(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The converse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_address(context, builder, signature, values), align=4)

    return types.void(array, offset, vector), generate


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return array.dtype(array, offset), generate


PATCH_SIDE = 8
_PATCH_ROW = ir.VectorType(_FLOAT, PATCH_SIDE)


def _patch_rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    first = _address(context, builder, signature, values)
    pitch = context.cast(builder, values[2], signature.args[2], types.intp)
    steps = [builder.mul(pitch, pitch.type(row)) for row in range(LANES // PATCH_SIDE)]
    return [builder.bitcast(builder.gep(first, [step]), _PATCH_ROW.as_pointer()) for step in steps]


def _lane_range(start: int, count: int) -> Any:
    return ir.VectorType(_INT32, count)(list(range(start, start + count)))


@intrinsic
def load_rows(_: Any, image: Any, offset: Any, pitch: Any) -> Any:
    """As many rows of a patch as fill a vector, from an image whose rows are `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = _patch_rows(context, builder, signature, values)
        parts = [builder.load(row, align=4) for row in rows]
        while len(parts) > 1:
            both = _lane_range(0, 2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(left, right, both) for left, right in pairs]
        return parts[0]

    return _VECTOR(image, offset, pitch), generate


@intrinsic
def add_rows(_: Any, image: Any, offset: Any, pitch: Any, vector: Any) -> Any:
    """Add a vector to the pixels that `load_rows` would read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for index, row in enumerate(_patch_rows(context, builder, signature, values)):
            lanes = _lane_range(index * PATCH_SIDE, PATCH_SIDE)
            part = builder.shuffle_vector(values[3], values[3], lanes)
            builder.store(builder.fadd(builder.load(row, align=4), part), row, align=4)

    return types.void(image, offset, pitch, vector), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _on_vectors(_VECTOR, (value,), lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _on_vectors(_VECTOR, (), lambda builder: _LANES_OF_FLOAT(list(map(float, range(LANES)))))


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a > b, then, otherwise)`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _on_vectors(_VECTOR, (a, b, then, otherwise), emit)


@intrinsic
def greater_bits(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set where `a > b` in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _on_vectors(types.int64, (a, b), emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        return _call_llvm(builder, "llvm.vector.reduce.fadd", _FLOAT, _FLOAT(0), vector)

    return _on_vectors(types.float32, (vector,), emit)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane. None may be NaN."""

    def emit(builder: Any, vector: Any) -> Any:
        return _call_llvm(builder, "llvm.vector.reduce.fmax", _FLOAT, vector)

    return _on_vectors(types.float32, (vector,), emit)


# The low bits of a score that give way to its index. Scores within 0.2% of each other may tie.
INDEX_BITS = 14
_LANES_OF_INT = ir.VectorType(_INT32, LANES)


@intrinsic
def tagged(_: Any, scores: Any, start: Any) -> Any:
    """Scores with `start + lane` in their low bits, so that a maximum is an arg-max too."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(
            _LANES_OF_INT(None), builder.trunc(values[1], _INT32), _INT32(0)
        )
        indices = builder.shuffle_vector(first, first, _LANES_OF_INT(None))
        indices = builder.or_(indices, _lane_range(0, LANES))
        high = builder.bitcast(values[0], _LANES_OF_INT)
        high = builder.and_(high, _LANES_OF_INT([-(1 << INDEX_BITS)] * LANES))
        return builder.bitcast(builder.or_(high, indices), _LANES_OF_FLOAT)

    return _VECTOR(scores, types.int64), generate


@intrinsic
def best_index(_: Any, scores: Any) -> Any:
    """The index in the largest of `tagged` scores."""

    def emit(builder: Any, scores: Any) -> Any:
        best = _call_llvm(builder, "llvm.vector.reduce.fmax", _FLOAT, scores)
        index = builder.and_(builder.bitcast(best, _INT32), _INT32((1 << INDEX_BITS) - 1))
        return builder.zext(index, ir.IntType(64))

    return _on_vectors(types.int64, (scores,), emit)


def _define_operator(operation: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Not by `numba.extending.overload`, which would compile a function for each use."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return _VECTOR(*arguments) if _VECTOR in arguments else None

    for kinds in product((Vector, types.Number), repeat=arity):
        if Vector in kinds:
            lower_builtin(operation, *kinds)(_on_vectors(_VECTOR, (), emit)[1])


def _define_arithmetic(instruction: str, *operations: Any) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract", "nsz"))

    for operation in operations:
        _define_operator(operation, 2, emit)


_define_operator(abs, 1, lambda builder, a: _call_llvm(builder, "llvm.fabs", _LANES_OF_FLOAT, a))
_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
