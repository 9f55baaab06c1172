"""`matmul_reduce` of a sparse vector, such as the frontier of a search, and a sparse matrix."""

import numpy as np

from sparsekit.ops.reduce.semirings import FOLDS, Algebra, for_kernels
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.positions import can_count
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_slots
from sparsekit_kernels.cpu.semirings.frontier import VectorMask, fold_by_sorting, list_terms

_NO_COLUMNS, _NO_FLAGS = np.empty(0, np.int32), np.empty(0, bool)


def vector_by_matrix(
    algebra: Algebra, vector: Sparse, matrix: Sparse, mask: Data | None, complement: bool
) -> tuple[Pattern, Array]:
    """Return the pattern and values of ``vector @ matrix``: the allowed cells that have a term."""
    rows, pattern, width = vector.pattern.cols, matrix.pattern, matrix.shape[1]
    if pattern.has_cheap_rows:
        bounds = pattern.indptr.take(rows), pattern.indptr[1:].take(rows)
    else:
        rows = rows.astype(pattern.cols.dtype, copy=False)  # or NumPy would convert the others
        bounds = pattern.coords[0].searchsorted(rows), pattern.coords[0].searchsorted(rows, "right")
    factors, values = for_kernels(vector.values), for_kernels(matrix.values)
    allowed = _vector_mask(mask, width, bool(complement))
    columns, terms = list_terms(algebra.ring, factors, bounds, pattern.cols, values, allowed)
    by_column = _fold_densely if can_count(width, len(terms), terms.itemsize + 1) else _fold_sorted
    cells, values = by_column(algebra, width, columns, terms)
    return Pattern.from_coords((width,), cells[None]), values


def _vector_mask(mask: Data | None, width: int, complement: bool) -> VectorMask:
    """Return the kernel's form of a mask that is dense, sparse, a broadcast scalar or absent."""
    if mask is not None and mask.shape == (width,):
        if not isinstance(mask, Sparse):
            return VectorMask(True, _NO_COLUMNS, for_kernels(mask), False, complement)
        values = for_kernels(mask.values)
        return VectorMask(False, mask.pattern.cols, values, bool(mask.fill), complement)
    is_nonzero = mask is None or (mask.to_array() if isinstance(mask, Sparse) else mask).item()
    return VectorMask(False, _NO_COLUMNS, _NO_FLAGS, bool(is_nonzero), complement)


def _fold_densely(
    algebra: Algebra, width: int, columns: Array, terms: Array
) -> tuple[Array, Array]:
    """Fold the terms by column in a dense accumulator. Return the columns and their values."""
    totals = fold_slots(fold_by(FOLDS[algebra.reduce], terms.dtype), columns, width, terms)
    if algebra.reduce == "any" and algebra.combine == "one":
        cells = totals.nonzero()[0]
    else:
        has_term = np.zeros(width, bool)
        has_term[columns] = True
        cells = has_term.nonzero()[0]
    return cells, algebra.finished(totals[cells], lambda: np.bincount(columns)[cells])


def _fold_sorted(algebra: Algebra, width: int, columns: Array, terms: Array) -> tuple[Array, Array]:
    """Fold the terms by column by sorting them. Return the columns and their values."""
    cells, totals, counts = fold_by_sorting(algebra.ring, columns, terms)
    return cells, algebra.finished(totals, lambda: counts)
