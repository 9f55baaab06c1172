"""Nearest neighbours, against every pairwise distance in dense NumPy, and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.spatial
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk

FORMS = [np.asarray, sp.csr_array, sp.csc_matrix, sk.from_dense]


def pairwise(queries, points, metric):
    if metric == "euclidean":
        return np.linalg.norm(queries[:, None] - points, axis=2)
    if metric == "cosine":
        left, right = (
            x / np.maximum(np.linalg.norm(x, axis=1), 1e-300)[:, None] for x in (queries, points)
        )
        return 1 - left @ right.T
    left, right = queries[:, None] != 0, points != 0
    return (left ^ right).sum(2) / np.maximum((left | right).sum(2), 1)


def assert_nearest(result, distances, k, scale=1):
    found, indices = map(np.asarray, result)
    tolerances = {"rtol": 1e-8, "atol": 1e-12}
    np.testing.assert_allclose(found / scale, np.sort(distances)[:, :k], **tolerances)
    np.testing.assert_allclose(
        found / scale, np.take_along_axis(distances, indices, 1), **tolerances
    )
    assert all(len({*row}) == k for row in indices)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@given(
    st.integers(0, 999),
    st.tuples(st.integers(2, 30), st.sampled_from([0, 1, 2, 3, 8, 19])),
    st.sampled_from([0.0, 0.1, 0.5, 1.0]),
    st.sampled_from(FORMS),
    st.sampled_from([None, *FORMS]),
    st.sampled_from([1.0, 2.0**-600, 2.0**600]),
)
def test_neighbours_are_the_nearest(both_paths, metric, seed, shape, density, form, asked, scale):
    rng = np.random.default_rng(seed)
    cells = (
        rng.integers(-2 * (seed % 2), 4, (2, *shape)) * (rng.random((2, *shape)) < density) * 1.0
    )
    points, queries = cells[0], cells[0] if asked is None else cells[1, : seed % 5]
    distances, k = pairwise(queries, points, metric), 1 + seed % (shape[0] - (asked is None))
    if asked is None:
        np.fill_diagonal(distances, np.inf)
    others = None if asked is None else asked(queries * scale)
    result = sk.nearest_neighbors(form(points * scale), k, others, metric=metric)
    assert_nearest(result, distances, k, scale if metric == "euclidean" else 1)


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("clusters", [1, 3])
def test_points_far_from_the_origin_lose_nothing(form, clusters):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((150, 4)) + 1e10 * np.eye(4)[np.arange(150) % clusters]
    distances = pairwise(points, points, "euclidean") + np.diag(np.full(150, np.inf))
    assert_nearest(sk.nearest_neighbors(form(points), 5), distances, 5)


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize(("scale", "outlier"), [(1, np.finfo(float).max), (2.0**-700, 1)])
def test_an_outlier_does_not_make_the_other_distances_underflow(form, scale, outlier):
    points = np.random.default_rng(0).standard_normal((90, 11)).clip(0)
    distances = pairwise(points, points, "euclidean") + np.diag(np.full(90, np.inf))
    found, indices = sk.nearest_neighbors(
        form(np.vstack([points * scale, outlier * np.eye(1, 11)])), 3
    )
    assert_nearest((found[:-1], indices[:-1]), distances, 3, scale)
    np.testing.assert_array_equal(found[-1], outlier)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["plain", "ties", "sorted", "outlier", "close pairs", "zeros"])
def test_what_single_precision_cannot_tell_apart_is_looked_at_again(metric, dtype, kind):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((300, 21))
    points = {
        "plain": points,
        "ties": points > 0.8,
        "sorted": points.cumsum(axis=0),
        "outlier": np.vstack([points[1:], 1e11 * points[0]]),
        "close pairs": points[np.arange(300) % 10] + 1e-5 * points,
        "zeros": points * (rng.random((300, 1)) < 0.7),
    }[kind].astype(dtype)
    distances = pairwise(*[points.astype(float)] * 2, metric) + np.diag(np.full(300, np.inf))
    found, indices = sk.nearest_neighbors(points, 5, metric=metric)
    assert_nearest((np.take_along_axis(distances, indices, 1), indices), distances, 5)
    np.testing.assert_allclose(found, np.sort(distances)[:, :5], 1e-7, 1e-14)


@pytest.mark.parametrize("k", [3, 50, 119])
def test_sparse_rows_that_nearly_coincide_are_measured(k):
    rng = np.random.default_rng(0)
    points = sp.random_array((30, 200), density=0.2, rng=rng).toarray().repeat(4, axis=0)
    points *= 1 + 10.0 ** -rng.integers(12, size=(120, 1)) * rng.random(points.shape)
    distances = pairwise(points, points, "euclidean") + np.diag(np.full(120, np.inf))
    found, _ = sk.nearest_neighbors(sp.csr_array(points), k)
    np.testing.assert_allclose(found, np.sort(distances)[:, :k], rtol=1e-11)


@pytest.mark.real_thresholds
@pytest.mark.parametrize(("dimension", "trees"), [(2, 1), (10, 0)])
def test_a_tree_searches_points_that_lie_near_a_surface(monkeypatch, dimension, trees):
    rng, built, tree = np.random.default_rng(0), [], scipy.spatial.KDTree
    points = np.sin(rng.standard_normal((5000, dimension)) @ rng.standard_normal((dimension, 10)))
    monkeypatch.setattr("sparsekit.ops.products.neighbors.euclidean.MIN_PROBED_POINTS", 0)
    monkeypatch.setattr("scipy.spatial.KDTree", lambda x: built.append(x) or tree(x))
    found, indices = sk.nearest_neighbors(points, 3, points)
    assert_nearest((found[:50], indices[:50]), pairwise(points[:50], points, "euclidean"), 3)
    assert len(built) == trees


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_the_number_of_columns_costs_nothing(metric):
    points = np.random.default_rng(0).integers(3, size=(20, 4)) * 1.0
    rows, cols = points.nonzero()
    wide = sk.sparse_coo_tensor([rows, cols * 10**11], points[rows, cols], (20, 10**12))
    distances = pairwise(points, points, metric) + np.diag(np.full(20, np.inf))
    assert_nearest(sk.nearest_neighbors(wide, 3, metric=metric), distances, 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scikit_learn_agrees(metric):
    neighbors = pytest.importorskip("sklearn.neighbors")
    x = sp.random_array((300, 50), density=0.3, format="csr", rng=0, dtype=np.float32)
    expected = neighbors.NearestNeighbors(n_neighbors=4, metric=metric).fit(x).kneighbors()
    distances, indices = sk.nearest_neighbors(x, 4, metric=metric)
    np.testing.assert_allclose(distances, expected[0], atol=1e-5)
    assert distances.dtype == np.float32
    assert (indices.numpy() == expected[1]).mean() > 0.99


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.eye(3), 3), ValueError, "the 2 other rows of x, not 3"),
        ((np.eye(3), 4, np.eye(3)), ValueError, "the 3 rows of x, not 4"),
        ((np.eye(3), 0), ValueError, "not 0"),
        ((np.eye(3), 1, np.eye(2)), ValueError, "3 columns, but queries has 2"),
        ((np.ones(3), 1), ValueError, "a row for each point"),
        ((np.eye(3), 1, np.full((1, 3), np.nan)), ValueError, "queries has NaN"),
        ((np.eye(3) * 1j, 1), TypeError, "must be real"),
    ],
)
def test_wrong_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        sk.nearest_neighbors(*arguments)
