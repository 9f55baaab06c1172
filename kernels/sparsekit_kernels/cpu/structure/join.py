"""Put CSR matrices below or beside each other, in O(rows + entries) for each of them.

All parts of a join have values of one dtype.
"""

from collections.abc import Sequence

import numpy as np

from sparsekit_kernels.cpu.structure.select import copy_run
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, kernel, run, run_rows
from sparsekit_kernels.runtime.buffers import empty


def join_below(parts: Sequence[CsrMatrix]) -> CsrMatrix:
    """Stack matrices of equal width vertically."""
    whole = _allocate_joined(parts, sum(part.height for part in parts), parts[0].width)
    row = entry = 0
    for indptr, indices, _, values in parts:
        count, pointers = len(indices), whole.indptr[row : row + len(indptr)]
        np.add(indptr, entry, out=pointers, dtype=pointers.dtype)
        args = indices, as_bits(values), whole.indices, as_bits(whole.values), entry
        run(_copy_entries, count, count // 2, *args)
        row, entry = row + len(indptr) - 1, entry + count
    return whole


def join_beside(parts: Sequence[CsrMatrix]) -> CsrMatrix:
    """Stack matrices of equal height horizontally."""
    whole = _allocate_joined(parts, parts[0].height, sum(part.width for part in parts))
    whole.indptr[:] = parts[0].indptr
    for part in parts[1:]:
        np.add(whole.indptr, part.indptr, out=whole.indptr)
    slots, shift = whole.indptr.copy(), 0
    for indptr, indices, width, values in parts:
        args = indices, as_bits(values), shift, slots, whole.indices, as_bits(whole.values)
        run_rows(_append_to_rows, indptr, 1, *args)
        shift += width
    return whole


def _allocate_joined(parts: Sequence[CsrMatrix], height: int, width: int) -> CsrMatrix:
    """Allocate an uninitialised matrix with room for the entries of all parts."""
    count = sum(part.nnz for part in parts)
    indptr, indices = empty(height + 1, index_dtype(count)), empty(count, index_dtype(width))
    return CsrMatrix(indptr, indices, width, empty(count, parts[0].values.dtype))


@kernel
def _copy_entries(
    start: int,
    stop: int,
    indices: Array,
    values: Array,
    new_indices: Array,
    new_values: Array,
    first: int,
) -> None:
    copy_run(indices, values, start, stop - start, 0, new_indices, new_values, first + start)


@kernel
def _append_to_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    shift: int,
    slots: Array,
    new_indices: Array,
    new_values: Array,
) -> None:
    """Append each row at ``slots[row]``, ``shift`` columns right, and advance the slot."""
    for row in range(start, stop):
        length, slot = indptr[row + 1] - indptr[row], slots[row]
        copy_run(indices, values, indptr[row], length, shift, new_indices, new_values, slot)
        slots[row] = slot + length
