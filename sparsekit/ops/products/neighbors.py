"""Exact nearest neighbours, from the largest entries of a product.

The nearest ``y`` to ``q`` has the largest ``2 q.y - y.y``. That cancels for points that are far
from the origin, so the points are centred, and the product only nominates candidates. Their
distances are then computed from differences. If the rounding error of the product could have hidden
a nearer point, the search is repeated for that query with more candidates.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Dense
from sparsekit.ops.arguments import require_real
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.index.take import read_matrix
from sparsekit.ops.products import topk_tiles
from sparsekit.ops.products.engine import product
from sparsekit.ops.products.topk import largest_of_product
from sparsekit.ops.products.topk_tiles import TopKOptions
from sparsekit.ops.reduce.engine import FLOAT64, reduction
from sparsekit.ops.reduce.sorting import largest_entries, ranked_rows
from sparsekit.ops.reduce.statistics import means_of_full_fibres
from sparsekit.storage.arrays import Array, require_entries
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse, sparsified
from sparsekit_kernels.cpu.products.symbolic import count_flops
from sparsekit_kernels.cpu.structure.join import join_beside
from sparsekit_kernels.csr import CsrMatrix, starts_of

Metric: TypeAlias = Literal["euclidean", "cosine", "jaccard"]

BLOCK_ITEMS = 1 << 22  # the most that a block of queries holds in any one array
SPARE_CANDIDATES = 4

_EPSILON = float(np.finfo(np.float64).eps)
_TIE = 1e-9  # squared distances that differ by less than this share count as tied
_MAX_SIMD_GAIN = 6  # of a product with dense queries over one with sparse ones, for each term


@op(method=True)
def nearest_neighbors(
    x: Operand, k: int, queries: Operand | None = None, *, metric: Metric = "euclidean"
) -> tuple[Dense, Dense]:
    """Find the ``k`` rows of ``x`` that are nearest to each query, exactly.

    Parameters
    ----------
    x : sparse or dense, shape (n, d)
    k : int
    queries : sparse or dense, shape (m, d), optional
        By default the rows of ``x``, none of which is then its own neighbour.
    metric : "euclidean", "cosine" or "jaccard"
        As in scikit-learn, a row of zeros has a cosine distance of 1 from every row. Jaccard's
        distance compares the sets of nonzero columns, and is 0 between two empty ones.

    Returns
    -------
    distances, indices : dense, shape (m, k)
        Nearest first, as scikit-learn's ``kneighbors`` gives them. The distances are computed in
        double precision, and are float32 if ``x`` and the queries are.

    Examples
    --------
    >>> distances, indices = sk.nearest_neighbors(sk.from_dense([[0, 0], [3, 4], [3, 5]]), 1)
    >>> distances[:, 0], indices[:, 0]
    (DenseTensor([5., 1., 1.]), DenseTensor([1, 2, 1]))
    """
    given = x if queries is None else queries
    points, asked = _as_points("x", x), None if queries is None else _as_points("queries", queries)
    if given.shape[1] != x.shape[1]:
        raise ValueError(f"x has {x.shape[1]} columns, but queries has {given.shape[1]}")
    most = x.shape[0] - (queries is None)
    if not 1 <= k <= most:
        others = " other" * (queries is None)
        raise ValueError(f"k must be from 1 to the {max(most, 0)}{others} rows of x, not {k}")
    require_entries(given.shape[0] * k)
    if metric == "jaccard" or isinstance(points, Sparse) or isinstance(asked, Sparse):
        points, asked = _as_sparse(points), None if asked is None else _as_sparse(asked)
    count, search = int(k) + (queries is None), _SEARCHES[metric]
    distances, indices = np.empty((0, count)), np.empty((0, count), np.int64)
    if given.shape[0]:
        with np.errstate(all="ignore"):
            distances, indices = search(points, points if asked is None else asked, count)
    if queries is None:  # a row that ties with more than k others may not have found itself
        is_other = indices != np.arange(len(indices))[:, None]
        is_other[:, -1] &= ~is_other.all(axis=1)
        distances, indices = (one[is_other].reshape(-1, k) for one in (distances, indices))
    is_single = x.dtype == given.dtype == np.float32
    return converted(distances, np.dtype(np.float32) if is_single else FLOAT64), indices


def _as_points(name: str, x: Data) -> Data:
    """Check that ``x`` is a finite real matrix, and return it in double precision."""
    require_real(x, name)
    if x.ndim != 2:
        raise ValueError(f"{name} must have a row for each point, but has shape {x.shape}")
    if isinstance(x, Sparse):
        x.require_zero_fill()
    if x.dtype.kind == "f" and not np.isfinite(_stored(x)).all():
        raise ValueError(f"{name} has NaN or infinity; replace those first, as with nan_to_num()")
    if isinstance(x, Sparse):
        return x.flat.with_values(converted(x.flat.values, FLOAT64), np.float64(0))
    return converted(x, FLOAT64)


def _by_distance(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the Euclidean distances and the indices of each query's nearest points."""
    largest = max(np.abs(_stored(one)).max(initial=0) for one in (points, queries))
    unit = 2.0 ** int(np.frexp(largest)[1] - 1) if not 1e-100 < largest < 1e100 else 1.0
    if unit != 1:  # so that no square overflows or underflows
        points, queries = (elementwise(np.divide, one, unit) for one in (points, queries))
    centre = means_of_full_fibres(points, 0) if isinstance(points, Sparse) else points.mean(axis=0)
    right, left = (elementwise(np.subtract, one, centre) for one in (points, queries))
    lengths, terms = _row_squares(left), _longest_row(left) + _longest_row(right) + 8
    right = _with_column(right, _row_squares(right) / -2)
    left = _with_column(left, np.ones(len(lengths)))

    squares, indices = np.empty((len(lengths), count)), np.empty((len(lengths), count), np.int64)
    pending, nominated = np.arange(len(lengths)), count + SPARE_CANDIDATES
    while len(pending):
        nominated, doubtful = min(nominated, points.shape[0]), []
        for rows in _blocks(pending, nominated):
            scores, candidates = _largest(_rows(left, rows), right, nominated)
            exact = _squared_distances(points, queries, rows, candidates)
            order = np.lexsort((candidates, exact))[:, :count]
            squares[rows] = np.take_along_axis(exact, order, 1)
            indices[rows] = np.take_along_axis(candidates, order, 1)
            farthest = squares[rows, -1]
            # A point within that distance is no longer than the query and the distance together.
            error = terms * _EPSILON * (2 * np.sqrt(lengths[rows]) + np.sqrt(farthest)) ** 2
            nearest_other = np.maximum(lengths[rows] - 2 * scores[:, -1] - error, 0)
            doubtful.append(rows[nearest_other < farthest * (1 - _TIE)])
        pending = np.concatenate(doubtful) if nominated < points.shape[0] else pending[:0]
        nominated *= 4
    return np.sqrt(squares) * unit, indices


