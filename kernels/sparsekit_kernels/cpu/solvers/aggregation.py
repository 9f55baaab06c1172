"""Greedy aggregation for algebraic multigrid (Vanek, Mandel and Brezina, 1996), in O(nnz) time.

An aggregate is a root unknown and its strongly connected neighbours. An entry is *strong* if its
strength is positive and reaches its row's threshold, and *mutual* if it reaches its column's too.
"""

import numpy as np

from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled


def aggregate(strengths: CsrMatrix, thresholds: Array) -> tuple[Array, int]:
    """Return each row's aggregate (-1 if it has no strong entry) and the number of aggregates."""
    labels = np.full(strengths.height, -1, strengths.indices.dtype)
    return labels, _aggregate(strengths.arrays, thresholds, labels)


@inline
def _is_mutual(matrix: CsrArrays, thresholds: Array, row: int, at: int) -> bool:
    _, indices, strengths = matrix
    is_mutual: bool = (strengths[at] > 0) & (
        strengths[at] >= max(thresholds[row], thresholds[indices[at]])
    )
    return is_mutual


@inline
def _strongest(matrix: CsrArrays, thresholds: Array, labels: Array, row: int, any_row: bool) -> int:
    """Return a row's strongest neighbour, or -1. Unless ``any_row``, skip unassigned ones."""
    indptr, indices, strengths = matrix
    found, most = widened(-1), 0.0
    for at in range(indptr[row], indptr[row + 1]):
        if thresholds[row] <= strengths[at] > most and (any_row or labels[indices[at]] >= 0):
            found, most = widened(indices[at]), np.float64(strengths[at])
        keep_rolled()
    return found


@kernel
def _aggregate(matrix: CsrArrays, thresholds: Array, labels: Array) -> int:
    """Fill ``labels``, which start as -1, and return the number of aggregates."""
    (indptr, indices, _), count = matrix, 0
    # Pass 1: a row whose mutual neighbours are all unassigned forms an aggregate with them.
    for row in range(len(labels)):
        at, neighbours, is_free = widened(indptr[row]), 0, labels[row] < 0
        while is_free and at < indptr[row + 1]:
            if _is_mutual(matrix, thresholds, row, at):
                neighbours, is_free = neighbours + 1, labels[indices[at]] < 0
            at += 1
        if is_free and neighbours:
            labels[row] = count
            for at in range(indptr[row], indptr[row + 1]):
                if _is_mutual(matrix, thresholds, row, at):
                    labels[indices[at]] = count
                keep_rolled()
            count += 1
    # Pass 2: other rows join a neighbour. Their labels stay negative for now, to prevent chains.
    for row in range(len(labels)):
        other = _strongest(matrix, thresholds, labels, row, False) if labels[row] == -1 else -1
        if other >= 0:
            labels[row] = -2 - labels[other]
    for row in range(len(labels)):
        labels[row] = max(labels[row], -2 - labels[row])
    # Pass 3: each remaining row joins its strongest neighbour, in a new aggregate if necessary.
    for row in range(len(labels)):
        other = _strongest(matrix, thresholds, labels, row, True) if labels[row] < 0 else -1
        if other >= 0:
            if labels[other] < 0:
                labels[other], count = count, count + 1
            labels[row] = labels[other]
    return count
