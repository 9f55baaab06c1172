"""The further vector intrinsics of element-wise maths: bits, rounding, and ragged ends."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsekit_kernels.runtime.ir import (
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    call,
    intrinsic,
)
from sparsekit_kernels.runtime.simd import lanewise
from sparsekit_kernels.runtime.span import Span, pointer_to
from sparsekit_kernels.runtime.vector import Vector, spread, suffix


def _llvm(name: str) -> Callable[..., Value]:
    def emit(builder: Builder, _: Type, *vectors: Value) -> Value:
        return call(builder, f"llvm.{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)

    return emit


def _unary(name: str) -> Callable[..., Any]:
    def define(_: Any, x: Type) -> Definition:
        return lanewise(_llvm(name), x)

    define.__name__ = define.__qualname__ = name  # a kernel that closes over it is cached by name
    return intrinsic(define)


fabs, sqrt, floor, ceil, rint, trunc = map(_unary, "fabs sqrt floor ceil rint trunc".split())


def _stored_type(context: Context, vector: Vector) -> Any:
    return ir.VectorType(context.get_data_type(vector.dtype), vector.lanes)


@intrinsic
def load_before(_: Any, source: Type, position: Type, stop: Type, lanes: Type) -> Definition:
    """`simd.load`, with zeros for the lanes from ``stop`` on. A number fills every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(getattr(source, "dtype", source), lanes.literal_value)

    def generate(context: Context, builder: Builder, _: Any, args: Sequence[Value]) -> Value:
        if not isinstance(source, Span):
            return spread(context, builder, args[0], source, vector)
        stored = _stored_type(context, vector)
        count = builder.sub(args[2], args[1])
        first = pointer_to(context, builder, args[0], args[1], count)
        entry, padded = builder.block, cgutils.alloca_once(builder, stored)
        with builder.if_then(builder.icmp_signed("<", count, I64(vector.lanes)), likely=False):
            builder.store(stored(None), padded)
            cgutils.raw_memcpy(
                builder, padded, first, count, context.get_abi_sizeof(stored.element)
            )
            ragged, copy = builder.block, builder.bitcast(padded, first.type)
        address = builder.phi(first.type)
        address.add_incoming(first, entry)
        address.add_incoming(copy, ragged)
        value = builder.load(builder.bitcast(address, padded.type), align=1)
        is_bool = isinstance(vector.dtype, types.Boolean)
        return builder.icmp_unsigned("!=", value, stored(None)) if is_bool else value

    return vector(source, types.intp, types.intp, lanes), generate


@intrinsic
def store_before(_: Any, span: Type, position: Type, stop: Type, vector: Type) -> Definition:
    """`simd.store`, without the lanes from ``stop`` on."""
    if vector.dtype != span.dtype:
        return None

    def generate(context: Context, builder: Builder, _: Any, args: Sequence[Value]) -> None:
        stored = _stored_type(context, vector)
        value, count = builder.zext(args[3], stored), builder.sub(args[2], args[1])
        first = pointer_to(context, builder, args[0], args[1], count)
        is_ragged = builder.icmp_signed("<", count, I64(vector.lanes))
        with builder.if_else(is_ragged, likely=False) as (ragged, whole):
            with ragged:
                padded = cgutils.alloca_once_value(builder, value)
                size = context.get_abi_sizeof(stored.element)
                cgutils.raw_memcpy(builder, first, padded, count, size)
            with whole:
                builder.store(value, builder.bitcast(first, stored.as_pointer()), align=1)

    return types.none(span, types.intp, types.intp, vector), generate
