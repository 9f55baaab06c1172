"""Take rows, columns or single entries of a CSR matrix."""

from collections.abc import Callable

import numpy as np

from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.cpu.structure.sort_rows import sort_rows
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, inline, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, prefetch

BLOCK_ENTRIES = 2048

_PREFETCH_DISTANCE = 8
_NO_TABLE, _NO_FLAGS = np.empty(0, np.int32), np.empty(0, bool)


def pointers_of_rows(indptr: Array, rows: Array) -> Array:
    """Return the row pointers of ``matrix[rows]``, for rows that are in range."""
    pointers = empty(len(rows) + 1, np.int64)
    _sum_lengths(indptr, rows, pointers)
    return pointers.astype(index_dtype(pointers.item(-1)), copy=False)


def take_rows(matrix: CsrMatrix, rows: Array, pointers: Array) -> CsrMatrix:
    """Return ``matrix[rows]``, given its `pointers_of_rows`, in O(those rows + their entries)."""
    (indptr, indices, width, values), count = matrix, pointers.item(-1)
    new_indices, new_values = empty(count, indices.dtype), empty(count, values.dtype)
    args = indptr, indices, as_bits(values), rows, pointers, new_indices, as_bits(new_values)
    run(_copy_rows, len(rows), 4 * len(rows) + count, *args, offsets=pointers)
    return CsrMatrix(pointers, new_indices, width, new_values)


def slice_columns(matrix: CsrMatrix, first: int, width: int) -> CsrMatrix:
    """Keep ``width`` columns from ``first`` on, in O(rows + entries)."""
    return _filter_entries(matrix, _NO_FLAGS, _NO_TABLE, first, width)


def take_columns(
    matrix: CsrMatrix,
    columns: Array,
    check_size: Callable[[int], None] | None = None,
    sorts: bool = True,
) -> CsrMatrix:
    """Return ``matrix[:, columns]``, in O(rows + columns + entries).

    With ``sorts``, sorted rows stay sorted. If columns repeat, ``check_size`` gets the number of
    entries before they are allocated.
    """
    table = np.empty(matrix.width, index_dtype(len(columns)))
    distinct, is_ascending = _number_columns(columns, table)
    if distinct == matrix.width:
        values = copy(matrix.values, matrix.values.dtype)
        indptr = copy(matrix.indptr, matrix.indptr.dtype)
        kept = CsrMatrix(indptr, gather(table, matrix.indices), len(columns), values)
    else:
        kept = _filter_entries(matrix, _NO_FLAGS, table, 0, len(columns))
    if distinct < len(columns):  # a column that repeats is taken as a row of the transpose
        transposed, rows = transpose(kept), table[columns].astype(np.int64)
        pointers = pointers_of_rows(transposed.indptr, rows)
        if check_size:
            check_size(pointers.item(-1))
        return transpose(take_rows(transposed, rows, pointers))
    if sorts and not is_ascending:
        sort_rows(kept)
    return kept


def keep_entries(matrix: CsrMatrix, flags: Array) -> CsrMatrix:
    """Keep the entries whose flag is True, in O(rows + entries)."""
    return _filter_entries(matrix, flags, _NO_TABLE, 0, matrix.width)


def _filter_entries(
    matrix: CsrMatrix, flags: Array, table: Array, first: int, width: int
) -> CsrMatrix:
    """Keep the flagged entries or, without flags, those whose new column is below ``width``.

    The new column is ``table[column]`` or, without a table, ``column - first``. The kernels take
    blocks of entries regardless of rows, whose uneven ends would be mispredicted.
    """
    indptr, indices, _, values = matrix
    blocks, work = len(indices) // BLOCK_ENTRIES + 1, len(indices)
    firsts = np.zeros(blocks + 1, np.int64)
    common = indices, flags, table, first, width, BLOCK_ENTRIES, firsts
    run(_count_kept, blocks, work if len(table) else work // 4, *common)
    count = (np.add.accumulate(firsts, out=firsts) if blocks > 1 else firsts).item(-1)
    new_indptr = empty(len(indptr), indptr.dtype)
    new_indices, new_values = empty(count, index_dtype(width)), empty(count, values.dtype)
    args = *common, indptr, as_bits(values), new_indptr, new_indices, as_bits(new_values)
    run(_copy_kept, blocks, work + len(indptr), *args, scratch=[(BLOCK_ENTRIES, np.int32)])
    return CsrMatrix(new_indptr, new_indices, width, new_values)


@kernel
def _sum_lengths(indptr: Array, rows: Array, pointers: Array) -> None:
    """Set ``pointers`` to the running sum of the lengths of ``rows``."""
    pointers[0] = total = 0
    for at in range(len(rows)):
        total += indptr[rows[at] + 1] - indptr[rows[at]]
        pointers[at + 1] = total
        keep_rolled()


@kernel
def _copy_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    rows: Array,
    pointers: Array,
    new_indices: Array,
    new_values: Array,
) -> None:
    """Copy the entries of ``rows[start:stop]`` to their new positions."""
    for at in range(start, stop):
        coming = indptr[rows[min(at + _PREFETCH_DISTANCE, stop - 1)]]
        prefetch(indices, coming)
        prefetch(values, coming)
        length = pointers[at + 1] - pointers[at]
        old, new = indptr[rows[at]], pointers[at]
        copy_run(indices, values, old, length, 0, new_indices, new_values, new)


