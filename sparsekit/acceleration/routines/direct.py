"""SuperLU's two entry points, through which ``spsolve``, ``splu`` and ``factorized`` all go.

Only a clearly regular matrix is served. SuperLU gets every other, so the warning, the exception or
the result for a singular one is its own.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg._dsolve import _superlu

from sparsekit.acceleration.accounts import ACCOUNTS, CURRENT
from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.fill import require_gain
from sparsekit.acceleration.routines.operands import MALFORMED
from sparsekit.dispatch.tape import wrap
from sparsekit.linalg.direct.factorization import Factorization, factorize, smallest_pivot
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import CSR, Sparse
from sparsekit.storage.validation import validated_csr

MAX_KEPT_ENTRIES = 1 << 22  # of a pattern that is kept, with its analysis, for the next matrix

LATEST_PATTERN: list[Pattern] = []

# By the bytes of a real number: a pivot, after equilibration, that SuperLU may find to be zero.
_DOUBTFUL_PIVOT = {4: 1e-4, 8: 1e-10}
_ORDERINGS = None, "COLAMD", "MMD_ATA", "MMD_AT_PLUS_A"
_SOLVE = "solve with the factors of splu"
_FAILURES = ValueError, MemoryError  # which include LinAlgError


def gssv(
    size: int,
    count: int,
    data: Array,
    indices: Array,
    indptr: Array,
    b: Array,
    is_csc: int,
    options: Mapping[str, object],
) -> tuple[Array, int]:
    """Solve a system for dense right-hand sides, and return SuperLU's code of success with them."""
    if b.ndim not in (1, 2) or not b.size or b.dtype != data.dtype:
        raise Declined(MALFORMED)
    factors = _factorized(_matrix(size, data, indices, indptr, options), bool(is_csc))
    try:
        return np.asfortranarray(factors.solve(b)), 0
    except _FAILURES:
        raise Declined("no finite solution") from None


def gstrf(
    size: int,
    count: int,
    data: Array,
    indices: Array,
    indptr: Array,
    *,
    csc_construct_func: Callable[..., object],
    ilu: bool,
    options: Mapping[str, object],
) -> "ServedLU":
    """Factorise a CSC matrix."""
    if ilu:
        raise Declined("incomplete factors")
    transpose = _matrix(size, data, indices, indptr, options)
    arrays = transpose.values, transpose.pattern.cols, transpose.pattern.indptr
    own_gstrf = getattr(_superlu.gstrf, "__wrapped__", _superlu.gstrf)

    def by_superlu() -> object:
        given = (one.copy() for one in arrays)  # SuperLU wants them writeable
        settings = {"csc_construct_func": csc_construct_func, "ilu": False, "options": options}
        return own_gstrf(size, count, *given, **settings)

    return ServedLU(_factorized(transpose, is_transposed=True), by_superlu)


def _matrix(
    size: int, data: Array, indices: Array, indptr: Array, options: Mapping[str, object]
) -> Sparse:
    """Return a checked copy of the arrays as CSR, on the latest pattern if they have the same."""
    # Whoever tunes SuperLU's pivoting or keeps the natural order is after its very factors.
    is_tuned = any(value is not None for name, value in options.items() if name != "ColPerm")
    if is_tuned or options.get("ColPerm") not in _ORDERINGS:
        raise Declined("options of SuperLU")
    if data.dtype.char not in "fdFD" or not data.dtype.isnative:
        raise Declined(f"dtype {data.dtype}")
    try:
        matrix = validated_csr(indptr, indices, converted(data, copy=True), (size, size), 0)
    except (ValueError, TypeError):
        raise Declined(MALFORMED) from None
    if not isinstance(matrix, CSR) or not matrix.pattern.nnz:
        raise Declined(MALFORMED)
    for pattern in LATEST_PATTERN[:]:
        if pattern.same_as(matrix.pattern):
            return matrix.like(pattern, matrix.values)
    require_gain(matrix)
    LATEST_PATTERN[:] = [matrix.pattern] if matrix.pattern.nnz <= MAX_KEPT_ENTRIES else []
    return matrix


def _factorized(matrix: Sparse, is_transposed: bool) -> Factorization:
    """Factorise a matrix or its transpose, or decline unless it is finite and clearly regular."""
    try:
        factors = factorize(wrap(matrix.mT if is_transposed else matrix))
    except _FAILURES:
        raise Declined("NaN, infinity, or too little memory") from None
    if not smallest_pivot(factors) > _DOUBTFUL_PIVOT[matrix.values.real.itemsize]:
        raise Declined("singular, or nearly so")
    return factors


class ServedLU:
    """Our factors in the place of a ``SuperLU`` object, which is made if its own are asked for."""

    def __init__(self, factors: Factorization, by_superlu: Callable[[], object]) -> None:
        self._factors, self._by_superlu = factors, by_superlu
        self.shape, self.nnz = factors.shape, factors.nnz

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # so that isinstance() takes it for SciPy's
        return _superlu.SuperLU

    @functools.cached_property
    def _scipys(self) -> Any:
        return self._by_superlu()

    L = property(lambda self: self._scipys.L)
    U = property(lambda self: self._scipys.U)
    perm_r = property(lambda self: self._view(self._scipys.perm_r))
    perm_c = property(lambda self: self._view(self._scipys.perm_c))

    def _view(self, array: Array) -> Array:
        """Return a view that keeps this object alive, as SuperLU's permutations do."""
        return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__, of=self))

    def solve(self, rhs: Any, trans: Any = "N") -> Any:
        """Solve with the matrix, its transpose or its adjoint. SuperLU gets any unusual call."""
        dtype = self._factors.dtype
        is_usual = type(rhs) is np.ndarray and rhs.ndim in (1, 2) and rhs.size
        if is_usual and np.can_cast(rhs.dtype, dtype) and trans in ("N", "T", "H"):
            started, served_before = perf_counter(), CURRENT.served
            with contextlib.suppress(*_FAILURES):
                x = np.asfortranarray(self._factors.solve(converted(rhs, dtype), trans))
                ACCOUNTS.add_served(_SOLVE, perf_counter() - started, served_before)
                return x
        return self._scipys.solve(rhs, trans)

    def __deepcopy__(self, memo: object) -> Self:  # as SuperLU's `solve` is its own deep copy
        return self

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle 'SuperLU' object")
