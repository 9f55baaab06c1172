"""Nearest neighbours by Euclidean distance.

The nearest ``y`` to ``q`` has the largest ``2 q.y - y.y``. That cancels for points that are far
from the origin, so the points are centred, and the product only nominates candidates. Their
distances are then computed from differences, except among many sparse ones where little cancelled.
If the rounding error of the product could have hidden a nearer point, that query is repeated in
double precision, and at last measured against all points. Many dense points that spread in only a
few dimensions go to SciPy's k-d tree instead.
"""

from typing import cast

import numpy as np
import scipy

from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.products.neighbors.points import (
    blocks,
    largest_products,
    longest_row,
    row_squares,
    rows_at,
    stored,
    with_column,
)
from sparsekit.ops.reduce.engine import FLOAT64
from sparsekit.ops.reduce.statistics import means_of_full_fibres
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.reduce.distances import keep_nearest
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.limits.threads import LIMIT

SPARE_CANDIDATES = 4
MIN_POINTS_PER_CANDIDATE = 8  # with fewer, it is as quick to measure all dense points
MIN_QUERIES = 16  # that repay the centring of dense points
# For each dimension, the harmonic mean of the numbers of points and queries that repays a tree.
MIN_TREE_POINTS = {1: 4000, 2: 4000, 3: 4000, 4: 4000, 5: 10_000, 6: 80_000, 7: 200_000}
MIN_PROBED_POINTS = 20_000  # the mean that repays an estimate of the dimension

_TIE = 5e-10  # distances that differ by less than this share count as tied
_ACCURATE = 1e-11  # a squared distance whose error bound is a smaller share needs no measuring
_MAX_MEASURED = 32  # sparse candidates of a query, beyond which measuring outweighs the product
_CENTRE_SAMPLES = 63
_MAX_TREE_WIDTH = 16
_DIMENSION_SAMPLES, _DIMENSION_NEIGHBOURS = 32, 32
_NONE_KNOWN = np.empty(0)


def by_distance(points: Data, queries: Data, count: int) -> tuple[Array, Array]:
    """Return the Euclidean distances and the indices of each query's nearest points."""
    largest = max(_largest_magnitude(points), _largest_magnitude(queries))
    is_dense = not isinstance(points, Sparse)
    # The tree and the products need the squares of the coordinates to stay in range.
    fits_double, fits_single = 1e-100 < largest < 1e140 or not largest, 1e-12 < largest < 1e12
    if is_dense and fits_double and _suits_tree(cast(Array, points), cast(Array, queries), count):
        tree, ranks = scipy.spatial.KDTree(cast(Array, points)), range(1, count + 1)
        distances, indices = tree.query(cast(Array, queries), ranks, workers=LIMIT.size)
        return distances, indices.astype(np.int64, copy=False)

    search = _Search(points, queries, count)
    pending, nominated = np.arange(queries.shape[0]), min(count + SPARE_CANDIDATES, points.shape[0])
    if fits_double and (not is_dense or points.shape[0] > MIN_POINTS_PER_CANDIDATE * nominated):
        for dtype in (np.dtype(np.float32), FLOAT64) if is_dense and fits_single else (FLOAT64,):
            if len(pending) > (MIN_QUERIES if is_dense else 0):
                pending = search.nominate(pending, nominated, dtype)
    search.measure(pending, None)
    return search.distances, search.indices


def _suits_tree(points: Array, queries: Array, count: int) -> bool:
    """Return whether a k-d tree is faster than comparing every pair."""
    (height, width), size = points.shape, 2 / (1 / len(points) + 1 / len(queries))
    if size > MIN_TREE_POINTS.get(width, np.inf):
        return True
    if not 0 < width <= _MAX_TREE_WIDTH or size <= MIN_PROBED_POINTS:
        return False
    # Points may lie near a surface of fewer dimensions, which shows in how the distances of a few
    # queries' neighbours grow (Levina and Bickel, 2004).
    sample = queries[np.linspace(0, len(queries) - 1, _DIMENSION_SAMPLES).astype(int)]
    probe = _Search(points, sample, min(count + _DIMENSION_NEIGHBOURS, height))
    probe.measure(np.arange(len(sample)), None)
    growth = np.log(probe.distances[:, -1:] / probe.distances[:, 1:-1])
    dimension = np.isfinite(growth).sum() / growth[np.isfinite(growth)].sum()
    return bool(size > MIN_TREE_POINTS.get(np.ceil(dimension) + 1, np.inf))


