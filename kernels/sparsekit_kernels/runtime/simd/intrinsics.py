"""The basic vector intrinsics: loads, stores, arithmetic, selection and compiler hints.

Lane counts are compile-time constants. `plus`, `times` and `multiply_add` also take plain numbers,
and keep their dtype where Numba's operators would widen it.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types

from sparsekit_kernels.runtime.compile.ir import (
    ADDRESS,
    I1,
    I32,
    I64,
    VOID,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    call,
    intrinsic,
)
from sparsekit_kernels.runtime.compile.span import pointer_to
from sparsekit_kernels.runtime.simd import vector as vectors
from sparsekit_kernels.runtime.simd.vector import Vector, shuffle, spread

CACHE_LINE = 64
REGISTER_BYTES = 32  # fixed, so that a sum has one order on every machine


def emit_load(context: Context, builder: Builder, vector: Vector, span: Value, at: Value) -> Value:
    """Emit a load of a vector from ``span[at]`` on."""
    return vectors.read(builder, vector, pointer_to(context, builder, span, at, I64(vector.lanes)))


def emit_store(
    context: Context, builder: Builder, vector: Vector, span: Value, at: Value, value: Value
) -> None:
    """Emit a store of a vector from ``span[at]`` on."""
    vectors.write(builder, vector, pointer_to(context, builder, span, at, I64(vector.lanes)), value)


@intrinsic
def load(_: object, span: Type, position: Type, lanes: Type) -> Definition:
    """Load ``span[position : position + lanes]`` as a vector."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(span.dtype, lanes.literal_value)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        return emit_load(context, builder, vector, *args[:2])

    return vector(span, types.intp, lanes), generate


@intrinsic
def store(_: object, span: Type, position: Type, vector: Type) -> Definition:
    """Write a vector's lanes from ``span[position]`` on."""
    if vector.dtype != span.dtype:
        return None

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        emit_store(context, builder, vector, *args)

    return types.none(span, types.intp, vector), generate


@intrinsic
def counting(_: object, like: Type, first: Type) -> Definition:
    """Return ``first, first + 1, ...`` as a vector of the type of ``like``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        steps = like.llvm_type(list(range(like.lanes)))
        return builder.add(spread(context, builder, args[1], first, like), steps)

    return like(like, first), generate


@intrinsic
def lane(_: object, vector: Type, index: Type) -> Definition:
    """Return one lane as a number. With a constant index it costs nothing."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        return vectors.lane(builder, vector.dtype, *args)

    return vector.dtype(vector, types.intp), generate


def emit_prefetch(builder: Builder, span: Value, at: Value) -> None:
    """Emit a prefetch of ``span[at]``, without a bounds check."""
    address = builder.bitcast(builder.gep(builder.extract_value(span, 0), [at]), ADDRESS)
    call(builder, "llvm.prefetch.p0", VOID, address, I32(0), I32(3), I32(1))


@intrinsic
def prefetch(_: object, span: Type, position: Type) -> Definition:
    """Start loading the cache line of ``span[position]``, which need not exist."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        emit_prefetch(builder, *args)

    return types.none(span, types.intp), generate


@intrinsic
def zero(_: object, span: Type) -> Definition:
    """Return the number zero in a span's dtype."""
    return span.dtype(span), lambda context, *_: context.get_constant_null(span.dtype)


@intrinsic
def as_item(_: object, span: Type, number: Type) -> Definition:
    """Convert a number to a span's dtype."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        return context.cast(builder, args[1], number, span.dtype)

    return span.dtype(span, number), generate


@intrinsic
def zeros(_: object, span: Type, lanes: Type) -> Definition:
    """Return a vector of zeros in a span's dtype."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(span.dtype, lanes.literal_value)
    return vector(span, lanes), lambda *_: vector.llvm_type(None)


def lanewise(operation: vectors.Operation, *operands: Type) -> Definition:
    """Define an intrinsic on vectors, or on numbers in the dtype of the last one."""
    given = vectors.vector_among(operands)
    if given is None and any(isinstance(operand, Vector) for operand in operands):
        return None
    vector = given or Vector(types.unliteral(operands[-1]), 1)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        pairs = zip(args, operands, strict=True)
        spread_out = [spread(context, builder, value, type_, vector) for value, type_ in pairs]
        result = operation(builder, vector.dtype, *spread_out)
        return result if given else vectors.lane(builder, vector.dtype, result, I64(0))

    return (given or vector.dtype)(*operands), generate


@intrinsic
def plus(_: object, a: Type, b: Type) -> Definition:
    """Return ``a + b`` without widening the dtype."""
    return lanewise(vectors.add, a, b)


@intrinsic
def times(_: object, a: Type, b: Type) -> Definition:
    """Return ``a * b`` without widening the dtype."""
    return lanewise(vectors.multiply, a, b)


@intrinsic
def multiply_add(_: object, a: Type, b: Type, c: Type) -> Definition:
    """Return ``a * b + c``, rounded once on machines that have a fused multiply-add."""
    return lanewise(vectors.multiply_add, a, b, c)


@intrinsic
def select(_: object, condition: Type, a: Type, b: Type) -> Definition:
    """Return ``a if condition else b`` without a branch, for real vectors, numbers or spans."""
    vector = vectors.vector_among([a, b])
    result = vector or types.unliteral(a)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        convert: Callable[..., Value] = spread if vector else lambda _, *rest: context.cast(*rest)
        first = convert(context, builder, args[1], a, result)
        chosen = builder.select(args[0], first, convert(context, builder, args[2], b, result))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(condition, a, b), generate


@intrinsic
def item_or(_: object, condition: Type, span: Type, position: Type, default: Type) -> Definition:
    """Return ``span[position] if condition else default[0]``, without a branch.

    It selects the address and not the value, since x86 would branch to choose between floats.
    """

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        # A position that is not read may lie anywhere, so the bounds check must not see it.
        at = builder.select(args[0], args[2], I64(0)) if context.enable_boundscheck else args[2]
        item = pointer_to(context, builder, args[1], at, builder.zext(args[0], I64))
        default = pointer_to(context, builder, args[3], I64(0), I64(1))
        chosen = builder.select(args[0], item, default)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return context.unpack_value(builder, span.dtype, chosen, align=1)

    return span.dtype(types.boolean, span, types.intp, span), generate


@intrinsic
def lowest_bit(_: object, word: Type) -> Definition:
    """Return the position of the lowest set bit of a nonzero word."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        return builder.cttz(args[0], I1(1))

    return types.int64(types.int64), generate


@intrinsic
def total(_: object, vector: Type) -> Definition:
    """Sum the lanes of a vector pairwise. Their number must be a power of two."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        value = args[0]
        for _ in range(vector.lanes.bit_length() - 1):
            half = value.type.count // 2
            low, high = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
            value = vectors.add(builder, vector.dtype, low, high)
        return vectors.lane(builder, vector.dtype, value, I64(0))

    return vector.dtype(vector), generate


@intrinsic
def keep_rolled(_: object) -> Definition:
    """Stop LLVM from unrolling the loop around this call: on short rows that only adds branches."""

    def generate(context: Context, builder: Builder, *_: object) -> None:
        marker = ir.InlineAsm(ir.FunctionType(VOID, []), "", "", side_effect=True)
        builder.call(marker, [], attrs=["convergent"])

    return types.none(), generate


@intrinsic
def usually(_: object, condition: Type) -> Definition:
    """Return ``condition``, with a hint to the compiler that it is likely to be true."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        return call(builder, "llvm.expect.i1", I1, args[0], I1(1))

    return types.boolean(types.boolean), generate
