"""The gradients of a sparse by dense product over a semiring. All arrays have its dtype.

For "min" and "max", a cell's gradient goes to its *winner*: the first term that equals the result,
which is passed as ``extremes``. For other reductions every term gets it.
"""

import functools

import numpy as np

from sparsekit_kernels.cpu.semirings.by_dense import coming_row, estimate_work, prefetch_row
from sparsekit_kernels.cpu.semirings.operations import Function, Semiring, State, is_winner
from sparsekit_kernels.csr import CsrArrays, CsrMatrix, Numeric
from sparsekit_kernels.runtime import Array, Kernel, index_dtype, inline, kernel, run, threads_for
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import CACHE_LINE, as_item, plus, select, zero

_SAMPLED_ENTRIES = 1024


def pull_back(
    ring: Semiring,
    slope: Function,
    a: CsrMatrix,
    dense: Array,
    extremes: Array | None,
    grad: Array,
    of_dense: bool,
) -> Array:
    """Return the gradient of ``dense`` if ``of_dense``, or else of the values of ``a``."""
    width, line = dense.shape[1], CACHE_LINE // dense.itemsize
    work, has_winners = estimate_work(a, width), extremes is not None
    winners = empty(grad.size if has_winners else 0, index_dtype(a.nnz))
    args = a.arrays, dense, width, winners
    if has_winners:
        method = _winner_kernel(ring.term, line)
        run(method, a.height, work, *args, extremes, ring.state, offsets=a.indptr)
    out = empty(dense.shape if of_dense else a.nnz, grad.dtype)
    if of_dense:
        cuts = _column_cuts(a, threads_for(work))
        run(_dense_kernel(slope, has_winners, line), len(cuts) - 1, work, *args, grad, cuts, out)
    else:
        method, shares = _values_kernel(slope, has_winners, line), (width, grad.dtype)
        run(method, a.height, work, *args, grad, out, offsets=a.indptr, scratch=[shares])
    return out


def _column_cuts(a: CsrMatrix, parts: int) -> Array:
    """Return the bounds of ranges of columns that have about equally many entries."""
    sample = np.sort(a.indices[:: a.nnz // _SAMPLED_ENTRIES + 1])
    inner = sample[np.arange(1, min(parts, len(sample))) * len(sample) // parts]
    return np.array([0, *inner, a.width], np.int64)


@functools.cache
def _winner_kernel(term: Function, line: int) -> Kernel:
    """Return the kernel that finds the winning entry of each cell."""

    @kernel
    def find_winners(
        start: int,
        stop: int,
        a: CsrArrays,
        dense: Array,
        width: int,
        winners: Array,
        extremes: Array,
        state: State,
    ) -> None:
        """Set each cell of ``winners`` to the first entry whose term equals its extreme."""
        indptr, indices, values = a
        no_winner = as_item(winners, len(indices))
        for row in range(start, stop):
            base = row * width
            for at in range(base, base + width):
                winners[at] = no_winner
            for entry in range(indptr[row], indptr[row + 1]):
                prefetch_row(dense, coming_row(indices, entry), width, line)
                value, shift = values[entry], indices[entry] * width - base
                for at in range(base, base + width):
                    wins = is_winner(term(value, dense[at + shift], state), extremes[at])
                    winners[at] = min(select(wins, as_item(winners, entry), no_winner), winners[at])

    return find_winners


@functools.cache
def _term_gradient(slope: Function, has_winners: bool) -> Function:
    """Return an inlined function for the gradient of one factor of one term."""

    @inline
    def part(
        entry: int, cell: int, own: Numeric, other: Numeric, winners: Array, grad: Array
    ) -> Numeric:
        """Return the share of a cell's gradient that goes to the factor ``own`` of an entry."""
        share, nothing = grad[cell], zero(grad)
        if has_winners:
            share = select(winners[cell] == as_item(winners, entry), share, nothing)
        return select(share != nothing, slope(share, own, other), nothing)  # even beside inf

    return part


@functools.cache
def _dense_kernel(slope: Function, has_winners: bool, line: int) -> Kernel:
    """Return the kernel for the gradient of the dense factor."""
    part = _term_gradient(slope, has_winners)

    @kernel
    def dense_gradient(
        start: int,
        stop: int,
        a: CsrArrays,
        dense: Array,
        width: int,
        winners: Array,
        grad: Array,
        cuts: Array,
        out: Array,
    ) -> None:
        """Set rows ``cuts[start]:cuts[stop]`` of ``out``, scanning all entries for theirs."""
        (indptr, indices, values), first, end = a, cuts[start], cuts[stop]
        for at in range(first * width, end * width):
            out[at] = zero(out)
        for row in range(len(indptr) - 1 if first < end else 0):
            for entry in range(indptr[row], indptr[row + 1]):
                coming = coming_row(indices, entry)
                if first <= coming < end:
                    prefetch_row(out, coming, width, line)
                value, target = values[entry], indices[entry]
                if first <= target < end:
                    shift = (row - target) * width
                    for at in range(target * width, (target + 1) * width):
                        share = part(entry, at + shift, dense[at], value, winners, grad)
                        out[at] = plus(share, out[at])

    return dense_gradient


@functools.cache
def _values_kernel(slope: Function, has_winners: bool, line: int) -> Kernel:
    """Return the kernel for the gradient of the sparse factor's values."""
    part = _term_gradient(slope, has_winners)

    @kernel
    def values_gradient(
        start: int,
        stop: int,
        a: CsrArrays,
        dense: Array,
        width: int,
        winners: Array,
        grad: Array,
        out: Array,
        shares: Array,
    ) -> None:
        """Set the gradient of each entry in rows ``start:stop``."""
        indptr, indices, values = a
        for row in range(start, stop):
            for entry in range(indptr[row], indptr[row + 1]):
                prefetch_row(dense, coming_row(indices, entry), width, line)
                value, base, other = values[entry], row * width, indices[entry] * width
                for at in range(width):  # apart from the sum, so that it is vectorised
                    shares[at] = part(entry, base + at, value, dense[other + at], winners, grad)
                total = zero(out)
                for at in range(width):
                    total = plus(shares[at], total)
                out[entry] = total

    return values_gradient
