"""Equilibration: row and column scales that take the units out of a square matrix.

The scaled matrix has no entry much above 1, and one of about 1 in each row and each column. The
scales are the dual variables of the matching of rows to columns whose entries have the largest
product (Olschowka and Neumaier, 1996). That matching is the same in any units. For most matrices it
is the diagonal, which one pass over the entries shows. Scales are powers of two, which are exact.
"""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.matrices import adjoint_of, diagonal_of, reduce_rows, repeat_by_row, scaled
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.matching import complete_matching
from sparsekit_kernels.cpu.structure.gather import gather

_MAX_SPREAD = 400  # in bits: a matching that moves the scales further would make vectors overflow


class ScaledMatrix(NamedTuple):
    """``matrix`` is ``diag(rows) @ a @ diag(columns)``, for the user's matrix ``a``."""

    matrix: Sparse
    rows: Array
    columns: Array
    is_hermitian: bool
    is_structurally_singular: bool  # no values on its nonzero cells would make it regular

    def adjoint(self) -> "ScaledMatrix":
        return self._replace(matrix=adjoint_of(self.matrix), rows=self.columns, columns=self.rows)


def equilibrated(a: Sparse, is_hermitian: bool) -> ScaledMatrix:
    """Scale a finite matrix of double precision. A Hermitian one stays Hermitian."""
    diagonal, magnitudes = np.abs(diagonal_of(a)), np.abs(a.values)
    columns = np.ones(len(diagonal))
    if is_hermitian:
        columns /= np.sqrt(np.where(diagonal, diagonal, 1))
        magnitudes *= gather(columns, a.pattern.cols)
    largest = reduce_rows(np.maximum, a, magnitudes).clip(0)
    is_complete = bool(largest.all())
    row_bits, column_bits = -np.log2(np.where(largest, largest, 1)), np.log2(columns)
    if (largest > 2 * diagonal * columns).any():
        costs = -np.log2(magnitudes) - repeat_by_row(a, row_bits)
        row_duals, column_duals, is_complete = _matching_duals(a, costs)
        if max(np.ptp(row_duals), np.ptp(column_duals)) < _MAX_SPREAD:
            row_bits, column_bits = row_bits + row_duals, column_bits + column_duals
    if is_hermitian:
        row_bits = column_bits = (row_bits + column_bits) / 2
    rows, columns = (np.exp2(bits.round().clip(-1022, 1022)) for bits in (row_bits, column_bits))
    return ScaledMatrix(scaled(a, rows, columns), rows, columns, is_hermitian, not is_complete)


def _matching_duals(a: Sparse, costs: Array) -> tuple[Array, Array, bool]:
    """Return the duals of the cheapest matching, and whether it exists. No cost is negative."""
    size, columns = a.shape[0], a.pattern.cols
    row_duals, column_duals = np.zeros(size), np.full(size, np.inf)
    np.minimum.at(column_duals, columns, costs)
    column_duals[column_duals == np.inf] = 0
    is_tight = (costs <= gather(column_duals, columns)) & (columns == a.pattern.coords[0])
    column_of = np.full(size, -1)
    column_of[columns[is_tight]] = columns[is_tight]
    matrix = a.rows()._replace(values=costs)
    return row_duals, column_duals, complete_matching(matrix, row_duals, column_duals, column_of)
