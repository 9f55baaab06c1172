"""Low-level operations for kernels, each with a version for a device and for the simulator.

``read(operand, offset)``
    Return ``operand[offset]``, or `operand` itself if it is a number.
``read_once(pointer, offset)``
    Return ``pointer[offset]``, of 32 or 64 bits, and let the caches drop it first.
``load_vector(pointer, offset, vector)`` and ``store_vector(pointer, offset, vector)``
    Move the local array `vector` from or to ``pointer[offset:]``. They come from `vector_moves`,
    and take one instruction on aligned arrays. `offset` must be a multiple of the vector's size.
``sum_lanes(value, lanes, spacing)``
    Return the sum of `value` over the `lanes` threads, `spacing` apart, that include this one.
    Both are powers of two whose product is at most `WARP`. The whole block must call it.

This is the only file that reaches into Numba's code generation.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, types

from sparsekit_kernels.runtime.compile.ir import Builder, Context, Definition, Type, Value

from .launch import Number, Pointer, device_function
from .strided import Strided
from .target import BLOCK, SIMULATED

VectorMove = Callable[[Pointer, int, Any], None]

_WIDEST_MOVE_BYTES = 16
_WHOLE_WARP = 0xFFFFFFFF

_shared_memory_lock = threading.Lock()


def vector_size(width: int, dtype: np.dtype[Any]) -> int:
    """Return how many elements one vector load can take from rows of `width` elements.

    It ignores alignment, so that the order of a sum does not depend on where the rows lie.
    """
    return math.gcd(width, _WIDEST_MOVE_BYTES // dtype.itemsize)


def are_aligned(*arrays: Strided | None) -> bool:
    """Return whether every array starts at an address that the widest vector load accepts."""
    return all(array is None or array.address % _WIDEST_MOVE_BYTES == 0 for array in arrays)


def _read(typing_context: Context, operand: Type, offset: Type) -> Definition:
    is_pointer = isinstance(operand, types.CPointer)

    def generate(
        context: Context, builder: Builder, signature: object, values: Sequence[Value]
    ) -> Value:
        return builder.load(builder.gep(values[0], [values[1]])) if is_pointer else values[0]

    return (operand.dtype if is_pointer else operand)(operand, types.int64), generate


def _read_once(typing_context: Context, pointer: Type, offset: Type) -> Definition:
    bits = pointer.dtype.bitwidth

    def generate(
        context: Context, builder: Builder, signature: object, values: Sequence[Value]
    ) -> Value:
        address = builder.gep(values[0], [values[1]])
        prototype = ir.FunctionType(ir.IntType(bits), [address.type])
        code, registers = f"ld.global.cs.b{bits} $0, [$1];", "=r,l" if bits == 32 else "=l,l"
        word = builder.asm(prototype, code, registers, [address], side_effect=False)
        return builder.bitcast(word, context.get_value_type(pointer.dtype))

    return pointer.dtype(pointer, types.int64), generate


def _vector_move(size: int, aligned: bool, *, store: bool) -> Any:
    """Return the intrinsic that loads or stores `size` elements in one instruction."""

    def move(typing_context: Context, pointer: Type, offset: Type, vector: Type) -> Definition:
        alignment = (size if aligned else 1) * pointer.dtype.bitwidth // 8

        def generate(
            context: Context, builder: Builder, signature: object, values: Sequence[Value]
        ) -> None:
            vector_type = ir.VectorType(context.get_data_type(pointer.dtype), size)
            address = builder.bitcast(builder.gep(values[0], [values[1]]), vector_type.as_pointer())
            registers = context.make_array(vector)(context, builder, values[2]).data
            indices = [ir.IntType(32)(index) for index in range(size)]
            if store:
                packed = vector_type(ir.Undefined)
                for index in indices:
                    item = builder.load(builder.gep(registers, [index]))
                    packed = builder.insert_element(packed, item, index)
                builder.store(packed, address, align=alignment)
            else:
                packed = builder.load(address, align=alignment)
                for index in indices:
                    item = builder.extract_element(packed, index)
                    builder.store(item, builder.gep(registers, [index]))

        return types.none(pointer, types.int64, vector), generate

    return intrinsic(move)


def _sum_by_shuffles(value: Number, lanes: int, spacing: int) -> Number:
    """Sum over lanes by a butterfly of warp shuffles."""
    distance = lanes // 2
    while distance:
        value += cuda.shfl_xor_sync(_WHOLE_WARP, value, distance * spacing)
        distance //= 2
    return value


def _simulated_read(operand: Pointer | Number, offset: int) -> Number:
    return operand if isinstance(operand, np.generic) else operand[offset]


def _simulated_load(pointer: Pointer, offset: int, vector: Any) -> None:
    vector[:] = [pointer[offset + index] for index in range(len(vector))]


def _simulated_store(pointer: Pointer, offset: int, vector: Any) -> None:
    for index, item in enumerate(vector):
        pointer[offset + index] = item


def _sum_in_shared_memory(value: Number, lanes: int, spacing: int) -> Number:
    """Sum over lanes through shared memory, since the simulator has no shuffles."""
    if lanes == 1:
        return value
    # The simulator makes the array for whichever threads ask first, so two could each get one.
    with _shared_memory_lock:
        values = cuda.shared.array(BLOCK, value.dtype)
    thread = cuda.threadIdx.x
    values[thread] = value
    cuda.syncthreads()
    total = values[[thread ^ (lane * spacing) for lane in range(lanes)]].sum()
    cuda.syncthreads()
    return total


def vector_moves(size: int, aligned: bool) -> tuple[VectorMove, VectorMove]:
    """Return ``load_vector`` and ``store_vector`` for vectors of `size` elements."""
    if SIMULATED:
        return _simulated_load, _simulated_store
    return _vector_move(size, aligned, store=False), _vector_move(size, aligned, store=True)


if SIMULATED:
    read = read_once = _simulated_read
    sum_lanes = device_function(_sum_in_shared_memory)
else:
    from numba.cuda.extending import intrinsic

    read, read_once = intrinsic(_read), intrinsic(_read_once)
    sum_lanes = device_function(_sum_by_shuffles)
