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
    """Return an inverse that leaves out the pivots below ``negligible``, as of a null space."""
    system = System(a, may_split=False).scaled
    inverse = factored(system)
    diagonal, subdiagonal = inverse.factors[1:3]
    is_single = (subdiagonal == 0) & (np.roll(subdiagonal, 1) == 0)
    diagonal[is_single & (np.abs(diagonal) <= max(negligible, negligible_pivot(a.shape[0])))] = 0
    return Scaled(inverse, system.columns, system.rows).astype(a.dtype)