def _squared_distances(points: Data, queries: Data, rows: Array, candidates: Array) -> Array:
    """Return the squared distance from each of some queries to each of its candidates."""
    owners, others = rows.repeat(candidates.shape[1]), candidates.ravel()
    squares = np.empty(len(others))
    for pairs in _blocks(
        np.arange(len(others)), _row_lengths(points, others) + _row_lengths(queries, owners)
    ):
        pair = _rows(points, others[pairs]), _rows(queries, owners[pairs])
        squares[pairs] = _row_squares(elementwise(np.subtract, *pair))
    return squares.reshape(candidates.shape)


def _by_cosine(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the cosine distances and the indices of each query's nearest points."""
    right = _normalised(points)
    left = right if queries is points else _normalised(queries)
    if isinstance(right, Sparse) and not _are_better_dense(cast(Sparse, left), right):
        # A sparse product leaves out the points that share no column, which beat negative ones.
        has_negative = any(_stored(one).min(initial=0) < 0 for one in (left, right))
        right = _with_column(right, np.zeros(right.shape[0] if has_negative else count))
        left = _with_column(left, np.zeros(left.shape[0]))
    similarities, indices = _largest(left, right, count)
    return (1 - similarities).clip(0, 2), indices


def _normalised(x: Data) -> Data:
    """Return ``x`` with each row that is not zero scaled to length 1."""
    squares = _row_squares(x)
    is_extreme = ~((squares > 1e-200) & (squares < 1e200))
    if is_extreme.any() and _stored(_rows(x, np.flatnonzero(is_extreme))).any():
        cells = reduction("amax", elementwise(np.absolute, x), 1, keepdims=True)
        largest = np.asarray(cells.result(cells.extreme(np.maximum), FLOAT64))
        squares = _row_squares(x := elementwise(np.divide, x, np.where(largest > 0, largest, 1)))
    return elementwise(np.divide, x, np.sqrt(np.where(squares, squares, 1))[:, None])


def _by_overlap(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the Jaccard distances and the indices of each query's nearest points."""
    sets = [_as_sets(cast(Sparse, one)) for one in (points, queries)]
    sizes, query_sizes = (np.diff(one.pattern.indptr) for one in sets)
    # Stored zeros make the first few points candidates, in case too few share a column.
    right = cast(Sparse, _with_column(sets[0], np.zeros(count))).mT
    left = cast(Sparse, _with_column(sets[1], np.zeros(len(query_sizes))))
    found = []
    for rows in _blocks(np.arange(len(query_sizes)), _terms(left, right).clip(max=len(sizes))):
        shared = cast(Sparse, product(_rows(left, rows), right))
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
    marked = cast(Sparse, _with_column(ones, is_empty.astype(FLOAT64)))
    return marked.keeping(marked.values != 0)


_SEARCHES = {"euclidean": _by_distance, "cosine": _by_cosine, "jaccard": _by_overlap}


def _largest(left: Data, right: Data, count: int) -> tuple[Array, Array]:
    """Return the largest products of each row of ``left`` with those of ``right``, best first."""
    options = TopKOptions(count, None, None)
    if not (isinstance(left, Sparse) and isinstance(right, Sparse)):
        return ranked_rows(largest_of_product(left, cast(Array, right).T, options), count)
    if not _are_better_dense(left, right):
        return ranked_rows(largest_of_product(left, right.mT, options), count)
    blocks = _blocks(np.arange(left.shape[0]), left.shape[1])
    dense = (cast(Sparse, _rows(left, rows)).to_array() for rows in blocks)
    found = [ranked_rows(largest_of_product(one, right.mT, options), count) for one in dense]
    values, indices = map(np.concatenate, zip(*found, strict=True))
    return values, indices


def _are_better_dense(queries: Sparse, points: Sparse) -> bool:
    """Return whether the product is sooner computed with blocks of the queries made dense."""
    (height, width), entries = points.shape, points.pattern.nnz
    if width > entries:
        return False
    at_once = min(topk_tiles.TILE_CELLS // height, BLOCK_ITEMS // max(width, 1), queries.shape[0])
    dense_cost = queries.shape[0] * (entries / np.clip(at_once / 2, 1, _MAX_SIMD_GAIN) + height)
    uses = np.bincount(points.pattern.cols, minlength=width)
    return bool(dense_cost < uses[queries.pattern.cols].sum())


def _terms(left: Sparse, right: Sparse) -> Array:
    """Return about how many entries each row of the product ``left @ right`` has, at most."""
    if not right.pattern.has_cheap_rows:
        longest = int(np.unique(right.coords[0], return_counts=True)[1].max())
        return np.diff(left.pattern.indptr) * longest
    return np.diff(count_flops(left.pattern.rows, right.pattern.rows)[0])


def _blocks(items: Array, sizes: int | Array) -> Iterator[Array]:
    """Cut ``items`` into runs whose sizes add up to about `BLOCK_ITEMS`."""
    ends = starts_of(np.broadcast_to(sizes, items.shape))[:-1] // BLOCK_ITEMS
    yield from np.split(items, np.flatnonzero(np.diff(ends)) + 1)


def _stored(x: Data) -> Array:
    return x.unordered_values if isinstance(x, Sparse) else x


def _as_sparse(x: Data) -> Sparse:
    return x if isinstance(x, Sparse) else sparsified(x, 2)


def _rows(x: Data, rows: Array) -> Data:
    """Return the listed rows of a matrix."""
    if not isinstance(x, Sparse):
        return x.take(rows, axis=0)
    _ = x.pattern.indptr  # which is no larger than the other arrays that have an item for each row
    return cast(Sparse, read_matrix(x, rows))


def _row_lengths(x: Data, rows: Array) -> Array:
    """Return how many values each listed row stores."""
    if not isinstance(x, Sparse):
        return np.full(len(rows), x.shape[1])
    lengths: Array = x.pattern.indptr[rows + 1] - x.pattern.indptr[rows]
    return lengths


def _longest_row(x: Data) -> int:
    return int(_row_lengths(x, np.arange(x.shape[0])).max())


def _row_squares(x: Data) -> Array:
    """Return the squared length of each row."""
    if not isinstance(x, Sparse):
        return cast(Array, np.einsum("ij,ij->i", x, x))
    cells = reduction("norm", x, 1, keepdims=False)
    return np.asarray(cells.result(cells.squares(), FLOAT64))


def _with_column(x: Data, column: Array) -> Data:
    """Return a matrix with one more column, of which the first ``len(column)`` cells are stored."""
    if not isinstance(x, Sparse):
        return np.column_stack([x, column])
    indptr = np.minimum(np.arange(x.shape[0] + 1), len(column))
    added = CsrMatrix(indptr, np.zeros(len(column), np.int32), 1, column)
    return x.like_rows((x.shape[0], x.shape[1] + 1), join_beside([x.rows(), added]))
