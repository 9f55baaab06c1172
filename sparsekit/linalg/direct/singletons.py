"""The triangular parts of an unsymmetric matrix, which need substitution and no factors.

A *singleton* is a row or a column that has only its diagonal left, once earlier singletons are set
aside. With those rows first and those columns last, the matrix is lower triangular but for a *core*
in the middle. Let ``D`` be the core and the diagonal, ``F`` the other entries in the first columns,
and ``G`` the rest, which is in the last rows. Then ``A = (I + F inv(D)) D (I + inv(D) G)``, so only
``D`` is factorised. The symmetrised pattern of a citation graph, say, would fill almost completely.
"""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.direct.triangular import Substitution
from sparsekit.storage.arrays import Array
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.ordering.acyclic import acyclic_order
from sparsekit_kernels.cpu.ordering.graph import INDEX
from sparsekit_kernels.cpu.structure.select import keep_entries
from sparsekit_kernels.csr import CsrMatrix

MIN_SHARE = 0.2  # of the entries, that must be in F and G to repay two more passes in each solve


class Singletons(NamedTuple):
    """The order that shows the triangular parts, and which entries of the matrix they have."""

    order: Array
    places: Array  # of each row in that order
    first_columns: Rearrangement
    last_rows: Rearrangement
    diagonal: Array

    @property
    def nnz(self) -> int:
        """The number of entries in F and G."""
        return self.first_columns.pattern.nnz + self.last_rows.pattern.nnz

    def substitutions(self, a: Sparse) -> tuple[Substitution, Substitution]:
        """Return the inverses of the factors left and right of ``D``, for the values of ``a``."""
        diagonal = np.where(self.diagonal < 0, 0, a.values[self.diagonal])
        # As in the factors, a pivot of zero leaves its unknown out.
        weights = np.divide(-1, diagonal, out=np.zeros_like(diagonal), where=diagonal != 0)
        (first, left), (last, right) = (
            part.move(a.values) for part in (self.first_columns, self.last_rows)
        )
        left, right = left * weights[first.cols], right * weights.repeat(np.diff(last.indptr))
        return (
            Substitution(a.like(first, left), True, None),
            Substitution(a.like(last, right), True, None),
        )


def split_singletons(
    matrix: CsrMatrix, transpose: CsrMatrix
) -> tuple[Singletons, CsrMatrix] | None:
    """Return the singletons and ``D``, or None if they are few. The values number the entries."""
    first, last = acyclic_order(transpose), acyclic_order(matrix)
    at_most = sum(
        (np.diff(one.indptr)[found] - 1).sum()
        for one, found in ((transpose, first), (matrix, last))
    )
    if at_most <= MIN_SHARE * matrix.nnz:
        return None
    is_first, is_core = np.zeros(matrix.height, bool), np.ones(matrix.height, bool)
    is_first[first], is_core[first], is_core[last] = True, False, False
    order = np.r_[first, np.flatnonzero(is_core), last[~is_first[last]][::-1]].astype(INDEX)
    places, diagonal = np.argsort(order).astype(INDEX), np.full(len(order), -1, INDEX)

    rows, columns = np.arange(len(order)).repeat(np.diff(matrix.indptr)), matrix.indices
    is_diagonal = rows == columns
    diagonal[places[rows[is_diagonal]]] = matrix.values[is_diagonal]
    is_kept = is_diagonal | (is_core[rows] & is_core[columns])
    parts = [
        Rearrangement.sorting(
            (len(order),) * 2, places[np.array([rows[flags], columns[flags]])], matrix.values[flags]
        )
        for flags in (~is_kept & is_first[columns], ~is_kept & ~is_first[columns])
    ]
    return Singletons(order, places, parts[0], parts[1], diagonal), keep_entries(matrix, is_kept)
