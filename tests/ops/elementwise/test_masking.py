"""False masks a cell: a thresholded graph has the edges that its user means."""

import numpy as np
import pytest
from scipy.sparse import csgraph

import sparsekit as sk
from tests.op_table.samples import needing
from tests.strategies import assert_matches, stored_cells

PATH = np.array([[0, 5, 0, 0], [5, 0, 1, 0], [0, 1, 0, 5], [0, 0, 5, 0]], float)
HEAVY = PATH > 3

THRESHOLDS = {
    "comparison": lambda a: a > 3,
    "product": lambda a: a * (a > 3),
    "reflected product": lambda a: (a > 3) * a,
    "product with a True fill": lambda a: a * ~(a < 3),
    "logical op": lambda a: (a > 0) & ~(a == 1),
    "where": lambda a: np.where(a > 3, a, 0),
    "where with a NumPy scalar": lambda a: np.where(a > 3, a, np.float64(0)),
    "where with a 0-d array": lambda a: np.where(a <= 3, np.zeros(()), a),
    "where not": lambda a: np.where(a <= 3, 0.0, 2 * a),
    "scaled": lambda a: np.sqrt(a * (a > 3)) + a * (a > 4),
}


@pytest.fixture(params=["coo", "csr"])
def a(request):
    return sk.from_dense(PATH, request.param)


@pytest.mark.parametrize("threshold", THRESHOLDS.values(), ids=THRESHOLDS)
@pytest.mark.parametrize("run", [lambda function: function, sk.fuse], ids=["eager", "fused"])
def test_a_thresholded_path_falls_apart(both_paths, a, threshold, run):
    graph = run(threshold)(a)
    assert_matches(graph, threshold(PATH))
    assert_matches(stored_cells(graph), HEAVY)
    assert csgraph.connected_components(graph.to_scipy())[0] == 2


@pytest.mark.parametrize("threshold", THRESHOLDS.values(), ids=THRESHOLDS)
def test_dask_agrees(a, threshold):
    pytest.importorskip("dask.array")
    graph = threshold(sk.to_dask(a, 2)).compute(scheduler="synchronous")
    assert_matches(stored_cells(graph), HEAVY)


def test_xarray_agrees(a):
    labelled = pytest.importorskip("xarray").DataArray(a)
    assert_matches(stored_cells(labelled.where(labelled > 3, 0).data), HEAVY)


@pytest.mark.parametrize("run", [lambda function: function, sk.fuse], ids=["eager", "fused"])
def test_a_chosen_tensor_stays_stored_for_its_gradient(a, run):
    limit, limited = sk.to_tensor(0.0), run(lambda a, limit: np.where(a < 3, a, limit))
    assert limited(a, limit).nnz() == 6
    limit.stop_gradient = False
    limited(a, limit).sum().backward()
    assert limit.grad.item() == 4


@pytest.mark.parametrize("run", [lambda function: function, sk.fuse], ids=["eager", "fused"])
def test_a_dense_mask_removes_edges_too(both_paths, a, run):
    for mask in (HEAVY, np.array([True, False, True, True])[:, None]):
        graph = run(lambda a, mask: a * mask)(a, mask)
        assert_matches(stored_cells(graph), PATH * mask != 0)


def test_a_zero_that_no_mask_made_stays_stored(a):
    assert (a - a).nnz() == (a * 0).nnz() == ((a - 5 * (a > 3)) * (a > 0)).nnz() == 6


def attended(mask):
    query, value = np.ones((1, 1, 4, 2)), np.eye(4)[None, None]
    return sk.nn.functional.attention(query, query, value, mask[None])[0, 0] > 0


def drawn(mask):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    return np.ma.filled(sk.spy(mask, ax=axes).get_array(), 0) > 0


@pytest.mark.parametrize(
    "edges",
    [
        lambda mask: stored_cells(sk.from_scipy(mask.to_scipy())),
        lambda mask: stored_cells(sk.mask_as(PATH, mask)),
        lambda mask: stored_cells(sk.masked_matmul(PATH, PATH, mask)),
        lambda mask: stored_cells(needing("torch")() or sk.from_torch(sk.to_torch(mask))),
        lambda mask: sk.matmul_reduce(mask, np.eye(4), "sum", "second") > 0,
        attended,
        drawn,
    ],
)
def test_a_stored_false_is_no_edge(a, edges):
    mask = a.with_values(a.values() > 3)
    assert mask.nnz() == 6
    assert_matches(edges(mask), HEAVY)


def test_a_mask_that_is_true_where_it_stores_nothing_is_refused(a):
    with pytest.raises(ValueError, match=r"where\(mask, x, 0\)"):
        sk.mask_as(a, a < 3)
