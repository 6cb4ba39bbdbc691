"""SIMD vectors for numba, whose own vectoriser cannot keep a recursive filter's state in registers.

LLVM lowers each operation to whatever the processor has. Nothing here checks bounds.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

X86 = platform.machine().lower() in ("x86_64", "amd64")
_CHOSEN = vars(config)["CPU_FEATURES"]  # None, unless numba was told to compile for another processor
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8  # float32 numbers in a vector
WINDOW = 8  # float32 numbers that are read from any place: more would mostly span two cache lines
WORDS = 8  # 64-bit integers in a vector
_INT = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # whose annotations forget that callers pass no typing context


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or {types.float32: LANES, types.int64: WORDS}[dtype]
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    vectors = builder.bitcast(data, context.get_value_type(Vector(array.dtype)).as_pointer())
    return builder.gep(vectors, [context.cast(builder, arguments[1], index, types.intp)])


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if kind == vector:
        return value
    if isinstance(kind, Vector):
        return _shuffle(builder, value, [lane % kind.count for lane in range(vector.count)])
    number = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(context.get_constant_null(vector), number, _INT(0))
    return _shuffle(builder, first, [0] * vector.count)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `index`th vector of a contiguous array, whatever its shape."""
    return Vector(array.dtype)(array, index), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def window(_: Any, array: Any, at: Any) -> Any:
    """`WINDOW` numbers of a contiguous float32 array, from its `at`th."""
    vector = Vector(types.float32, WINDOW)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        first = builder.gep(data, arguments[1:])
        return builder.load(builder.bitcast(first, context.get_value_type(vector).as_pointer()), align=4)

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the `index`th vector of a contiguous array. A number, or half a vector, is repeated."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[2], signature.args[2], Vector(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.none(array, index, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an item of a one-dimensional array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, arguments[1:]), cgutils.voidptr_t)
        _call(
            builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1)
        )  # read, keep, data

    return types.none(array, types.intp), generate


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """A vector of zeros of the array's type."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def on_stack(_: Any, count: Any) -> Any:
    """An unset float32 array of a constant `count` of vectors, which lasts until the caller returns."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    array, size = types.Array(types.float32, 1, "C"), count.literal_value * LANES

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.FloatType(), size)
        room.align = 64
        made, (length, step) = context.make_array(array)(context, builder), map(cgutils.intp_t, (size, 4))
        context.populate_array(made, data=room, shape=[length], strides=[step], itemsize=step, meminfo=None)
        return made._getvalue()

    return array(count), generate


@intrinsic
def lane_below(_: Any, vector: Any) -> Any:
    """Each lane's lower neighbour. The first keeps its own value."""
    lanes = [0, *range(vector.count - 1)]
    return vector(vector), lambda _, builder, __, arguments: _shuffle(builder, arguments[0], lanes)


@intrinsic
def lower_half(_: Any, vector: Any) -> Any:
    """A vector of half as many lanes, on which some processors work twice as fast."""
    lanes = list(range(vector.count // 2))
    half = Vector(vector.dtype, len(lanes))
    return half(vector), lambda _, builder, __, arguments: _shuffle(builder, arguments[0], lanes)


@intrinsic
def bits_above(_: Any, left: Any, right: Any) -> Any:
    """An integer with a bit set for each lane in which `left` is above `right`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(left.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an int64 that has one."""
    return bits(bits), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def count_bits(_: Any, words: Any) -> Any:
    """The set bits of an int64, or of each lane of a vector of them."""
    name = f"llvm.ctpop.v{WORDS}i64" if isinstance(words, Vector) else "llvm.ctpop.i64"
    return words(words), lambda _, builder, __, arguments: _call(builder, name, arguments[0].type, *arguments)


@intrinsic
def sum_lanes(_: Any, words: Any) -> Any:
    name, result = f"llvm.vector.reduce.add.v{WORDS}i64", ir.IntType(64)
    return types.int64(words), lambda _, builder, __, arguments: _call(builder, name, result, *arguments)


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """An operation on two vectors, or on a vector and a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

        return vector(left, right), generate

    return operation


maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# `where_positive(test, value)` is `value` in the lanes where `test` is above zero, and zero in the others.
where_positive = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, a.type(None)), b, b.type(None))
)


def _define(symbol: Any, on_floats: str | None, on_words: str | None) -> None:
    def instruction(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, ir.IntType):
            return getattr(builder, str(on_words))(left, right)
        return getattr(builder, str(on_floats))(left, right, flags=["contract"])  # allows fused multiply-add

    operation = _lanewise(instruction)

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: operation(left, right)
        return None


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", None)
_define(operator.and_, None, "and_")
_define(operator.or_, None, "or_")
_define(operator.xor, None, "xor")
_define(operator.lshift, None, "shl")

FLUSH_DENORMALS = 0x9FC0  # x86's default MXCSR, plus flush-to-zero and denormals-are-zero


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set this thread's floating-point mode on x86, where denormals are slow, and return the old one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not X86:
            return arguments[0]
        old, new = cgutils.alloca_once(builder, _INT), cgutils.alloca_once_value(builder, arguments[0])
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(old, cgutils.voidptr_t))
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(new, cgutils.voidptr_t))
        return builder.load(old)

    return types.int32(types.int32), generate
