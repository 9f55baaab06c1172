"""Merge two CSR patterns row by row, into their union or their intersection.

One pass, without a branch on the data, writes each part of rows into a buffer of its largest
possible size.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.structure.partition import cut_parts, push_together
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import (
    Array,
    Kernel,
    as_bits,
    index_dtype,
    inline,
    kernel,
    run,
    widened,
)
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import item_or, keep_rolled, select

_Arrays = tuple[Array, ...]


def merge_values(
    a: CsrMatrix,
    b: CsrMatrix,
    is_union: bool,
    combine: Callable[..., Any],
    operands: _Arrays,
    dtype: np.dtype[Any],
) -> CsrMatrix:
    """Return the union or intersection, with ``combine`` of the two values in each cell.

    ``operands`` are a's values, a's fill, b's values and b's fill: arrays of one dtype.
    """
    rows, (values,) = _merge(a, b, is_union, _combiner(combine, False), operands, [dtype])
    return rows._replace(values=values)


def merge_nonzero(
    a: CsrMatrix, b: CsrMatrix, combine: Callable[..., Any], dtype: np.dtype[Any]
) -> CsrMatrix:
    """Return `merge_values` of the union for fills of zero, without the results that are zero."""
    fill = np.zeros(1, a.values.dtype)
    operands = a.values, fill, b.values, fill
    rows, (values,) = _merge(a, b, True, _combiner(combine, True), operands, [dtype])
    return rows._replace(values=values)


def overwrite(a: CsrMatrix, b: CsrMatrix) -> CsrMatrix:
    """Return the union, with the value of ``b`` wherever it has one. Both have one dtype."""
    operands = as_bits(a.values), as_bits(b.values)
    rows, (values,) = _merge(a, b, True, _prefer_second, operands, [operands[0].dtype])
    return rows._replace(values=values.view(a.values.dtype))


@inline
def _prefer_second(
    operands: _Arrays, results: _Arrays, at: int, in_a: bool, i: int, in_b: bool, j: int
) -> bool:
    """Store a merged cell's second value if it has one: the ``emit`` of `overwrite`."""
    results[0][at] = select(in_b, operands[1], operands[0])[select(in_b, j, i)]
    return True


def merge_positions(a: CsrMatrix, b: CsrMatrix, is_union: bool) -> tuple[CsrMatrix, Array, Array]:
    """Return the merged pattern, and each cell's position in ``a`` and in ``b``, or -1."""
    dtype = index_dtype(max(a.nnz, b.nnz))
    rows, (in_a, in_b) = _merge(a, b, is_union, _note_positions, (), [dtype, dtype])
    return rows, in_a, in_b


@inline
def _note_positions(
    operands: _Arrays, results: _Arrays, at: int, in_a: bool, i: int, in_b: bool, j: int
) -> bool:
    """Record a merged cell's position in each operand: the ``emit`` of `merge_positions`."""
    results[0][at] = select(in_a, i, -1)
    results[1][at] = select(in_b, j, -1)
    return True


@functools.cache
def _combiner(combine: Callable[..., Any], drops_zeros: bool) -> Callable[..., bool]:
    """Return the ``emit`` function that stores ``combine`` of a merged cell's two values."""

    @inline
    def emit(
        operands: _Arrays, results: _Arrays, at: int, in_a: bool, i: int, in_b: bool, j: int
    ) -> bool:
        """Store the cell's value at ``at``, and return whether to keep it."""
        a, a_fill, b, b_fill = operands
        results[0][at] = combine(item_or(in_a, a, i, a_fill), item_or(in_b, b, j, b_fill))
        return bool(results[0][at] != 0) if drops_zeros else True

    return emit


def _merge(
    a: CsrMatrix,
    b: CsrMatrix,
    is_union: bool,
    emit: Callable[..., bool],
    operands: _Arrays,
    dtypes: list[np.dtype[Any]],
) -> tuple[CsrMatrix, list[Array]]:
    """Return the merged pattern, and an array of each of ``dtypes`` that ``emit`` has filled."""
    height, entries = a.height, a.nnz + b.nnz
    work = 2 * (entries + height)
    dtype = index_dtype(entries)
    indptrs = np.asarray(a.indptr, dtype), np.asarray(b.indptr, dtype)
    cuts, starts = cut_parts(indptrs, is_union, work)
    indptr, ends = empty(height + 1, dtype), np.empty_like(cuts)
    buffers = [empty(starts[-1], one) for one in (a.indices.dtype, *dtypes)]
    results = indptr, buffers[0], tuple(buffers[1:]), ends
    args = cuts, starts, a.indptr, a.indices, b.indptr, b.indices, operands, *results
    run(_merger(is_union, emit), len(cuts) - 1, work, *args)
    indices, *others = push_together(cuts, starts, ends, indptr, buffers)
    return CsrMatrix(indptr, indices, a.width), others


@functools.cache
def _merger(is_union: bool, emit: Callable[..., bool]) -> Kernel:
    """Return the kernel that merges parts of rows, and calls ``emit`` for each cell."""

    @kernel
    def merge_parts(
        start: int,
        stop: int,
        cuts: Array,
        starts: Array,
        a_indptr: Array,
        a_indices: Array,
        b_indptr: Array,
        b_indices: Array,
        operands: _Arrays,
        indptr: Array,
        indices: Array,
        results: _Arrays,
        ends: Array,
    ) -> None:
        """Merge each part's rows into the buffers from ``starts[part]``, and set its end."""
        for part in range(start, stop):
            at = starts[part]
            for row in range(cuts[part], cuts[part + 1]):
                i, a_end = widened(a_indptr[row]), a_indptr[row + 1]
                j, b_end = widened(b_indptr[row]), b_indptr[row + 1]
                while (i < a_end) & (j < b_end):
                    a_column, b_column = a_indices[i], b_indices[j]
                    in_a, in_b = a_column <= b_column, b_column <= a_column
                    indices[at] = min(a_column, b_column)
                    from_a, from_b = in_a | (not is_union), in_b | (not is_union)
                    is_kept = emit(operands, results, at, from_a, i, from_b, j)
                    at += is_kept & (is_union | (in_a & in_b))
                    i += in_a
                    j += in_b
                if is_union:
                    while (i < a_end) | (j < b_end):
                        in_a = i < a_end
                        indices[at] = select(in_a, a_indices, b_indices)[select(in_a, i, j)]
                        at += emit(operands, results, at, in_a, i, not in_a, j)
                        i += in_a
                        j += not in_a
                        keep_rolled()
                indptr[row + 1] = at
            ends[part] = at

    return merge_parts
