"""What the searches do with a matrix that has a row for each point, be it sparse or dense."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from sparsekit.ops.index.take import read_matrix
from sparsekit.ops.products import topk_tiles
from sparsekit.ops.products.topk import largest_of_product
from sparsekit.ops.products.topk_tiles import TopKOptions
from sparsekit.ops.reduce.engine import FLOAT64, reduction
from sparsekit.ops.reduce.sorting import empty_result, ranked_rows
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.structure.join import join_beside
from sparsekit_kernels.csr import CsrMatrix, starts_of

BLOCK_ITEMS = 1 << 22  # the most that a block of queries holds in any one array

_MAX_SIMD_GAIN = 5  # of a product with dense queries over one with sparse ones, for each term
_TRANSPOSE_COST = 10  # for each entry


def largest_products(left: Data, right: Data, count: int) -> tuple[Array, Array]:
    """Return the largest products of each row of ``left`` with those of ``right``, best first."""
    options = TopKOptions(count, None, None)
    if not (isinstance(left, Sparse) and isinstance(right, Sparse)):
        return ranked_rows(largest_of_product(left, cast(Array, right).T, options), count)
    if not are_better_dense(left, right):
        return ranked_rows(largest_of_product(left, right.mT, options), count)
    parts = blocks(np.arange(left.shape[0]), left.shape[1])
    dense = (cast(Sparse, rows_at(left, rows)).to_array() for rows in parts)
    found = [ranked_rows(largest_of_product(one, right.mT, options), count) for one in dense]
    values, indices = map(np.concatenate, zip(*found, strict=True))
    return values, indices


def are_better_dense(queries: Sparse, points: Sparse) -> bool:
    """Return whether the product is sooner computed with blocks of the queries made dense."""
    (height, width), entries, count = points.shape, points.pattern.nnz, queries.shape[0]
    if width >= entries:
        return False
    at_once = min(topk_tiles.TILE_CELLS // height, BLOCK_ITEMS // width, count)
    # Costs are in terms of a sparse product, which must first transpose the points.
    dense_cost = count * (entries / np.clip(at_once, 1, _MAX_SIMD_GAIN) + 2 * width + height)
    if dense_cost < _TRANSPOSE_COST * entries:
        return True
    terms = np.bincount(points.pattern.cols, minlength=width)[queries.pattern.cols].sum()
    return bool(dense_cost < _TRANSPOSE_COST * entries + terms)


def blocks(items: Array, sizes: int | Array) -> Iterator[Array]:
    """Cut ``items`` into runs whose sizes add up to about `BLOCK_ITEMS`."""
    ends = starts_of(np.broadcast_to(sizes, items.shape))[:-1] // BLOCK_ITEMS
    yield from np.split(items, np.flatnonzero(np.diff(ends)) + 1)


def stored(x: Data) -> Array:
    """Return the values that a matrix stores, in any order."""
    return x.unordered_values if isinstance(x, Sparse) else x


def rows_at(x: Data, rows: Array) -> Data:
    """Return the listed rows of a matrix."""
    if not isinstance(x, Sparse):
        return x.take(rows, axis=0)
    if not x.pattern.nnz:
        return empty_result(x, (len(rows), x.shape[1]), x.dtype)
    _ = x.pattern.indptr  # which is no larger than the other arrays that have an item for each row
    return cast(Sparse, read_matrix(x, rows))


def longest_row(x: Data) -> int:
    """Return the most values that a row stores."""
    return int(np.diff(x.pattern.indptr).max()) if isinstance(x, Sparse) else x.shape[1]


def row_squares(x: Data) -> Array:
    """Return the squared length of each row."""
    if not isinstance(x, Sparse):
        return cast(Array, np.einsum("ij,ij->i", x, x, dtype=FLOAT64))
    cells = reduction("norm", x, 1, keepdims=False)
    return np.asarray(cells.result(cells.squares(), FLOAT64))


def with_column(x: Data, column: Array) -> Data:
    """Return a matrix with one more column, of which the first ``len(column)`` cells are stored."""
    if not isinstance(x, Sparse):
        return np.column_stack([x, column.astype(x.dtype)])
    indptr = np.minimum(np.arange(x.shape[0] + 1), len(column))
    added = CsrMatrix(indptr, np.zeros(len(column), np.int32), 1, column)
    return x.like_rows((x.shape[0], x.shape[1] + 1), join_beside([x.rows(), added]))
