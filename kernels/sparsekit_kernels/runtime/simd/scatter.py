"""The steps of a counting sort, for one item or for a vector of them.

Where speculative store bypass is off, as on many cloud machines, a load waits for the address of
every earlier store. A loop that stores to an address which it has just loaded then runs one item at
a time. Taking `BATCH` items at once lets all their loads go first.
"""

from collections.abc import Sequence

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
from sparsekit_kernels.runtime.simd.intrinsics import emit_prefetch
from sparsekit_kernels.runtime.simd.vector import Vector

BATCH = 8


def _numbers(
    context: Context, builder: Builder, value: Value, given: Type, to: Type
) -> list[Value]:
    """Return the lanes of a vector, or a lone number, as a list of values of type ``to``."""
    if not isinstance(given, Vector):
        return [context.cast(builder, value, given, to)]
    lanes = (vectors.lane(builder, given.dtype, value, I64(lane)) for lane in range(given.lanes))
    return [context.cast(builder, lane, given.dtype, to) for lane in lanes]


@intrinsic
def claim(_: object, counters: Type, base: Type, picks: Type) -> Definition:
    """Add one to ``counters[base + pick]`` for each pick in turn; return what each one held."""
    claimed = types.UniTuple(types.intp, getattr(picks, "lanes", 1))

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
        held = []
        for pick in _numbers(context, builder, args[2], picks, types.intp):
            counter = pointer_to(context, builder, args[0], builder.add(args[1], pick), I64(1))
            count = builder.load(counter)
            builder.store(builder.add(count, count.type(1)), counter)
            held.append(context.cast(builder, count, counters.dtype, types.intp))
        return context.make_tuple(builder, claimed, held)

    return claimed(counters, types.intp, picks), generate


@intrinsic
def scatter(_: object, span: Type, slots: Type, items: Type) -> Definition:
    """Set ``span[slot] = item`` for each pair; the slots come from `claim`."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        for index, item in enumerate(_numbers(context, builder, args[2], items, span.dtype)):
            slot = pointer_to(
                context, builder, args[0], builder.extract_value(args[1], index), I64(1)
            )
            context.pack_value(builder, span.dtype, item, slot, align=1)

    return types.none(span, slots, items), generate


@intrinsic
def prefetch_after(_: object, span: Type, slots: Type, distance: Type) -> Definition:
    """Start loading what lies ``distance`` items after each slot, where the next ones go."""

    def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> None:
        for index in range(slots.count):
            emit_prefetch(
                builder, args[0], builder.add(builder.extract_value(args[1], index), args[2])
            )

    return types.none(span, slots, types.intp), generate
