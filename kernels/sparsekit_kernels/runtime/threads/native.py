"""The scheduler's intrinsics: atomics, spin hints, a clock, locks, and calls by address."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from sparsekit_kernels.runtime.compile.ir import (
    ADDRESS,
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
from sparsekit_kernels.runtime.compile.launcher import TASK, call_address, raise_task_error
from sparsekit_kernels.runtime.compile.span import pointer_to

_WORD = types.int64


def _operation(returns: Type, *parameters: Type | None) -> Callable[..., Callable[..., Any]]:
    """Make an intrinsic of ``emit(context, builder, *values)``; None stands for any type."""

    def decorate(emit: Callable[..., Value]) -> Callable[..., Any]:
        def define(_: object, *given: Type) -> Definition:
            wanted = types.Tuple([want or got for want, got in zip(parameters, given, strict=True)])

            def generate(
                context: Context, builder: Builder, _: object, args: Sequence[Value]
            ) -> Value:
                return emit(context, builder, *cgutils.unpack_tuple(builder, args[0], len(given)))

            return returns(types.StarArgTuple.from_types(wanted.types)), generate

        define.__name__ = emit.__name__
        return intrinsic(define)

    return decorate


@_operation(_WORD, None, _WORD)
def atomic_load(context: Context, builder: Builder, words: Value, index: Value) -> Value:
    return builder.load_atomic(pointer_to(context, builder, words, index, I64(1)), "seq_cst", 8)


@_operation(types.none, None, _WORD, _WORD)
def atomic_store(
    context: Context, builder: Builder, words: Value, index: Value, new: Value
) -> None:
    builder.atomic_rmw("xchg", pointer_to(context, builder, words, index, I64(1)), new, "seq_cst")


@_operation(_WORD, None, _WORD, _WORD)
def atomic_add(
    context: Context, builder: Builder, words: Value, index: Value, step: Value
) -> Value:
    """Add to a word atomically, and return its former value."""
    word = pointer_to(context, builder, words, index, I64(1))
    return builder.atomic_rmw("add", word, step, "seq_cst")


@_operation(types.boolean, None, _WORD, _WORD, _WORD)
def swap_if(
    context: Context, builder: Builder, words: Value, index: Value, old: Value, new: Value
) -> Value:
    """Compare and swap: replace a word if it holds ``old``, and return whether it did."""
    word = pointer_to(context, builder, words, index, I64(1))
    return builder.extract_value(builder.cmpxchg(word, old, new, "seq_cst"), 1)


@_operation(types.none)
def pause(context: Context, builder: Builder) -> None:
    """Tell the core that this is a spin loop."""
    target = builder.module.triple  # under emulation, `platform.machine()` names another CPU
    if target.startswith("x86_64"):
        call(builder, "llvm.x86.sse2.pause", VOID)
    elif target.startswith(("aarch64", "arm64")):
        call(builder, "llvm.aarch64.isb", VOID, I32(15))


@_operation(types.none)
def yield_core(context: Context, builder: Builder) -> None:
    """Offer this core to any other thread that is ready to run."""
    call(builder, "SwitchToThread" if "windows" in builder.module.triple else "sched_yield", I32)


@_operation(_WORD)
def nanoseconds(context: Context, builder: Builder) -> Value:
    """Read CPython's monotonic clock, which is portable and needs no GIL."""
    if sys.version_info < (3, 13):
        return call(builder, "_PyTime_GetMonotonicClock", I64)
    now = cgutils.alloca_once(builder, I64)
    call(builder, "PyTime_MonotonicRaw", I32, now)
    return builder.load(now)


# A worker sleeps by acquiring a lock that is held already, until another thread releases it.
# CPython's plain locks allow that, are portable and need no GIL.
@_operation(_WORD)
def new_held_lock(context: Context, builder: Builder) -> Value:
    """Allocate a lock, acquire it, and return its address."""
    lock = call(builder, "PyThread_allocate_lock", ADDRESS)
    call(builder, "PyThread_acquire_lock", I32, lock, I32(1))
    return builder.ptrtoint(lock, I64)


@_operation(types.none, _WORD)
def acquire_lock(context: Context, builder: Builder, lock: Value) -> None:
    call(builder, "PyThread_acquire_lock", I32, builder.inttoptr(lock, ADDRESS), I32(1))


@_operation(types.none, _WORD)
def release_lock(context: Context, builder: Builder, lock: Value) -> None:
    call(builder, "PyThread_release_lock", VOID, builder.inttoptr(lock, ADDRESS))


@_operation(_WORD, *[_WORD] * 5)
def run_task(context: Context, builder: Builder, task: Value, *args: Value) -> Value:
    """Call a launcher's task: ``run_task(task, packed, start, stop, thread)``."""
    return builder.call(builder.inttoptr(task, TASK.as_pointer()), args)


@_operation(types.none, _WORD)
def raise_if_set(context: Context, builder: Builder, error: Value) -> None:
    """Raise the exception that a task returned."""
    raise_task_error(context, builder, error)


@intrinsic
def call_kernel(_: object, address: Type, args: Type) -> Definition:
    """Call the kernel at an address, which was compiled for these arguments and returns nothing."""

    def generate(context: Context, builder: Builder, _: object, values: Sequence[Value]) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1], len(args))
        call_address(context, builder, values[0], args.types, unpacked)

    return types.none(_WORD, args), generate
