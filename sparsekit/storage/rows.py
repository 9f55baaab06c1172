"""A pattern as rows for a kernel, leaving out empty ones if they would outnumber its entries."""

import numpy as np

from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.pattern import Pattern
from sparsekit_kernels.runtime import index_dtype


def rows_in_use(a: Pattern) -> tuple[Array | None, Array]:
    """Row pointers: of all rows, or of those whose coordinates are returned too."""
    if a.height <= a.nnz:
        return None, a.indptr
    rows = a.coords[:-1]
    is_start = np.ones(a.nnz + 1, bool)
    is_start[1:-1] = (rows[:, 1:] != rows[:, :-1]).any(axis=0)
    indptr = np.flatnonzero(is_start).astype(index_dtype(a.nnz))
    return rows[:, indptr[:-1]], indptr


def pattern_of_rows(shape: Shape, names: Array | None, indptr: Array, cols: Array) -> Pattern:
    """The inverse of `rows_in_use`."""
    if names is None:
        return Pattern.from_rows(shape, indptr, cols)
    return Pattern.from_coords(shape, np.vstack([names.repeat(np.diff(indptr), 1), cols]))
