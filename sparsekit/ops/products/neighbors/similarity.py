"""Nearest neighbours by cosine and Jaccard distance, for which only shared columns count."""

from typing import cast

import numpy as np

from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.products.engine import product
from sparsekit.ops.products.neighbors.euclidean import by_distance
from sparsekit.ops.products.neighbors.points import (
    are_better_dense,
    blocks,
    largest_products,
    row_squares,
    rows_at,
    stored,
    with_column,
)
from sparsekit.ops.reduce.engine import FLOAT64, reduction
from sparsekit.ops.reduce.sorting import largest_entries, ranked_rows
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.products.symbolic import count_flops


def by_cosine(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the cosine distances and the indices of each query's nearest points."""
    right = _normalised(points)
    left = right if queries is points else _normalised(queries)
    if not isinstance(right, Sparse):
        return _by_chord(right, cast(Array, left), count)
    if not are_better_dense(cast(Sparse, left), right):
        # A sparse product leaves out the points that share no column, which beat negative ones.
        has_negative = any(stored(one).min(initial=0) < 0 for one in (left, right))
        right = with_column(right, np.zeros(right.shape[0] if has_negative else count))
        left = with_column(left, np.zeros(left.shape[0]))
    similarities, indices = largest_products(left, right, count)
    return (1 - similarities).clip(0, 2), indices


def _by_chord(points: Array, queries: Array, count: int) -> tuple[Array, Array]:
    """Search dense rows of length 1, whose cosine distance is half their squared distance."""
    is_zero, is_zero_query = row_squares(points) == 0, row_squares(queries) == 0
    if is_zero.any() or is_zero_query.any():  # which get axes of their own, at right angles to all
        points = np.column_stack([points, is_zero, np.zeros(len(points))])
        queries = np.column_stack([queries, np.zeros(len(queries)), is_zero_query])
    chords, indices = by_distance(points, queries, count)
    distances = (chords**2 / 2).clip(max=2)
    distances[is_zero_query[:, None] | is_zero[indices]] = 1
    order = distances.argsort(kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def _normalised(x: Data) -> Data:
    """Return ``x`` with each row that is not zero scaled to length 1, in double precision."""
    squares = row_squares(x)
    is_extreme = ~((squares > 1e-200) & (squares < 1e200))
    if is_extreme.any() and stored(rows_at(x, np.flatnonzero(is_extreme))).any():
        cells = reduction("amax", elementwise(np.absolute, x), 1, keepdims=True)
        largest = np.asarray(cells.result(cells.extreme(np.maximum), FLOAT64))
        squares = row_squares(x := elementwise(np.divide, x, np.where(largest > 0, largest, 1)))
    return elementwise(np.divide, x, np.sqrt(np.where(squares, squares, 1))[:, None])


def by_overlap(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the Jaccard distances and the indices of each query's nearest points."""
    sets = [_as_sets(cast(Sparse, one)) for one in (points, queries)]
    sizes, query_sizes = (np.diff(one.pattern.indptr) for one in sets)
    # Stored zeros make the first few points candidates, in case too few share a column.
    right = cast(Sparse, with_column(sets[0], np.zeros(count))).mT
    left = cast(Sparse, with_column(sets[1], np.zeros(len(query_sizes))))
    found = []
    for rows in blocks(np.arange(len(query_sizes)), _terms(left, right).clip(max=len(sizes))):
        shared = cast(Sparse, product(rows_at(left, rows), right))
        both = query_sizes[rows].repeat(np.diff(shared.pattern.indptr)) + sizes[shared.pattern.cols]
        similarities = shared.with_values(shared.values / (both - shared.values), shared.fill)
        found.append(ranked_rows(largest_entries(similarities, count), count))
    best, indices = map(np.concatenate, zip(*found, strict=True))
    return 1 - best, indices


def _as_sets(x: Sparse) -> Sparse:
    """Return ones at the nonzeros of ``x``, and in a new column for each row that has none."""
    x = x.keeping(x.values != 0)
    is_empty = np.diff(x.pattern.indptr) == 0
    ones = x.with_values(np.ones(x.pattern.nnz), x.fill)
    marked = cast(Sparse, with_column(ones, is_empty.astype(FLOAT64)))
    return marked.keeping(marked.values != 0)


def _terms(left: Sparse, right: Sparse) -> Array:
    """Return about how many entries each row of the product ``left @ right`` has, at most."""
    if not right.pattern.has_cheap_rows:
        longest = int(np.unique(right.coords[0], return_counts=True)[1].max())
        return np.diff(left.pattern.indptr) * longest
    return np.diff(count_flops(left.pattern.rows, right.pattern.rows)[0])
