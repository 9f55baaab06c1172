"""Vector intrinsics for element-wise maths: float bits, rounding, and partial loads and stores."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from sparsekit_kernels.runtime.compile.ir import (
    I1,
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    call,
    intrinsic,
)
from sparsekit_kernels.runtime.compile.span import Span, pointer_to
from sparsekit_kernels.runtime.simd.intrinsics import lanewise
from sparsekit_kernels.runtime.simd.vector import Vector, multiply_add, read, spread, suffix, write


def _lanewise_intrinsic(name: str, arity: int = 1) -> Callable[..., Any]:
    """Wrap ``llvm.<name>``, a function of one or two floats, for vectors and numbers."""

    def emit(builder: Builder, _: Type, x: Value, *others: Value) -> Value:
        return call(builder, f"llvm.{name}.{suffix(x.type)}", x.type, x, *others)

    def unary(_: object, x: Type) -> Definition:
        return lanewise(emit, x)

    def binary(_: object, a: Type, b: Type) -> Definition:
        return lanewise(emit, a, b)

    define: Callable[..., Definition] = unary if arity == 1 else binary
    define.__name__ = define.__qualname__ = name  # a kernel that closes over it is cached by name
    return intrinsic(define)


fabs = _lanewise_intrinsic("fabs")
sqrt = _lanewise_intrinsic("sqrt")
floor = _lanewise_intrinsic("floor")
ceil = _lanewise_intrinsic("ceil")
rint = _lanewise_intrinsic("rint")
trunc = _lanewise_intrinsic("trunc")
copysign = _lanewise_intrinsic("copysign", 2)
# IEEE 754's: NaN propagates, and -0.0 is less than 0.0.
maximum = _lanewise_intrinsic("maximum", 2)
minimum = _lanewise_intrinsic("minimum", 2)


def _reinterpret(vector: Vector, dtype: Type) -> Definition:
    """Define an intrinsic that views a vector's bits as another dtype of the same width."""
    result = Vector(dtype, vector.lanes)
    return result(vector), lambda _, builder, __, args: builder.bitcast(args[0], result.llvm_type)


@intrinsic
def to_bits(_: object, x: Type) -> Definition:
    """Return the bits of each float as an unsigned integer."""
    return _reinterpret(x, types.uint32 if x.dtype == types.float32 else types.uint64)


@intrinsic
def from_bits(_: object, bits: Type) -> Definition:
    """Return the floats whose bits are these unsigned integers."""
    return _reinterpret(bits, types.float32 if bits.dtype == types.uint32 else types.float64)


@intrinsic
def polynomial(_: object, x: Type, coefficients: Type) -> Definition:
    """Evaluate ``sum(coefficients[n] * x**n)`` by Horner's rule."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        numbers = cgutils.unpack_tuple(builder, args[1])
        *lower, total = (spread(context, builder, one, coefficients.dtype, x) for one in numbers)
        for coefficient in reversed(lower):
            total = multiply_add(builder, x.dtype, total, args[0], coefficient)
        return total

    return x(x, coefficients), generate


def _any_lane(builder: Builder, condition: Value) -> Value:
    return call(builder, f"llvm.vector.reduce.or.{suffix(condition.type)}", I1, condition)


@intrinsic
def any_lane(_: object, condition: Type) -> Definition:
    """Return whether any lane of a bool vector is true."""
    return types.boolean(condition), lambda _, builder, __, args: _any_lane(builder, args[0])


@intrinsic
def libm_where(_: object, condition: Type, name: Type, x: Type, otherwise: Type) -> Definition:
    """Return the C library's ``name(x)`` where a rare condition holds, else ``otherwise``."""
    if not isinstance(name, types.StringLiteral):
        return None

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        def on_stack(vector: Value) -> Value:
            slot = cgutils.alloca_once_value(builder, vector)
            return builder.bitcast(slot, vector.type.element.as_pointer())

        result = cgutils.alloca_once_value(builder, args[3])
        with builder.if_then(_any_lane(builder, args[0]), likely=False):
            flags = builder.zext(args[0], condition.stored_type)
            arrays = [on_stack(vector) for vector in (flags, args[2], args[3])]
            with cgutils.for_range(builder, I64(x.lanes)) as loop:
                flag, source, target = (builder.gep(array, [loop.index]) for array in arrays)
                with builder.if_then(cgutils.is_not_null(builder, builder.load(flag))):
                    wide = context.cast(builder, builder.load(source), x.dtype, types.float64)
                    wide = call(builder, name.literal_value, wide.type, wide)
                    builder.store(context.cast(builder, wide, types.float64, x.dtype), target)
            builder.store(builder.load(builder.bitcast(arrays[2], result.type)), result)
        return builder.load(result)

    return x(condition, name, x, x), generate


def _itemsize(context: Context, vector: Vector) -> Value:
    return context.get_abi_sizeof(context.get_data_type(vector.dtype))


@intrinsic
def load_before(_: object, source: Type, position: Type, stop: Type, lanes: Type) -> Definition:
    """Load a vector, with zeros for positions from ``stop`` on. A number fills every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(getattr(source, "dtype", source), lanes.literal_value)

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        if not isinstance(source, Span):
            return spread(context, builder, args[0], source, vector)
        stored = vector.stored_type
        count = builder.sub(args[2], args[1])
        first = pointer_to(context, builder, args[0], args[1], count)
        entry, padded = builder.block, cgutils.alloca_once(builder, stored)
        with builder.if_then(builder.icmp_signed("<", count, I64(vector.lanes)), likely=False):
            builder.store(stored(None), padded)
            cgutils.raw_memcpy(builder, padded, first, count, _itemsize(context, vector))
            ragged, copy = builder.block, builder.bitcast(padded, first.type)
        address = builder.phi(first.type)
        address.add_incoming(first, entry)
        address.add_incoming(copy, ragged)
        return read(builder, vector, address)

    return vector(source, types.intp, types.intp, lanes), generate


@intrinsic
def store_before(_: object, span: Type, position: Type, stop: Type, vector: Type) -> Definition:
    """Store a vector, except the lanes whose positions are ``stop`` or later."""
    if vector.dtype != span.dtype:
        return None

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        stored = vector.stored_type
        value, count = builder.zext(args[3], stored), builder.sub(args[2], args[1])
        first = pointer_to(context, builder, args[0], args[1], count)
        is_ragged = builder.icmp_signed("<", count, I64(vector.lanes))
        with builder.if_else(is_ragged, likely=False) as (ragged, whole):
            with ragged:
                padded = cgutils.alloca_once_value(builder, value)
                cgutils.raw_memcpy(builder, first, padded, count, _itemsize(context, vector))
            with whole:
                write(builder, vector, first, value)

    return types.none(span, types.intp, types.intp, vector), generate
