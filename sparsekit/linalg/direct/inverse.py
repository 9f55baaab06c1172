"""The inverse of a matrix as an operator, for methods that apply it many times."""

import numpy as np

from sparsekit.linalg.direct.factors import factored, negligible_pivot
from sparsekit.linalg.direct.ordering import dense_degree, graph_of
from sparsekit.linalg.direct.system import System
from sparsekit.linalg.operators import Operator, Scaled
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.factors.readout import pivots_of
from sparsekit_kernels.cpu.ordering.graph import widest_level

MAX_FRONT_WIDTH = 20_000  # beyond it, the factors of a mesh take gigabytes and minutes


def front_width(a: Sparse) -> int:
    """Estimate how many unknowns cut the graph of ``a`` in two, which sets its factors' cost."""
    return widest_level(graph_of(a.pattern.rows), dense_degree(a.shape[0]))


def exact_inverse(a: Sparse) -> Operator | None:
    """Return the inverse of a finite matrix, or None if a pivot is exactly zero."""
    system = System(a, may_split=False).scaled
    inverse = factored(system)
    diagonal, subdiagonal = pivots_of(inverse.factors)
    is_in_block = (subdiagonal != 0) | (np.roll(subdiagonal, 1) != 0)
    if np.count_nonzero((diagonal != 0) | is_in_block) < a.shape[0]:
        return None
    return Scaled(inverse, system.columns, system.rows).astype(a.dtype)


def generalised_inverse(a: Sparse, negligible: float) -> Operator:
    """Return an inverse that leaves out the null space of a finite matrix.

    An eigenvalue of the equilibrated matrix below ``negligible`` counts as zero. Its pivot can be
    n times as large, since the eigenvector is spread over n unknowns.
    """
    system, size = System(a, may_split=False).scaled, a.shape[0]
    inverse, limit = factored(system), max(size * negligible, negligible_pivot(size))
    diagonal, subdiagonal = inverse.factors.diagonal, inverse.factors.subdiagonal
    subdiagonal[np.abs(subdiagonal) <= limit] = 0  # a 2 x 2 pivot made of rounding errors
    is_single = (subdiagonal == 0) & (np.roll(subdiagonal, 1) == 0)
    diagonal[is_single & (np.abs(diagonal) <= limit)] = 0
    return Scaled(inverse, system.columns, system.rows).astype(a.dtype)
