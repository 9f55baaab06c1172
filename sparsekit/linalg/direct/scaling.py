"""Equilibration: row and column scales that take the units out of a square matrix.

The scaled matrix has no entry much above 1, and one not far below 1 in each row and each column.
The scales are the dual variables of the matching of rows to columns whose entries have nearly the
largest product (Olschowka and Neumaier, 1996). That matching is the same in any units. For most
matrices it is the diagonal, which one pass over the entries shows. Scales are powers of two, which
are exact.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sparsekit.linalg.direct.ordering import dense_degree
from sparsekit.linalg.matrices import adjoint_of, diagonal_of, scaled
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.entries import row_maxima, scaled_values
from sparsekit_kernels.cpu.solvers.matching import SLACK, cheap_matching

_MAX_SPREAD = 400  # in bits: a matching that moves the scales further would make vectors overflow


Symmetry: TypeAlias = Literal["hermitian", "symmetric"] | None


class ScaledMatrix(NamedTuple):
    """``matrix`` is ``diag(rows) @ a @ diag(columns)``, for the user's matrix ``a``."""

    matrix: Sparse
    rows: Array
    columns: Array
    symmetry: Symmetry
    matching: Array | None  # each row's column, or -1; None for the diagonal
    is_structurally_singular: bool  # no values on its nonzero cells would make it regular

    def adjoint(self) -> "ScaledMatrix":
        """Return the scaled form of the conjugate transpose."""
        matching = (
            None
            if self.matching is None or self.is_structurally_singular
            else np.argsort(self.matching)
        )
        return self._replace(
            matrix=adjoint_of(self.matrix), rows=self.columns, columns=self.rows, matching=matching
        )


def equilibrated(a: Sparse, symmetry: Symmetry, like: ScaledMatrix | None = None) -> ScaledMatrix:
    """Scale a finite matrix of double precision. A symmetric one stays symmetric.

    The scales and the matching of a similar matrix, ``like``, make the search shorter.
    """
    size, diagonal = a.shape[0], np.abs(diagonal_of(a))
    columns, preferred, matching = np.ones(size), np.arange(size), None
    if like and like.matching is not None:
        columns, preferred = like.columns, like.matching
    elif symmetry:
        columns /= np.sqrt(np.where(diagonal, diagonal, 1))
    largest = row_maxima(a.rows(), columns)
    is_complete, rows = bool(largest.all()), 1 / np.where(largest, largest, 1)
    if (largest > 2**SLACK * diagonal * columns).any():
        sizes = np.abs(scaled_values(a.rows(), rows, columns))
        costs = a.rows()._replace(values=np.negative(np.log2(sizes, out=sizes), out=sizes))
        row_duals, column_duals, matching, is_complete = cheap_matching(costs, preferred)
        if max(np.ptp(row_duals), np.ptp(column_duals)) < _MAX_SPREAD:
            rows, columns = rows * np.exp2(row_duals), columns * np.exp2(column_duals)
    # Elimination sums a dense row's entries, which would then dwarf the pivots.
    lengths = np.diff(a.pattern.indptr)
    longest = max(dense_degree(size), 8 * a.pattern.nnz / max(size, 1))  # of the sparse rows
    if symmetry:
        rows = np.sqrt(rows) * np.sqrt(columns)
        for row in np.flatnonzero(lengths > longest).tolist():
            rows[row] /= _excess_of(a, row, rows, longest * (diagonal[row] * rows[row] * rows[row]))
        rows = columns = _nearest_powers_of_two(rows)
    else:
        rows /= np.where(lengths > longest, lengths, 1)
        rows, columns = _nearest_powers_of_two(rows), _nearest_powers_of_two(columns)
    return ScaledMatrix(
        scaled(a, rows, columns), rows, columns, symmetry, matching, not is_complete
    )


def _excess_of(a: Sparse, row: int, scales: Array, bearable: float) -> float:
    """Return the sum of a symmetrically scaled row, or 1 if that of its squares is ``bearable``.

    So it is in a definite matrix, whose pivot must not be made to look like a rounding error.
    """
    entries = slice(*a.pattern.indptr[row : row + 2])
    sizes = np.abs(a.values[entries]) * scales[a.pattern.cols[entries]] * scales[row]
    return max(float(sizes.sum()), 1.0) if np.square(sizes).sum() > bearable else 1.0


def _nearest_powers_of_two(scales: Array) -> Array:
    """Round positive scales to powers of two, within the normal range."""
    raised = (scales * 2**0.5).clip(2.0**-1022, 2.0**1022)
    powers: Array = (raised.view(np.int64) & (0x7FF << 52)).view(np.float64)  # the exponent alone
    return powers
