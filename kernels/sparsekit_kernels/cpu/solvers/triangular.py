"""Sparse forward and back substitution, and the ILU(0) factorisation.

Each row depends on earlier ones, so a right-hand side is solved on one thread, in O(nnz) time.
"""

import numpy as np

from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, index_dtype, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, multiply_add

_STEPS_PER_SEARCH = 8


def substitute(strict: CsrMatrix, is_lower: bool, weights: Array, b: Array, out: Array) -> None:
    """Set ``out = weights * b + strict @ out``, for a vector in each row of ``b`` and ``out``.

    ``strict`` is strictly triangular. ``weights`` may be empty, for ones. ``out`` may be ``b``.
    """
    count = b.size // max(strict.height, 1)
    work = 2 * count * (strict.height + strict.nnz)
    run(_substitute, count, work, strict.arrays, is_lower, weights, b, out)


@kernel
def _substitute(
    start: int, stop: int, strict: CsrArrays, is_lower: bool, weights: Array, b: Array, out: Array
) -> None:
    """Solve for a range of right-hand sides.

    Each row is read towards the diagonal, so that only its last term waits for the previous row.
    """
    (indptr, indices, values), size = strict, len(strict[0]) - 1
    step, shift = (1, 0) if is_lower else (-1, 1)
    for column in range(start, stop if size else start):
        base, row = column * size, 0 if is_lower else size - 1
        at = widened(indptr[row + shift]) - shift
        for _ in range(size):
            total = b[base + row] * weights[row] if len(weights) else b[base + row]
            end = indptr[row + 1 - shift] - shift
            while at != end:
                total = multiply_add(values[at], out[base + indices[at]], total)
                at += step
                keep_rolled()
            out[base + row] = total
            row += step


def factorise(matrix: CsrMatrix, diagonal: Array, signs: Array, floors: Array) -> bool:
    """Overwrite the matrix's values with its ILU(0) factors, and return whether that succeeded.

    ``diagonal[i]`` is the position of row i's diagonal entry. Pivot i must be finite and exceed
    ``floors[i]``: in magnitude if ``signs[i]`` is 0, and otherwise after multiplying by that sign.
    """
    entries = np.zeros(matrix.height, index_dtype(matrix.nnz + 1))
    return bool(_factorise(matrix.arrays, diagonal, signs, floors, entries))


@kernel
def _factorise(
    matrix: CsrArrays, diagonal: Array, signs: Array, floors: Array, entries: Array
) -> bool:
    """Eliminate row by row, in the IKJ order (Saad, Iterative Methods, section 10.3).

    ``entries[j]`` is workspace: 1 plus the position of the latest entry seen in column j.
    """
    indptr, indices, values = matrix
    for row in range(len(diagonal)):
        first, end = indptr[row], indptr[row + 1]
        for at in range(first, end):
            entries[indices[at]] = at + 1
            keep_rolled()
        for at in range(first, diagonal[row]):
            above, stop = widened(diagonal[indices[at]]), widened(indptr[indices[at] + 1])
            values[at] = factor = values[at] / values[above]
            if stop - above <= _STEPS_PER_SEARCH * (end - at):
                for source in range(above + 1, stop):
                    if entries[indices[source]] > first:
                        values[entries[indices[source]] - 1] -= factor * values[source]
                    keep_rolled()
            else:  # the pivot row is much longer, so search it instead of scanning it
                for target in range(at + 1, end):
                    above = first_at_least(indices, above, stop, indices[target])
                    if above < stop and indices[above] == indices[target]:
                        values[target] -= factor * values[above]
                    keep_rolled()
        pivot = values[diagonal[row]]
        if not floors[row] < (pivot.real * signs[row] if signs[row] else abs(pivot)) < np.inf:
            return False
    return True
