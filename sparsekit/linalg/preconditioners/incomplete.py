"""ILU(0): LU factors in which only the cells that the matrix stores are computed.

It takes O(nnz) time for rows of bounded length (Saad, Iterative Methods, section 10.3). After a bad
pivot it starts again with a larger diagonal (Manteuffel, 1980).
"""

import numpy as np

from sparsekit.linalg.direct.triangular import triangle_inverse
from sparsekit.linalg.matrices import diagonal_matrix, diagonal_of, row_norms, sum_of
from sparsekit.linalg.operators import Matrix, Operator, Product, random_vector
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.triangular import factorise
from sparsekit_kernels.cpu.solvers.vectors import norm

# Fractions of each row's norm to add to the diagonal, tried in turn. The last makes it dominant.
_SHIFTS = 0, 1e-3, 1e-2, 0.05, 0.2, 0.5, 1.5


def ilu0(a: Sparse) -> Operator:
    """Return an operator that applies the inverse of the ILU(0) factors."""
    diagonal, sizes = diagonal_of(a), row_norms(a)
    sizes[sizes == 0] = 1
    if np.count_nonzero(diagonal) < len(diagonal):
        a = sum_of(a, diagonal_matrix(np.zeros_like(diagonal)))
    entries = np.flatnonzero(a.pattern.coords[0] == a.pattern.cols)
    phases = np.where(diagonal == 0, 1, np.sign(diagonal))
    # Conjugate gradients need a definite preconditioner, so pivots must keep the diagonal's sign.
    is_definite = len({*np.sign(diagonal.real).tolist()}) == 1 and Matrix(a).is_hermitian()
    signs = np.sign(diagonal.real).astype(float) if is_definite else np.zeros(len(diagonal))
    eps = float(np.finfo(a.dtype).eps)
    sample = random_vector(np.random.default_rng(0), len(diagonal), a.dtype)
    for shift in _SHIFTS:
        values = a.values.copy()
        values[entries] += shift * sizes * phases
        floors = (eps**0.5 * (np.abs(diagonal) + shift * sizes)).astype(float)
        if factorise(a.rows()._replace(values=values), entries, signs, floors):
            factors = a.with_values(values, a.fill)
            upper = triangle_inverse(factors, False, values[entries])
            inverse = Product(upper, triangle_inverse(factors, True, None))
            # The triangular solves can be unstable even when every pivot is acceptable.
            if norm(Matrix(a)(inverse(sample * sizes)) / sizes) <= norm(sample) / eps**0.5:
                return inverse
    raise np.linalg.LinAlgError("the incomplete factors are unstable; use another preconditioner")
