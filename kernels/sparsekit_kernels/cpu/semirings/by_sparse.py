"""Masked sparse by sparse over a semiring, by Gustavson's method, and its gradient.

A column's mark says whether the current row's mask lists it, and whether it has a term yet.
"""

import functools

import numpy as np

from sparsekit_kernels.cpu.products.spgemm import accumulator, sort_columns
from sparsekit_kernels.cpu.products.symbolic import Mask, MaskArrays, mark_listed
from sparsekit_kernels.cpu.semirings.operations import Function, Semiring, State, is_winner
from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, Kernel, index_dtype, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, plus, zero


def multiply(
    ring: Semiring, a: CsrMatrix, b: CsrMatrix, mask: Mask, flops: Array, indptr: Array
) -> CsrMatrix:
    """Return the product, given ``flops`` and ``indptr`` from `symbolic.analyse`."""
    count = indptr.item(-1)
    indices, values = empty(count, b.indices.dtype), empty(count, ring.dtype)
    scratch = accumulator(2 * a.height, b.width, indices.dtype, values.dtype)
    args = a.arrays, b.arrays, mask.arguments, ring.state, (indptr, indices, values)
    method, work = _row_kernel(ring.term, ring.fold), a.height + flops.item(-1) + 2 * count
    run(method, a.height, work, *args, offsets=flops, scratch=scratch)
    return CsrMatrix(indptr, indices, b.width, values)


@functools.cache
def _row_kernel(term: Function, fold: Function) -> Kernel:
    """Return the numeric kernel for this semiring."""

    @kernel
    def fold_rows(
        start: int,
        stop: int,
        a: CsrArrays,
        b: CsrArrays,
        mask: MaskArrays,
        state: State,
        out: CsrArrays,
        marks: Array,
        totals: Array,
        found: Array,
        bits: Array,
        summary: Array,
    ) -> None:
        """Fill in the sorted columns and the values of rows ``start:stop`` of the product."""
        (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values) = a, b
        indptr, indices, values = out
        for row in range(start, stop):
            if indptr[row] == indptr[row + 1]:
                continue
            (listed, seen), count = mark_listed(mask, row, marks), 0
            for entry in range(a_indptr[row], a_indptr[row + 1]):
                value = a_values[entry]
                for at in range(b_indptr[a_indices[entry]], b_indptr[a_indices[entry] + 1]):
                    column = b_indices[at]
                    if marks[column] == seen:
                        totals[column] = fold(term(value, b_values[at], state), totals[column])
                    elif (marks[column] == listed) != mask[2]:
                        marks[column], found[count], count = seen, column, count + 1
                        totals[column] = term(value, b_values[at], state)
                    keep_rolled()
            sort_columns(found, count, indices, indptr[row], bits, summary)
            for at in range(indptr[row], indptr[row + 1]):
                values[at] = totals[indices[at]]
                keep_rolled()

    return fold_rows


def pull_back(
    ring: Semiring,
    slope: Function,
    a: CsrMatrix,
    b: CsrMatrix,
    extremes: Array | None,
    grad: CsrMatrix,
    flops: Array,
) -> Array:
    """Return the gradient of the values of ``a``, by the rules of `dense_gradients`."""
    out, remaining = np.zeros(a.nnz, ring.dtype), grad._replace(values=grad.values.copy())
    method = _gradient_kernel(ring.term, slope, extremes is not None)
    extremes = out if extremes is None else extremes  # a placeholder, which is not read
    args = a.arrays, b.arrays, extremes, remaining.arrays, ring.state, out
    scratch = [(b.width, index_dtype(grad.nnz + 1))]
    run(method, a.height, a.height + flops.item(-1), *args, offsets=flops, scratch=scratch)
    return out


@functools.cache
def _gradient_kernel(term: Function, slope: Function, has_winners: bool) -> Kernel:
    """Return the kernel of `pull_back`. With ``has_winners``, one term gets a cell's gradient."""

    @kernel
    def accumulate_gradient(
        start: int,
        stop: int,
        a: CsrArrays,
        b: CsrArrays,
        extremes: Array,
        grad: CsrArrays,
        state: State,
        out: Array,
        cells: Array,
    ) -> None:
        """Set the gradient of each entry in rows ``start:stop`` of ``a``."""
        (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values) = a, b
        (indptr, indices, remaining), nothing = grad, zero(out)
        for row in range(start, stop):
            for cell in range(indptr[row], indptr[row + 1]):
                cells[indices[cell]] = cell + 1
            for entry in range(a_indptr[row], a_indptr[row + 1]):
                value, total = a_values[entry], nothing
                for at in range(b_indptr[a_indices[entry]], b_indptr[a_indices[entry] + 1]):
                    cell = cells[b_indices[at]] - 1
                    if not indptr[row] <= cell < indptr[row + 1] or remaining[cell] == nothing:
                        continue
                    if not has_winners or is_winner(
                        term(value, b_values[at], state), extremes[cell]
                    ):
                        total = plus(slope(remaining[cell], value, b_values[at]), total)
                        if has_winners:
                            remaining[cell] = nothing
                out[entry] = total

    return accumulate_gradient
