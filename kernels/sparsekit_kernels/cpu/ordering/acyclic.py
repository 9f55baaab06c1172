"""The vertices of a directed graph that lead to no cycle, by Kahn's topological sort (1962).

The cost is O(vertices + edges).
"""

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, kernel
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled


def acyclic_order(transpose: CsrMatrix) -> Array:
    """Return the rows of a square pattern that substitution can solve, in an order that it can.

    The pattern is given as its transpose. Apart from the diagonal, each of these rows has entries
    only in the columns of earlier ones.
    """
    waiting, order = np.zeros((2, transpose.height), INDEX)
    return order[: _acyclic_order(transpose.indptr, transpose.indices, waiting, order)]


@kernel
def _acyclic_order(indptr: Array, rows: Array, waiting: Array, order: Array) -> int:
    """Fill ``order``, and return its length. ``waiting`` counts each row's unsolved columns."""
    for column in range(len(order)):
        for at in range(indptr[column], indptr[column + 1]):
            waiting[rows[at]] += rows[at] != column
            keep_rolled()
    done, found = 0, 0
    for row in range(len(order)):
        order[found] = row
        found += waiting[row] == 0
        keep_rolled()
    while done < found:
        column, done = order[done], done + 1
        for at in range(indptr[column], indptr[column + 1]):
            waiting[rows[at]] -= 1  # which the diagonal takes below zero
            if waiting[rows[at]] == 0:
                order[found], found = rows[at], found + 1
    return found
