"""A tile: a run of items that stays in vector registers, as a tuple of vectors.

A tile's ``length`` need not be a whole number of registers. The last register then ends at the last
item and overlaps the one before it, so no access needs a mask.
"""

from collections.abc import Sequence

from numba import types
from numba.core import cgutils

from sparsekit_kernels.runtime.compile.ir import (
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    intrinsic,
)
from sparsekit_kernels.runtime.simd import vector as vectors
from sparsekit_kernels.runtime.simd.intrinsics import emit_load, emit_store
from sparsekit_kernels.runtime.simd.vector import Vector, spread


def _positions(builder: Builder, tile: Type, at: Value, length: Value) -> list[Value]:
    """Return the position of each register of a tile that covers ``at : at + length``."""
    lanes = tile.dtype.lanes
    whole = [builder.add(at, I64(register * lanes)) for register in range(tile.count - 1)]
    return [*whole, builder.add(at, builder.sub(length, I64(lanes)))]


@intrinsic
def zero_tile(_: object, span: Type, lanes: Type, registers: Type) -> Definition:
    """Return a tile of zeros in a span's dtype."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    tile = types.UniTuple(Vector(span.dtype, lanes.literal_value), registers.literal_value)
    return tile(span, lanes, registers), lambda context, *_: context.get_constant_null(tile)


@intrinsic
def load_tile(_: object, tile: Type, span: Type, at: Type, length: Type) -> Definition:
    """Load ``span[at : at + length]`` as a tile of the same type as ``tile``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        positions = _positions(builder, tile, *args[2:])
        loaded = [emit_load(context, builder, tile.dtype, args[1], one) for one in positions]
        return context.make_tuple(builder, tile, loaded)

    return tile(tile, span, types.intp, types.intp), generate


@intrinsic
def store_tile(_: object, span: Type, at: Type, length: Type, tile: Type) -> Definition:
    """Store a tile in ``span[at : at + length]``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        registers = cgutils.unpack_tuple(builder, args[3])
        for position, value in zip(_positions(builder, tile, *args[1:3]), registers, strict=True):
            emit_store(context, builder, tile.dtype, args[0], position, value)

    return types.none(span, types.intp, types.intp, tile), generate


@intrinsic
def add_tiles(_: object, a: Type, b: Type) -> Definition:
    """Return the tile ``a + b``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        pairs = zip(*(cgutils.unpack_tuple(builder, one) for one in args), strict=True)
        return context.make_tuple(
            builder, a, [vectors.add(builder, a.dtype.dtype, *p) for p in pairs]
        )

    return a(a, a), generate


@intrinsic
def add_scaled(_: object, factor: Type, tile: Type, sums: Type) -> Definition:
    """Return the tile ``factor * tile + sums``."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        scale = spread(context, builder, args[0], factor, tile.dtype)
        pairs = zip(*(cgutils.unpack_tuple(builder, one) for one in args[1:]), strict=True)
        results = [vectors.multiply_add(builder, tile.dtype.dtype, scale, *pair) for pair in pairs]
        return context.make_tuple(builder, tile, results)

    return tile(factor, tile, tile), generate


@intrinsic
def lane_dots(_: object, a: Type, b: Type) -> Definition:
    """Return the vector ``sum(a[r] * b[r])`` over registers ``r``, which must not overlap."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        dtype, chains = a.dtype.dtype, [a.dtype.llvm_type(None)] * 2  # two halve the latency
        pairs = zip(*(cgutils.unpack_tuple(builder, one) for one in args), strict=True)
        for register, (x, y) in enumerate(pairs):
            chains[register & 1] = vectors.multiply_add(builder, dtype, x, y, chains[register & 1])
        return vectors.add(builder, dtype, *chains)

    return a.dtype(a, a), generate