def _largest_magnitude(x: Data) -> float:
    """Return the largest absolute value in a matrix."""
    return float(max(stored(x).max(initial=0), -stored(x).min(initial=0)))


class _Search:
    """The distances and the indices of the nearest points found so far, nearest first."""

    def __init__(self, points: Data, queries: Data, count: int) -> None:
        self._points, self._queries = points, queries
        self.distances = np.empty((queries.shape[0], count))
        self.indices = np.empty((queries.shape[0], count), np.int64)

    def measure(self, rows: Array, candidates: Array | None, known: Array = _NONE_KNOWN) -> None:
        """Keep the nearest of each listed query's candidates, or of all points for None."""
        if len(rows):
            points, queries = _for_kernel(self._points), _for_kernel(self._queries)
            keep_nearest(points, queries, rows, candidates, known, self.distances, self.indices)

    def nominate(self, pending: Array, count: int, dtype: DType) -> Array:
        """Measure the ``count`` best candidates of some queries, and return those in doubt."""
        points, order = self._points, np.arange(self._points.shape[0])
        if isinstance(points, Sparse):
            centre: Data = means_of_full_fibres(points, 0)
        else:
            # In sorted data, each point would displace a candidate. The median ignores outliers.
            order = np.random.default_rng(0).permutation(order)
            centre = np.median(points[order[:_CENTRE_SAMPLES]], axis=0)
        right = _centred(points, order, centre, dtype)
        terms, right = longest_row(right), with_column(right, row_squares(right) / -2)
        doubtful = []
        for rows in blocks(pending, 4 * count if isinstance(points, Sparse) else count + terms):
            left = _centred(self._queries, rows, centre, dtype)
            extended = with_column(left, np.ones(len(rows)))
            scores, candidates = largest_products(extended, right, count)
            squares, longest = row_squares(left)[:, None], max(terms, longest_row(left))
            known = _NONE_KNOWN
            if isinstance(points, Sparse) and count > _MAX_MEASURED:
                known = np.sqrt(squares - 2 * scores)
                is_accurate = _error_bound(squares, known, longest, dtype) < _ACCURATE * known**2
                known = np.where(is_accurate, known, 0)
            self.measure(rows, order[candidates], known)
            farthest = self.distances[rows, -1:]
            error = _error_bound(squares, farthest, longest, dtype)
            nearest_other = np.sqrt(np.maximum(squares - 2 * scores[:, -1:] - error, 0))
            is_doubtful = (nearest_other < farthest * (1 - _TIE))[:, 0]
            doubtful.append(rows[is_doubtful & (count < len(order))])
        return np.concatenate(doubtful)


def _error_bound(query_squares: Array, distances: Array, terms: int, dtype: DType) -> Array:
    """Bound the rounding error of a squared distance that comes from a product of such length."""
    # A point within that distance is no longer than the query and the distance together.
    largest_term, precision = (2 * np.sqrt(query_squares) + distances) ** 2, np.finfo(dtype)
    return cast(Array, (terms + 8) * (precision.eps * largest_term + precision.tiny))


def _for_kernel(x: Data) -> CsrMatrix | Array:
    """Return a matrix in the form that kernels take."""
    return x.rows() if isinstance(x, Sparse) else x


def _centred(x: Data, rows: Array, centre: Data, dtype: DType) -> Data:
    """Return the listed rows less the centre, rounded to ``dtype`` if they are dense."""
    if isinstance(x, Sparse):
        return elementwise(np.subtract, rows_at(x, rows), centre)
    out, exact = np.empty((len(rows), x.shape[1]), dtype), np.promote_types(x.dtype, dtype)
    for some in blocks(np.arange(len(rows)), 16 * x.shape[1]):
        out[some] = np.subtract(x[rows[some]], cast(Array, centre), dtype=exact)
    return out