@inline
def copy_run(
    indices: Array,
    values: Array,
    old: int,
    length: int,
    shift: int,
    new_indices: Array,
    new_values: Array,
    new: int,
) -> None:
    """Copy ``length`` entries from position ``old`` to ``new``, ``shift`` columns further right."""
    if length < 16:  # the vectorised loops below take longer than this to get going
        for step in range(length):
            new_indices[new + step] = indices[old + step] + shift
            new_values[new + step] = values[old + step]
            keep_rolled()
        return
    for step in range(length):
        new_indices[new + step] = indices[old + step] + shift
    for step in range(length):
        new_values[new + step] = values[old + step]


@kernel
def _number_columns(columns: Array, table: Array) -> tuple[int, bool]:
    """Set ``table`` to each column's last position in ``columns``, or -1.

    Return the number of distinct columns, and whether they are strictly ascending.
    """
    for column in range(len(table)):
        table[column] = -1
    distinct, is_ascending, previous = 0, True, -1
    for at in range(len(columns)):
        is_ascending &= columns[at] > previous
        previous = columns[at]
        distinct += table[previous] < 0
        table[previous] = at
    return distinct, is_ascending


@inline
def _new_column(column: int, table: Array, first: int) -> int:
    """Return a column's number in ``table`` or, without a table, its offset from ``first``."""
    return table[column] if len(table) else column - first


@inline
def _is_kept(entry: int, flags: Array, column: int, width: int) -> bool:
    """Return the entry's flag or, without flags, whether its new column is in range."""
    if len(flags):
        return bool(flags[entry])
    return bool(np.uint64(column) < np.uint64(width))  # a negative column becomes huge


@kernel
def _count_kept(
    start: int,
    stop: int,
    indices: Array,
    flags: Array,
    table: Array,
    first: int,
    width: int,
    size: int,
    counts: Array,
) -> None:
    """Set ``counts[block + 1]`` to the number of entries that each block keeps."""
    for block in range(start, stop):
        count = 0
        for entry in range(block * size, min((block + 1) * size, len(indices))):
            count += _is_kept(entry, flags, _new_column(indices[entry], table, first), width)
        counts[block + 1] = count


@kernel
def _copy_kept(
    start: int,
    stop: int,
    indices: Array,
    flags: Array,
    table: Array,
    first: int,
    width: int,
    size: int,
    firsts: Array,
    indptr: Array,
    values: Array,
    new_indptr: Array,
    new_indices: Array,
    new_values: Array,
    ranks: Array,
) -> None:
    """Copy the kept entries of blocks ``start:stop``, and set the pointers of their rows.

    To avoid a branch, every entry is written, but the position advances only past those kept.
    """
    row = first_at_least(indptr, 0, len(indptr), start * size)
    for block in range(start, stop):
        base, filled, end = block * size, firsts[block], firsts[block + 1]
        entry, before = base, filled
        while filled < end:
            column = _new_column(indices[entry], table, first)
            ranks[entry - base] = filled - before
            new_indices[filled] = column
            new_values[filled] = values[entry]
            filled += _is_kept(entry, flags, column, width)
            entry += 1
        while row < len(indptr) and indptr[row] < entry:
            new_indptr[row] = before + ranks[indptr[row] - base]
            row += 1
        while row < len(indptr) and indptr[row] < base + size:
            new_indptr[row] = end
            row += 1
