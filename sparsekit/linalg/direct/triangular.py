"""The inverse of a triangular matrix, applied by forward or back substitution in O(nnz) time."""

import numpy as np

from sparsekit.linalg.matrices import adjoint_of
from sparsekit.linalg.operators import Diagonal, Operator, Product
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.triangular import substitute


class Substitution(Operator):
    """Solves ``out = weights * x + strict @ out``, where ``strict`` is strictly triangular."""

    def __init__(self, strict: Sparse, is_lower: bool, weights: Array | None) -> None:
        super().__init__(strict.shape, strict.dtype)
        self._strict, self._is_lower = strict, is_lower
        self._weights = np.empty(0, self.dtype) if weights is None else weights

    def apply(self, x: Array, out: Array) -> None:
        """Substitute for one vector, or for one in each row."""
        substitute(self._strict.rows(), self._is_lower, self._weights, x, out)

    def apply_to_columns(self, columns: Array) -> Array:
        """Substitute for all columns in one call."""
        rows = converted(columns.T, copy=True)
        self.apply(rows, rows)
        return rows.T

    def adjoint(self) -> Operator:
        """Return the substitution that runs the other way, with the conjugate transpose."""
        unweighted = Substitution(adjoint_of(self._strict), not self._is_lower, None)
        if not len(self._weights):
            return unweighted
        return Product(Diagonal(self._weights.conj()), unweighted)


def triangle_inverse(a: Sparse, is_lower: bool, diagonal: Array | None) -> Substitution:
    """Return an operator that applies the inverse of the lower or upper triangle of ``a``.

    ``diagonal``, which must have no zero, replaces the diagonal of ``a``. None stands for ones.
    """
    rows, cols = a.pattern.coords
    strict = a.keeping(cols < rows if is_lower else cols > rows)
    weights = None if diagonal is None else 1 / diagonal
    values = -strict.values
    if weights is not None:
        values *= weights.repeat(np.diff(strict.pattern.indptr))
    return Substitution(strict.with_values(values, strict.fill), is_lower, weights)
