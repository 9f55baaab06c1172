"""Small computations on the entries of a square sparse matrix, which many solvers need."""

from typing import cast

import numpy as np

from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import CSR, INT64, Sparse
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_runs
from sparsekit_kernels.cpu.solvers.entries import diagonal_values, scaled_values


def with_dtype(a: Sparse, dtype: DType) -> Sparse:
    """Return ``a`` with values of ``dtype``. A lazy transpose stays lazy."""
    if a.dtype == dtype:
        return a
    return a.mapped(lambda values: converted(values, dtype), dtype.type(0))


def adjoint_of(a: Sparse) -> Sparse:
    """Return the conjugate transpose."""
    return (a.mapped(np.conj, a.fill) if a.dtype.kind == "c" else a).mT


def diagonal_matrix(diagonal: Array) -> Sparse:
    """Return the CSR matrix that stores this diagonal and nothing else."""
    positions = np.arange(len(diagonal) + 1)
    pattern = Pattern.from_rows((len(diagonal),) * 2, positions, positions[:-1])
    return CSR(pattern, diagonal, diagonal.dtype.type(0), INT64)


def diagonal_of(a: Sparse) -> Array:
    """Return the diagonal as a dense vector."""
    return diagonal_values((a.source or a).rows())


def reduce_rows(ufunc: np.ufunc, a: Sparse, values: Array) -> Array:
    """Reduce ``values``, one for each entry of ``a``, over each row."""
    return fold_runs(fold_by(ufunc, values.dtype), a.pattern.indptr, values)


def row_norms(a: Sparse) -> Array:
    """Return the sum of the magnitudes in each row."""
    return reduce_rows(np.add, a, np.abs(a.values))


def repeat_by_row(a: Sparse, vector: Array) -> Array:
    """Return for each entry of ``a`` the item of ``vector`` that belongs to its row."""
    return vector.repeat(np.diff(a.pattern.indptr))


def scaled(a: Sparse, rows: Array, columns: Array) -> Sparse:
    """Return ``diag(rows) @ a @ diag(columns)``."""
    return a.with_values(scaled_values(a.rows(), rows, columns), a.fill)


def sum_of(a: Sparse, b: Sparse) -> Sparse:
    """Return ``a + b``."""
    return cast(Sparse, elementwise(np.add, a, b))
