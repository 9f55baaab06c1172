"""The vector intrinsics of fused expressions: reading by position, converting, and powers."""

from collections.abc import Sequence

from numba import types

from sparsekit_kernels.runtime.compile.ir import (
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    call,
    intrinsic,
)
from sparsekit_kernels.runtime.simd import vector as vectors
from sparsekit_kernels.runtime.simd.gathering import emit_items
from sparsekit_kernels.runtime.simd.intrinsics import emit_load, lanewise
from sparsekit_kernels.runtime.simd.vector import Vector


@intrinsic
def load_column(
    _: object, table: Type, row: Type, column: Type, width: Type, lanes: Type
) -> Definition:
    """Load ``table.reshape(-1, width)[row : row + lanes, column]``.

    ``column``, ``width`` and ``lanes`` must be constants.
    """
    if not all(isinstance(one, types.IntegerLiteral) for one in (column, width, lanes)):
        return None
    first, step, count = column.literal_value, width.literal_value, lanes.literal_value

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        at = builder.mul(args[1], I64(step))
        rows = emit_load(context, builder, Vector(table.dtype, step * count), args[0], at)
        return vectors.shuffle(builder, rows, rows, range(first, step * count, step))

    return Vector(table.dtype, count)(table, types.intp, column, width, lanes), generate


@intrinsic
def take(_: object, span: Type, positions: Type) -> Definition:
    """Gather ``span[positions]`` lane by lane, which beats most CPUs' gather instructions."""
    result = Vector(span.dtype, positions.lanes)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        lanes = (builder.extract_element(args[1], I64(lane)) for lane in range(positions.lanes))
        at = [builder.zext(one, I64) for one in lanes]
        return emit_items(context, builder, result, span.dtype, args[0], at)

    return result(span, positions), generate


@intrinsic
def convert(_: object, x: Type, dtype: Type) -> Definition:
    """Return ``x.astype(dtype)`` for real dtypes, but not from a float to an integer."""
    source, target = x.dtype, dtype.instance_type
    result = Vector(target, x.lanes)
    is_signed = source in types.signed_domain

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        value = args[0]
        if source == target:
            return value
        if target == types.boolean:
            compare = builder.fcmp_unordered if vectors.is_inexact(source) else builder.icmp_signed
            return compare("!=", value, value.type(None))
        if vectors.is_inexact(source):
            instruction = builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc
        elif vectors.is_inexact(target):
            instruction = builder.sitofp if is_signed else builder.uitofp
        elif value.type.element.width > target.bitwidth:
            instruction = builder.trunc
        else:
            instruction = builder.sext if is_signed else builder.zext
        return instruction(value, result.llvm_type)

    return result(x, dtype), generate


@intrinsic
def power(_: object, base: Type, exponent: Type) -> Definition:
    """Return ``base ** exponent`` for floats, by the C library's ``pow``."""

    def emit(builder: Builder, _: Type, a: Value, b: Value) -> Value:
        return call(builder, f"llvm.pow.{vectors.suffix(a.type)}", a.type, a, b)

    return lanewise(emit, base, exponent)
