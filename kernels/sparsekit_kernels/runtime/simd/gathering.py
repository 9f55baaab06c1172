"""Vector intrinsics that gather by index, convert as they load, and blend two vectors."""

import sys
from collections.abc import Sequence

from llvmlite import ir
from numba import types

from sparsekit_kernels.runtime.compile.ir import (
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    intrinsic,
)
from sparsekit_kernels.runtime.compile.span import pointer_to
from sparsekit_kernels.runtime.simd import vector as vectors
from sparsekit_kernels.runtime.simd.intrinsics import emit_load
from sparsekit_kernels.runtime.simd.vector import Vector, spread


def emit_items(
    context: Context, builder: Builder, vector: Vector, dtype: Type, span: Value, at: list[Value]
) -> Value:
    """Emit a gather: the vector of ``span[at[k]]``, cast from ``dtype``, in each lane ``k``."""
    pointers = (pointer_to(context, builder, span, one, I64(1)) for one in at)
    numbers = (context.unpack_value(builder, dtype, pointer, 1) for pointer in pointers)
    return vectors.of(
        builder, vector, [context.cast(builder, n, dtype, vector.dtype) for n in numbers]
    )


@intrinsic
def load_as(_: object, like: Type, span: Type, position: Type) -> Definition:
    """Load items from ``span[position]`` on, converted to the vector type of ``like``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        if span.dtype == like.dtype:
            return emit_load(context, builder, like, *args[1:])
        at = [builder.add(args[2], I64(lane)) for lane in range(like.lanes)]
        return emit_items(context, builder, like, span.dtype, args[1], at)

    return like(like, span, types.intp), generate


@intrinsic
def repeated(_: object, like: Type, number: Type) -> Definition:
    """Return a vector of the type of ``like`` with ``number`` in every lane."""
    return like(like, number), lambda context, builder, _, args: spread(
        context, builder, args[1], number, like
    )


@intrinsic
def gathered(_: object, like: Type, x: Type, indices: Type, position: Type) -> Definition:
    """Return a vector of the type of ``like`` with ``x[indices[position + k]]`` in lane ``k``.

    The lanes are loaded one by one, since the gather instructions of most CPUs are slower. Loads
    are then the bottleneck, so the indices come a whole word at a time.
    """
    bits = indices.dtype.bitwidth
    shifts = range(0, 64, bits)[:: 1 if sys.byteorder == "little" else -1]
    if like.lanes % len(shifts):
        return None

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        first = pointer_to(context, builder, args[2], args[3], I64(like.lanes))
        first = builder.bitcast(first, I64.as_pointer())
        count = like.lanes // len(shifts)
        words = [builder.load(builder.gep(first, [I64(at)]), align=1) for at in range(count)]
        shifted = (builder.lshr(word, I64(shift)) for word in words for shift in shifts)
        widen = builder.sext if indices.dtype.signed else builder.zext
        at = [widen(builder.trunc(one, ir.IntType(bits)), I64) for one in shifted]
        return emit_items(context, builder, like, x.dtype, args[1], at)

    return like(like, x, indices, types.intp), generate


@intrinsic
def replace_first(_: object, count: Type, new: Type, old: Type) -> Definition:
    """Return ``old`` with its first ``count`` lanes, at most all, taken from ``new``."""
    parts = old.llvm_type.count // old.lanes
    bits = getattr(old.dtype, "bitwidth", 8) // parts  # a mask as wide as the lanes needs no change
    integers = Vector(types.Integer.from_bitwidth(bits), old.llvm_type.count)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        lanes = integers.llvm_type([at // parts for at in range(integers.lanes)])
        limit = spread(context, builder, args[0], count, integers)
        return builder.select(builder.icmp_signed("<", lanes, limit), *args[1:])

    return old(count, old, old), generate
