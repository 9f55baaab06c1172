"""Passes over the entries of a square matrix that come before it is factorised. Each is O(nnz)."""

import numpy as np

from sparsekit_kernels.cpu.solvers.residual import magnitude
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, inline, kernel, run, run_rows, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, select, store, zero, zeros
from sparsekit_kernels.runtime.simd.outer import conjugate


def asymmetry(a: CsrMatrix, is_hermitian: bool, units: Array) -> tuple[float, int]:
    """Return how far a matrix is from its transpose or adjoint, and the row that shows it most.

    Both multiply a pseudo-random vector, and each row's difference is divided by that row's size.
    An entry that differs from its mirror image shows in two rows, so it is measured against the
    smaller of them. That is done with the columns as they are, and again in other ``units``.
    """
    vectors = np.zeros((3, 2 * a.height), np.promote_types(a.values.dtype, float))
    share, row = _compare_with_transpose(a.arrays, is_hermitian, units, *vectors)
    return share, row


@kernel
def are_conjugates(values: Array, entries: Array, mirrors: Array) -> bool:
    """Return whether each listed entry is exactly the conjugate of its mirror. -1 stands for 0."""
    for at in range(len(entries)):
        value = values[entries[at]] if entries[at] >= 0 else zero(values)
        if conjugate(value) != (values[mirrors[at]] if mirrors[at] >= 0 else zero(values)):
            return False
    return True


def diagonal_values(a: CsrMatrix) -> Array:
    """Return the diagonal as a dense vector."""
    diagonal = np.zeros(a.height, a.values.dtype)
    run(_find_diagonal, a.height, 4 * a.height, a.arrays, diagonal)
    return diagonal


def row_maxima(a: CsrMatrix, columns: Array) -> Array:
    """Return the largest magnitude in each row, after each column is multiplied by its scale."""
    maxima = np.empty(a.height)
    run_rows(_row_maxima, a.indptr, 1, a.indices, a.values, columns, maxima)
    return maxima


def scaled_values(a: CsrMatrix, rows: Array, columns: Array) -> Array:
    """Return the values of ``diag(rows) @ a @ diag(columns)``, for real scales."""
    values = empty(a.nnz, a.values.dtype)
    run_rows(_scale, a.indptr, 1, a.indices, a.values, rows, columns, values)
    return values


@inline
def _weight(index: int) -> float:
    """Return a number from 1 to 2 that looks random."""
    bits = np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    return 1 + np.int64(((bits ^ (bits >> np.uint64(32))) * bits) >> np.uint64(40)) * 2.0**-24


@kernel
def _compare_with_transpose(
    a: CsrArrays, is_hermitian: bool, units: Array, differences: Array, weights: Array, sizes: Array
) -> tuple[float, int]:
    """Return the largest relative difference of the two products, and its row.

    Each row has a pair of items in the vectors, one for each of the two tests.
    """
    indptr, indices, values = a
    for row in range(len(units)):
        weights[2 * row], weights[2 * row + 1] = _weight(row), _weight(row) * units[row]
    for row in range(len(units)):
        total, size, own = zeros(differences, 2), zeros(differences, 2), load(weights, 2 * row, 2)
        for entry in range(indptr[row], indptr[row + 1]):
            value, column = values[entry], widened(indices[entry])
            total += load(weights, 2 * column, 2) * value
            size += load(weights, 2 * column, 2) * magnitude(value)
            mirror = own * select(is_hermitian, conjugate(value), value)
            store(differences, 2 * column, load(differences, 2 * column, 2) - mirror)
            keep_rolled()
        store(differences, 2 * row, load(differences, 2 * row, 2) + total)
        store(sizes, 2 * row, size)
    worst, worst_row = 0.0, 0
    for at in range(len(sizes)):
        if not magnitude(differences[at]) <= worst * sizes[at].real and not np.isnan(worst):
            worst, worst_row = magnitude(differences[at]) / sizes[at].real, at >> 1
    return worst, worst_row


@kernel
def _find_diagonal(start: int, stop: int, a: CsrArrays, out: Array) -> None:
    """Copy the stored diagonal entries of some rows."""
    indptr, indices, values = a
    for row in range(start, stop):
        entry = first_at_least(indices, widened(indptr[row]), widened(indptr[row + 1]), row)
        if entry < indptr[row + 1] and indices[entry] == row:
            out[row] = values[entry]


@kernel
def _row_maxima(
    start: int, stop: int, indptr: Array, indices: Array, values: Array, columns: Array, out: Array
) -> None:
    """Find the largest scaled magnitude in each of some rows."""
    for row in range(start, stop):
        largest = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            largest = max(largest, magnitude(values[entry]) * columns[indices[entry]])
            keep_rolled()
        out[row] = largest


@kernel
def _scale(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    rows: Array,
    columns: Array,
    out: Array,
) -> None:
    """Multiply the entries of some rows by their row's and their column's scale."""
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            out[entry] = values[entry] * rows[row] * columns[widened(indices[entry])]
            keep_rolled()
