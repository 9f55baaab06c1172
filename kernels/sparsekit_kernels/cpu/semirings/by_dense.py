"""Sparse by dense over a semiring, in O(entries * columns). Empty rows give the identity."""

import functools
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.semirings.operations import Function, Semiring, State
from sparsekit_kernels.csr import CsrArrays, CsrMatrix, Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import CACHE_LINE, keep_rolled, prefetch

MIN_VECTORISED_WIDTH = 8

_LONG_ROW = 12
_AHEAD = 6  # entries
_MAX_PREFETCHED_LINES = 8
_EVERY_CELL = np.empty(0, bool)


def multiply(ring: Semiring, a: CsrMatrix, dense: Array, allowed: Array | None = None) -> Array:
    """Return the product. ``allowed`` flags the cells of the result to compute."""
    width = dense.shape[1]
    out = empty((a.height, width), ring.dtype)
    args = a.arrays, dense, width, ring.state, out
    if allowed is None and width >= MIN_VECTORISED_WIDTH:
        method = _row_kernel(ring.term, ring.fold, CACHE_LINE // dense.itemsize)
        run(method, a.height, estimate_work(a, width), *args, offsets=a.indptr)
    else:
        method = _cell_kernel(ring.term, ring.fold, ring.dtype == bool, width == 1)
        flags = _EVERY_CELL if allowed is None else allowed
        run(method, a.height, (a.height + a.nnz) * width, *args, flags, offsets=a.indptr)
    return out


def estimate_work(a: CsrMatrix, width: int) -> int:
    """Return the work of a vectorised pass over ``a`` and dense rows of ``width`` items."""
    return (a.height + a.nnz) * (2 + width // 8)


@inline
def coming_row(indices: Array, entry: int) -> int:
    """Return the row of the dense factor to prefetch at this entry."""
    return widened(indices[min(entry + _AHEAD, len(indices) - 1)])


@inline
def prefetch_row(array: Array, row: int, width: int, line: int) -> None:
    """Prefetch the first cache lines of a row. A line holds ``line`` items."""
    for at in range(row * width, row * width + min(width, _MAX_PREFETCHED_LINES * line), line):
        prefetch(array, at)
        keep_rolled()


@functools.cache
def _row_kernel(term: Function, fold: Function, line: int) -> Kernel:
    """Return the kernel that folds whole dense rows with SIMD, for wide factors."""

    @kernel
    def fold_rows(
        start: int, stop: int, a: CsrArrays, dense: Array, width: int, state: State, out: Array
    ) -> None:
        """Fold entries two at a time, since one would compile to a slow masked store."""
        (indptr, indices, values), initial = a, state[0][0]
        for row in range(start, stop):
            base, first, end = row * width, widened(indptr[row]), widened(indptr[row + 1])
            if (end - first) % 2:
                prefetch_row(dense, coming_row(indices, first), width, line)
                value, shift = values[first], indices[first] * width - base
                for at in range(base, base + width):
                    out[at] = fold(term(value, dense[at + shift], state), initial)
                first += 1
            else:
                for at in range(base, base + width):
                    out[at] = initial
            for entry in range(first, end, 2):
                prefetch_row(dense, coming_row(indices, entry), width, line)
                prefetch_row(dense, coming_row(indices, entry + 1), width, line)
                value, shift = values[entry], indices[entry] * width - base
                next_value, next_shift = values[entry + 1], indices[entry + 1] * width - base
                for at in range(base, base + width):
                    total = fold(term(value, dense[at + shift], state), out[at])
                    out[at] = fold(term(next_value, dense[at + next_shift], state), total)

    return fold_rows


@functools.cache
def _cell_kernel(term: Function, fold: Function, is_logical: bool, is_vector: bool) -> Kernel:
    """Return the kernel that folds one cell at a time, for narrow factors and masks."""

    @inline
    def with_entry(total: Numeric, at: int, source: tuple[Any, ...]) -> Numeric:
        """Return ``total`` with the term of entry ``at`` folded in."""
        indices, values, dense, width, column, state = source
        return fold(term(values[at], dense[indices[at] * width + column], state), total)

    @kernel
    def fold_cells(
        start: int,
        stop: int,
        a: CsrArrays,
        dense: Array,
        columns: int,
        state: State,
        out: Array,
        allowed: Array,
    ) -> None:
        """Set the allowed cells of rows ``start:stop``, and the others to the identity."""
        (indptr, indices, values), initial = a, state[0][0]
        width = 1 if is_vector else columns
        for row in range(start, stop):
            for column in range(width):
                source = indices, values, dense, width, column, state
                at, end, total = widened(indptr[row]), widened(indptr[row + 1]), initial
                if len(allowed) and not allowed[row * width + column]:
                    end = at
                if not is_logical and end - at >= _LONG_ROW:  # chains hide the fold's latency
                    second = third = fourth = initial
                    while at + 4 <= end:
                        total = with_entry(total, at, source)
                        second = with_entry(second, at + 1, source)
                        third = with_entry(third, at + 2, source)
                        fourth = with_entry(fourth, at + 3, source)
                        at += 4
                        keep_rolled()
                    total = fold(fold(total, second), fold(third, fourth))
                while at < end and not (is_logical and total != initial):
                    total = with_entry(total, at, source)
                    at += 1
                    keep_rolled()
                out[row * width + column] = total

    return fold_cells
