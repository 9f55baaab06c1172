"""Masked sparse products: ``a @ b`` at the cells of a mask, without computing the other cells.

There are two methods for sparse factors. `sum_rows` is Gustavson's: it marks a row of the mask, and
walks the rows of ``b`` that a row of ``a`` names. `dot_rows` takes inner products: it marks a row
of ``a``, and walks the columns of ``b`` that a row of the mask names. Both use binary search in a
very long row instead of walking it. Both are bit-identical to the unmasked product.
"""

import numpy as np

from sparsekit_kernels.csr import CsrArrays, CsrMatrix, starts_of
from sparsekit_kernels.runtime import Array, Kernel, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, multiply_add, select, zero

STEPS_PER_SEARCH = 32  # a binary search takes as long as walking this many entries

_STEPS_PER_VISIT = 8  # to reach a row, and to mispredict its end


def count_steps(marked: CsrMatrix, naming: CsrMatrix, walked: CsrMatrix) -> Array:
    """Estimate the work of a masked product, as a running sum over rows.

    Row ``i`` of ``marked`` is intersected with each row of ``walked`` that row ``i`` of ``naming``
    lists.
    """
    steps = np.zeros(marked.height + 1, np.int64)
    args = marked.indptr, naming.indptr, naming.indices, walked.indptr, STEPS_PER_SEARCH, steps
    run(_count_steps, marked.height, marked.height + naming.nnz, *args, offsets=naming.indptr)
    return np.cumsum(steps, out=steps)


def sum_rows(a: CsrMatrix, b: CsrMatrix, mask: CsrMatrix, steps: Array) -> Array:
    """Return ``a @ b`` at each entry of ``mask``. ``steps`` is ``count_steps(mask, a, b)``."""
    return _launch(_sum_rows, a, b, mask, steps)


def dot_rows(a: CsrMatrix, b: CsrMatrix, mask: CsrMatrix, steps: Array) -> Array:
    """Return ``a @ b.T`` at each entry of ``mask``. ``steps`` is ``count_steps(a, mask, b)``."""
    return _launch(_dot_rows, a, b, mask, steps)


def dot_dense(a: CsrMatrix, rows: Array, dense: Array, firsts: Array, stride: int) -> Array:
    """Return ``dot(a[rows[p]], dense.flat[firsts[p]::stride])`` for each ``p``, in one dtype."""
    out = np.empty(len(rows), dense.dtype)
    steps = starts_of(np.diff(a.indptr)[rows] + np.int64(_STEPS_PER_VISIT))
    args = *a.arrays, rows, dense, firsts, stride, out
    run(_dot_dense, len(out), steps.item(-1), *args, offsets=steps)
    return out


def _launch(method: Kernel, a: CsrMatrix, b: CsrMatrix, mask: CsrMatrix, steps: Array) -> Array:
    """Run either kernel, on factors whose values have one dtype."""
    out = np.zeros(mask.nnz, a.values.dtype)
    scratch = [(b.width, index_dtype(max(a.nnz, b.nnz, mask.nnz) + 1))] * 2
    args = a.arrays, b.arrays, mask.indptr, mask.indices, STEPS_PER_SEARCH, out
    run(method, len(steps) - 1, steps.item(-1), *args, offsets=steps, scratch=scratch)
    return out


@kernel
def _count_steps(
    start: int,
    stop: int,
    marked_indptr: Array,
    indptr: Array,
    indices: Array,
    walked_indptr: Array,
    per_search: int,
    steps: Array,
) -> None:
    """Set ``steps[row + 1]`` to the work of each row, for `count_steps`."""
    for row in range(start, stop):
        marks = marked_indptr[row + 1] - marked_indptr[row]
        total = 1 + marks
        for entry in range(indptr[row], indptr[row + 1] if marks else 0):
            length = walked_indptr[indices[entry] + 1] - walked_indptr[indices[entry]]
            total += _STEPS_PER_VISIT + min(length, per_search * marks)
            keep_rolled()
        steps[row + 1] = total


