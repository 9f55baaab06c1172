"""Convert between a CSR matrix and a dense, row-major one, in O(cells)."""

import numpy as np

from sparsekit_kernels.csr import CsrMatrix, Numeric
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, inline, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

_BYTES_PER_WORK = 16


def write_dense(matrix: CsrMatrix, out: Array, fill: Array, is_transposed: bool) -> None:
    """Write the entries of a matrix, or of its transpose, to their cells in ``out``.

    ``fill`` has one item, which goes to every other cell; or none, to leave those as they are. For
    a transpose it must have none.
    """
    indptr, indices, width, values = matrix
    height = len(indptr) - 1
    steps = (1, height) if is_transposed else (width, 1)
    work = 2 * len(indices) + len(fill) * out.nbytes // _BYTES_PER_WORK
    arrays = indptr, indices, as_bits(values), as_bits(fill), as_bits(out)
    run(_write_rows, height, work, *arrays, *steps)


@kernel
def _write_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    fill: Array,
    out: Array,
    row_step: int,
    column_step: int,
) -> None:
    """Fill each row of ``out``, if there is a fill, and write its entries while it is cached."""
    for row in range(start, stop):
        first = row * row_step
        if len(fill):
            item = fill[0]
            for cell in range(first, first + row_step):
                out[cell] = item
        for entry in range(indptr[row], indptr[row + 1]):
            out[first + indices[entry] * column_step] = values[entry]
            keep_rolled()


def read_dense(cells: Array, width: int, fill: np.generic) -> CsrMatrix:
    """Return the cells that differ from ``fill``, of an array with rows of ``width`` cells."""
    height, work = cells.size // width, cells.nbytes // _BYTES_PER_WORK
    indptr = np.zeros(height + 1, index_dtype(cells.size))
    run(_count_stored, height, work, cells, width, fill, indptr)
    count = np.add.accumulate(indptr, out=indptr).item(-1)
    indices, values = empty(count, index_dtype(width)), empty(count, cells.dtype)
    run(_copy_stored, height, cells.size, cells, width, fill, indptr, indices, values)
    return CsrMatrix(indptr, indices, width, values)


@inline
def _differs(value: Numeric, fill: Numeric) -> Numeric:
    """Return whether a value differs from the fill. NaN equals NaN."""
    return (value != fill) & ((value == value) | (fill == fill))


@kernel
def _count_stored(
    start: int, stop: int, cells: Array, width: int, fill: Numeric, counts: Array
) -> None:
    """Set ``counts[row + 1]`` to the number of the row's cells that differ from the fill."""
    for row in range(start, stop):
        count = 0
        for cell in range(row * width, (row + 1) * width):
            count += _differs(cells[cell], fill)
        counts[row + 1] = count


@kernel
def _copy_stored(
    start: int,
    stop: int,
    cells: Array,
    width: int,
    fill: Numeric,
    indptr: Array,
    indices: Array,
    values: Array,
) -> None:
    """Copy the cells that differ from the fill. Each is written, but only those advance."""
    for row in range(start, stop):
        entry, end = np.int64(indptr[row]), indptr[row + 1]
        for column in range(width):
            if entry == end:
                break
            value = cells[row * width + column]
            indices[entry], values[entry] = column, value
            entry += _differs(value, fill)
        while entry < end:  # only if another thread has changed the cells since they were counted
            indices[entry], values[entry] = width - 1, fill
            entry += 1
