"""`nearest_neighbors`, which checks the points and picks the search for their metric."""

from typing import Literal, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Dense
from sparsekit.ops.arguments import require_real
from sparsekit.ops.products.neighbors.euclidean import by_distance
from sparsekit.ops.products.neighbors.points import stored
from sparsekit.ops.products.neighbors.similarity import by_cosine, by_overlap
from sparsekit.ops.reduce.engine import FLOAT64
from sparsekit.storage.arrays import Array, DType, require_entries
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse, sparsified

Metric: TypeAlias = Literal["euclidean", "cosine", "jaccard"]

_SEARCHES = {"euclidean": by_distance, "cosine": by_cosine, "jaccard": by_overlap}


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
    _require_points("x", x)
    if queries is not None:
        _require_points("queries", queries)
    if given.shape[1] != x.shape[1]:
        raise ValueError(f"x has {x.shape[1]} columns, but queries has {given.shape[1]}")
    most = x.shape[0] - (queries is None)
    if not 1 <= k <= most:
        others = " other" * (queries is None)
        raise ValueError(f"k must be from 1 to the {max(most, 0)}{others} rows of x, not {k}")
    require_entries(given.shape[0] * k)
    is_sparse = metric == "jaccard" or isinstance(x, Sparse) or isinstance(given, Sparse)
    dtype = np.dtype(np.float32) if x.dtype == given.dtype == np.float32 else FLOAT64
    points = _as_points(x, is_sparse, dtype)
    asked = points if queries is None else _as_points(queries, is_sparse, dtype)
    count, search = int(k) + (queries is None), _SEARCHES[metric]
    distances, indices = np.empty((0, count)), np.empty((0, count), np.int64)
    if given.shape[0]:
        with np.errstate(all="ignore"):
            distances, indices = search(points, asked, count)
    if queries is None:  # a row that ties with more than k others may not have found itself
        is_other = indices != np.arange(len(indices))[:, None]
        is_other[:, -1] &= ~is_other.all(axis=1)
        distances, indices = (one[is_other].reshape(-1, k) for one in (distances, indices))
    return converted(distances, dtype), indices


def _require_points(name: str, x: Data) -> None:
    """Check that ``x`` is a finite real matrix."""
    require_real(x, name)
    if x.ndim != 2:
        raise ValueError(f"{name} must have a row for each point, but has shape {x.shape}")
    if isinstance(x, Sparse):
        x.require_zero_fill()
    if x.dtype.kind == "f" and not np.isfinite(stored(x)).all():
        raise ValueError(f"{name} has NaN or infinity; replace those first, as with nan_to_num()")


def _as_points(x: Data, is_sparse: bool, dtype: DType) -> Data:
    """Return a matrix as a sparse one in double precision, or else as an array of ``dtype``."""
    if not is_sparse:
        return converted(cast(Array, x), dtype)
    flat = x.flat if isinstance(x, Sparse) else sparsified(x, 2)
    return flat.with_values(converted(flat.values, FLOAT64), np.float64(0))
