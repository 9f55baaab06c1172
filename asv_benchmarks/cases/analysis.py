"""Statistics by group, ranks and nearest neighbours."""

import numpy as np
import scipy

import sparsekit as sk

from ..libraries import OURS, SCIPY
from ..table import Case, Inputs, benchmark

_REAL = "float64", "float32"
_GROUPS, _QUERIES, _NEIGHBOURS = 12, 100, 15
_DENSE_CELLS = 1 << 22  # the most that SciPy's ranks, which need a dense array, are given


@benchmark("group_variances", dtypes=_REAL)
def group_variances(a):
    labels = np.arange(a.shape[0]) % _GROUPS

    def with_scikit_learn(a):
        from sklearn.utils.sparsefuncs import mean_variance_axis

        return np.array([mean_variance_axis(a[labels == one], 0)[1] for one in range(_GROUPS)])

    calls = {OURS: lambda a: sk.group_reduce(a, labels, "var"), SCIPY: with_scikit_learn}
    return Case((a,), calls, fresh=True)


@benchmark("ranks", dtypes=("float64",))
def ranks(a):
    def checked(result):
        return result[0].to_numpy() + result[1].numpy() if isinstance(result, tuple) else result

    calls = {
        OURS: lambda a: sk.rankdata(a, 1),
        SCIPY: lambda a: scipy.stats.rankdata(a.toarray(), axis=1),
    }
    return Case((a[: _DENSE_CELLS // a.shape[1] + 1],), calls, fresh=True, checked=checked)


@benchmark("cosine_neighbours", dtypes=_REAL)
def cosine_neighbours(a):
    def with_scikit_learn(a, queries):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=_NEIGHBOURS, metric="cosine").fit(a).kneighbors(queries)

    calls = {
        OURS: lambda a, queries: sk.nearest_neighbors(a, _NEIGHBOURS, queries, metric="cosine"),
        SCIPY: with_scikit_learn,
    }
    return Case((a, a[:_QUERIES]), calls, fresh=True, checked=lambda result: result[0])


def _points(entries):
    return np.random.default_rng(0).standard_normal((max(entries // 100, 100), 50), np.float32)


@benchmark("dense_neighbours", Inputs({"generated": _points}), dtypes=())
def dense_neighbours(points):
    def with_scikit_learn(points):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()

    calls = {
        OURS: lambda points: sk.nearest_neighbors(points, _NEIGHBOURS),
        SCIPY: with_scikit_learn,
    }
    return Case((points,), calls, checked=lambda result: np.asarray(result[0], np.float32))
