"""Indexed reads, ``out[i] = values[order[i]]``, and their sums over groups."""

from typing import Any

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, by_type, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, plus, prefetch, zero

MIN_KERNEL_ITEMS = 1024  # NumPy gathers fewer sooner

_PREFETCH_DISTANCE = 32


def gather(values: Array, order: Array) -> Array:
    """Return ``values[order]`` along the first axis. Indices are in range and not negative."""
    if len(order) < MIN_KERNEL_ITEMS or values.ndim > 1 or not values.flags.c_contiguous:
        return values.take(order, axis=0)  # NumPy moves whole blocks well
    out = empty(len(order), values.dtype)
    run(_gather, len(order), len(order), as_bits(values), order, as_bits(out))
    return out


@kernel
def _gather(start: int, stop: int, values: Array, order: Array, out: Array) -> None:
    for position in range(start, stop):
        out[position] = values[order[position]]


def sum_runs(runs: CsrMatrix, values: Array) -> Array:
    """Return, for each row of ``runs``, the sum of the values at its indices.

    The result has the dtype of ``values``; floats are added in double precision.
    """
    if values.dtype.type is np.float16:
        with np.errstate(over="ignore"):
            return sum_runs(runs, values.astype(np.float64)).astype(np.float16)
    starts, order, values = runs.indptr, runs.indices, np.ascontiguousarray(values)
    out = empty((len(starts) - 1, *values.shape[1:]), values.dtype)
    if out.size:
        block = out.size // len(out)
        run(_sum_runs, len(out), 2 * values.size, values, order, starts, out, block, offsets=starts)
    return out


@by_type
def _widened(value: Any) -> Any:
    """Convert a float or complex number to double precision, inside a kernel."""
    wide = {"f": np.float64, "c": np.complex128}.get(value.kind, value.type)
    return lambda value: wide(value)


@kernel
def _sum_runs(
    start: int, stop: int, values: Array, order: Array, starts: Array, out: Array, block: int
) -> None:
    """Sum runs ``start:stop``, where each value is a block of ``block`` items."""
    for group in range(start, stop):
        # Without this, each mispredicted run length would wait for a cache miss of its own.
        coming = min(starts[group] + _PREFETCH_DISTANCE, len(order) - 2)
        if coming >= 0:
            prefetch(values, order[coming] * block)
            prefetch(values, order[coming + 1] * block)
        for item in range(block):
            position, end = starts[group] + 1, starts[group + 1]
            first = values[order[position - 1] * block + item] if position <= end else zero(out)
            total = _widened(first)  # not added to zero, which would lose the sign of -0.0
            while position < end:
                total = plus(values[order[position] * block + item], total)
                position += 1
                keep_rolled()
            out[group * block + item] = total
