"""Validate the index arrays of a CSR matrix from another library, in O(rows + entries)."""

import enum

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, kernel, run


class Check(enum.IntEnum):
    """A level of validation, which includes the levels before it."""

    POINTERS = 0  # the row pointers never decrease
    RANGE = 1  # every column is in range
    ORDER = 2  # the columns of each row are strictly ascending


def first_failure(matrix: CsrMatrix, check: Check) -> Check | None:
    """Return the first level up to ``check`` that the matrix fails, or None.

    Its first pointer must be 0, and its last must be its number of entries.
    """
    failures = np.zeros(len(Check), bool)
    work = (matrix.height + matrix.nnz * check) // 4
    largest = min(matrix.width - 1, np.iinfo(matrix.indices.dtype).max)
    run(_check, matrix.height, work, matrix.indptr, matrix.indices, largest, int(check), failures)
    return Check(int(failures.argmax())) if failures.any() else None


@kernel
def _check(
    start: int, stop: int, indptr: Array, indices: Array, largest: int, check: int, failures: Array
) -> None:
    """Set ``failures[level]`` for each level up to ``check`` that rows ``start:stop`` fail."""
    first, end = indptr[start], indptr[stop]
    is_malformed = (first < 0) | (end > len(indices))
    for row in range(start, stop):
        is_malformed |= indptr[row] > indptr[row + 1]
    if is_malformed:
        failures[0] = True
    if is_malformed or first == end or check == 0:
        return
    lowest = highest = indices[first]
    for at in range(first, end):
        lowest, highest = min(lowest, indices[at]), max(highest, indices[at])
    if lowest < 0 or highest > largest:
        failures[1] = True
    if check == 1:
        return
    descents = 0  # count all, then subtract those at the starts of rows
    for at in range(first + 1, end):
        descents += indices[at] <= indices[at - 1]
    for row in range(start + 1, stop):
        if first < indptr[row] < indptr[row + 1]:
            descents -= indices[indptr[row]] <= indices[indptr[row] - 1]
    if descents:
        failures[2] = True
