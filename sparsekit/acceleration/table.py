"""The table of hooks, with the estimates of work that decide whether a call is worth serving.

Nothing here imports NumPy or SciPy. A hook for a routine that a release of SciPy lacks is skipped.
"""

from typing import Any, TypeAlias

from sparsekit.acceleration.hooks import Hook

Matrix: TypeAlias = Any  # one of SciPy's, or an ndarray

SUPERLU = "linalg._dsolve._superlu"

_COMPRESSED, _COO, _EXTREMES = "_compressed._cs_matrix", "_coo._coo_base", "_data._minmax_mixin"
_BY_VECTOR, _BY_MATRIX = "product with a vector", "product with a dense matrix"
_ROWS, _COLUMNS = "selection on the major axis", "selection on the minor axis"
_SCALING, _POSITIONS = "scaling of rows or columns", "argmax or argmin on an axis"


_LONG_ROW = 64  # entries, from which NumPy's vectorised extremes are as quick as ours


def _by_rows(entries: int, rows: int) -> int:
    """Return the entries, or 0 if most rows are empty: SciPy passes over those faster."""
    return int(entries) if entries >= rows else 0


def _dense_work(x: Matrix, other: Matrix) -> int:
    return int(x.data.size * (1 + other.shape[-1] // 2))


def _sparse_work(x: Matrix, other: Matrix) -> int:
    """Estimate the work of a sparse product, or return 0 if checking its factors takes longer."""
    sizes = int(x.data.size), int(other.nnz)
    terms = sizes[0] * sizes[1] // max(x.shape[-1], 1)
    return 8 * sum(sizes) if 2 * terms >= max(sizes) else 0


def _pair_work(x: Matrix, other: Matrix, op: str) -> int:
    return 2 * _by_rows(x.data.size + other.nnz, len(x.indptr) - 1)


def _sum_work(x: Matrix, *_: object) -> int:
    return _by_rows(x.data.size, len(x.indptr) - 1)


def _extreme_work(x: Matrix, axis: int, *_: object) -> int:
    """Estimate the work of maxima. It is 0 along rows that are long, or mostly empty."""
    entries, rows = int(x.data.size), len(x.indptr) - 1
    if axis != x._swap((1, 0))[0]:
        return 4 * entries
    return 4 * _by_rows(entries, rows) if entries < _LONG_ROW * rows else 0


def _compression_work(x: Matrix, swap: Matrix) -> int:
    return _by_rows(x.data.size, swap(x.shape)[0])


def _scaling_work(x: Matrix, other: Matrix) -> int | None:
    """Estimate the work of ``x * other``, or return None unless that scales rows or columns."""
    height, width = x.shape[0], x.shape[1]
    is_dense = type(other).__name__ in ("ndarray", "matrix")
    is_scaling = is_dense and other.shape in ((height, 1), (1, width), (width,))
    return 2 * _sum_work(x) if is_scaling and min(height, width) > 1 else None


def _rows_work(x: Matrix, index: Matrix) -> int:
    """Estimate the work of taking rows, or return 0 if validating every row would take longer."""
    height = len(x.indptr)
    work: int = 2 * x.data.size * len(index) // height
    return work if work >= height else 0


def _submatrix_work(x: Matrix, major: object = None, minor: object = None) -> int:
    """Estimate the work of a slice. It is 0 unless the slice spans the whole major axis."""
    return 2 * int(x.data.size) if major is None or major == slice(None) else 0


def _factor_work(size: int, entries: int, *_: object) -> int:
    return 4 * int(entries)


HOOKS = [
    Hook(_COMPRESSED, "_matmul_vector", _BY_VECTOR, "products.by_vector"),
    Hook(_COMPRESSED, "_matmul_multivector", _BY_MATRIX, "products.by_matrix", _dense_work),
    Hook(_COO, "_matmul_multivector", _BY_MATRIX, "products.coo_by_matrix", _dense_work),
    Hook(_COMPRESSED, "_matmul_sparse", "sparse product", "products.by_sparse", _sparse_work),
    Hook(_COMPRESSED, "_binopt", "element-wise op", "elementwise.binopt", _pair_work),
    Hook(_COMPRESSED, "multiply", _SCALING, "elementwise.scale", _scaling_work),
    Hook(
        _COMPRESSED, "_multiply_2d_with_broadcasting", _SCALING, "elementwise.scale", _scaling_work
    ),
    Hook(_COMPRESSED, "_minor_reduce", "sum of rows", "reductions.row_sums", _sum_work),
    Hook(
        _EXTREMES, "_min_or_max_axis", "max or min on an axis", "reductions.extremes", _extreme_work
    ),
    Hook(_EXTREMES, "_argminmax_axis", _POSITIONS, "reductions.positions", 16),
    Hook(_EXTREMES, "_arg_min_or_max_axis", _POSITIONS, "reductions.positions", 16),
    Hook("_csr._csr_base", "tocsc", "CSR to CSC", "conversions.swap_format"),
    Hook("_csc._csc_base", "tocsr", "CSC to CSR", "conversions.swap_format"),
    Hook(_COMPRESSED, "tocoo", "to COO", "conversions.to_coo"),
    Hook(
        _COO, "_coo_to_compressed", "from COO", "conversions.coo_to_compressed", _compression_work
    ),
    Hook(_COO, "_sum_duplicates", "sum_duplicates of COO", "conversions.sum_duplicates", 16),
    Hook(_COMPRESSED, "sort_indices", "sort_indices", "conversions.sort_indices", 4),
    Hook(_COMPRESSED, "_major_index_fancy", _ROWS, "selection.listed_rows", _rows_work),
    Hook(_COMPRESSED, "_minor_index_fancy", _COLUMNS, "selection.listed_columns", 2),
    Hook(_COMPRESSED, "_get_submatrix", _COLUMNS, "selection.column_range", _submatrix_work),
    Hook(SUPERLU, "gssv", "spsolve", "direct.gssv", _factor_work),
    Hook(SUPERLU, "gstrf", "splu", "direct.gstrf", _factor_work),
]