@inline
def _mark(indices: Array, first: int, end: int, positions: Array, is_set: bool) -> None:
    """Set ``positions[column]`` to one more than the position of each entry, or clear it."""
    for entry in range(first, end):
        positions[indices[entry]] = entry + 1 if is_set else 0
        keep_rolled()


@inline
def _find_marked(
    marked: Array,
    first: int,
    end: int,
    positions: Array,
    indices: Array,
    position: int,
    stop: int,
    per_search: int,
    hits: Array,
) -> int:
    """List in ``hits`` the positions up to ``stop`` whose column is marked, and count them.

    The marked columns are ``marked[first:end]``.
    """
    count = 0
    if stop - position <= per_search * (end - first):
        while position < stop:
            hits[count] = position
            count += positions[indices[position]] != 0
            position += 1
            keep_rolled()
        return count
    for entry in range(first, end):
        column, length = marked[entry], stop - position
        while length > 1:
            half = length >> 1
            position += select(indices[position + half] <= column, half, 0)
            length -= half
        hits[count] = position
        count += indices[position] == column
    return count


@kernel
def _sum_rows(
    start: int,
    stop: int,
    a: CsrArrays,
    b: CsrArrays,
    mask_indptr: Array,
    mask_indices: Array,
    per_search: int,
    out: Array,
    positions: Array,
    hits: Array,
) -> None:
    """Add scaled rows of ``b`` into the masked cells of rows ``start:stop`` of the product."""
    (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values) = a, b
    for row in range(start, stop):
        first, end = mask_indptr[row], mask_indptr[row + 1]
        _mark(mask_indices, first, end, positions, True)
        for entry in range(a_indptr[row], a_indptr[row + 1] if first < end else 0):
            begin, finish = widened(b_indptr[a_indices[entry]]), b_indptr[a_indices[entry] + 1]
            count = _find_marked(
                mask_indices, first, end, positions, b_indices, begin, finish, per_search, hits
            )
            for hit in range(count):
                cell = positions[b_indices[hits[hit]]] - 1
                out[cell] = multiply_add(a_values[entry], b_values[hits[hit]], out[cell])
                keep_rolled()
        _mark(mask_indices, first, end, positions, False)


@kernel
def _dot_rows(
    start: int,
    stop: int,
    a: CsrArrays,
    b: CsrArrays,
    mask_indptr: Array,
    mask_indices: Array,
    per_search: int,
    out: Array,
    positions: Array,
    hits: Array,
) -> None:
    """Set each masked cell of rows ``start:stop`` to the dot product of two sparse rows."""
    (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values) = a, b
    for row in range(start, stop):
        first, end = a_indptr[row], a_indptr[row + 1]
        _mark(a_indices, first, end, positions, True)
        for cell in range(mask_indptr[row], mask_indptr[row + 1] if first < end else 0):
            begin, finish = widened(b_indptr[mask_indices[cell]]), b_indptr[mask_indices[cell] + 1]
            count = _find_marked(
                a_indices, first, end, positions, b_indices, begin, finish, per_search, hits
            )
            total = zero(out)
            for hit in range(count):
                entry = positions[b_indices[hits[hit]]] - 1
                total = multiply_add(a_values[entry], b_values[hits[hit]], total)
                keep_rolled()
            out[cell] = total
        _mark(a_indices, first, end, positions, False)


@kernel
def _dot_dense(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    rows: Array,
    dense: Array,
    firsts: Array,
    stride: int,
    out: Array,
) -> None:
    """Compute `dot_dense` for cells ``start:stop``."""
    for cell in range(start, stop):
        first, total = firsts[cell], zero(out)
        for entry in range(indptr[rows[cell]], indptr[rows[cell] + 1]):
            total = multiply_add(values[entry], dense[first + indices[entry] * stride], total)
            keep_rolled()
        out[cell] = total
