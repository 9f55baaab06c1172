"""The transpose of a matrix is carried out only for an op that needs its rows."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.storage.cache import MATERIALISED
from tests.strategies import assert_matches, whole_numbers


def numbers(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def is_carried_out(x):
    return MATERIALISED in x._storage.cache


# Each is written for a tensor or an array of shape (rows, columns).
ON_THE_SOURCE = {
    "vector": lambda a: a @ numbers(a.shape[1]),
    "vector on the left": lambda a: numbers(a.shape[0]) @ a,
    "matrix": lambda a: a @ numbers(a.shape[1], 3),
    "matrix on the left": lambda a: numbers(2, a.shape[0]) @ a,
    "stack": lambda a: a @ numbers(2, a.shape[1], 3),
    "sum": lambda a: a.sum(),
    "row sums": lambda a: a.sum(1),
    "column sums": lambda a: np.sum(a, 0, keepdims=True),
    "row maxima": lambda a: a.max(1),
    "positions in rows": lambda a: a.argmax(1),
    "positions in columns": lambda a: a.argmin(0),
    "scaled": lambda a: -a * 2 + 1,
    "rows scaled": lambda a: numbers(a.shape[0], 1) * a,
    "columns scaled": lambda a: a / numbers(a.shape[1]),
    "sum of two": lambda a: a + a[:, ::-1],
    "cast": lambda a: a.astype("complex128").conj(),
    "listed columns": lambda a: a[:, [-1, 0, 0]],
    "masked columns": lambda a: a[:, np.arange(a.shape[1]) % 2 == 0],
    "sliced columns": lambda a: a[:, -2:],
    "one column": lambda a: a[:, -1],
    "back": lambda a: a.T,
}
ON_ITS_ROWS = {
    "position": lambda a: a.argmax(),
    "rows": lambda a: a[::-1],
    "grid of columns": lambda a: a[:, [[0], [-1]]],
    "beside a dense one": lambda a: a + numbers(*a.shape),
    "square": lambda a: a @ a.T,
}


@pytest.mark.parametrize("name", ON_THE_SOURCE | ON_ITS_ROWS)
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from(["coo", "csr"]), st.integers(0, 99))
def test_it_matches_numpy(both_paths, name, height, width, layout, seed):
    rng, op = np.random.default_rng(seed), (ON_THE_SOURCE | ON_ITS_ROWS)[name]
    dense = whole_numbers(rng, (height, width), "float64") * (
        rng.random((height, width)) < seed / 99
    )
    lazy = sk.from_dense(dense.T, layout).T
    result = op(lazy)
    cells = result.to_numpy() if isinstance(result, sk.Tensor) else result
    np.testing.assert_array_equal(cells, op(dense), strict=True)
    assert name in ON_ITS_ROWS or not is_carried_out(lazy)
    if isinstance(result, sk.SparseTensor):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).to_numpy(), cells)


@pytest.mark.parametrize("columns", [slice(None), slice(1, 3), 2, np.array([2, 0])])
def test_whole_columns_are_read_from_the_source(columns):
    dense = np.arange(12).reshape(4, 3)
    x = sk.from_dense(dense, "csr").T
    np.testing.assert_array_equal(x[:, columns].to_numpy(), dense.T[:, columns])
    assert MATERIALISED not in x._storage.cache


def test_csc_and_what_describes_a_tensor_need_no_rows():
    theirs = sk.random((30, 20), 0.3, layout="csr", seed=0).to_scipy()
    a, plain = sk.from_scipy(theirs.tocsc()), sk.from_scipy(theirs)
    assert (a.nnz(), a.nbytes, a.density) == (plain.nnz(), plain.nbytes, plain.density)
    assert (a.tocsc() != theirs).nnz == 0
    assert a.to_sparse_coo().shape == (30, 20)
    x = sk.to_tensor(np.ones(20), stop_gradient=False)
    (a @ x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), theirs.sum(0))
    assert not is_carried_out(a)
    assert_matches(a.values(), theirs.data)


@pytest.mark.parametrize("columns", [(), (1,), (3,), (8,), (17,), (61,)])
@pytest.mark.parametrize(("shape", "density"), [((400, 30), 0.4), ((200, 300), 0.02)])
def test_no_bit_depends_on_threads_or_on_what_came_before(
    rng, lowest_thresholds, set_threads, shape, density, columns
):
    a, x = (
        sk.random(shape, density, layout="csr", seed=0),
        rng.standard_normal((shape[0], *columns)),
    )
    addend = rng.standard_normal((shape[1], *columns))
    set_threads(1)
    first, scaled = a.T @ x, sk.addmm(addend, a.T, x, 0.3, 0.7)
    np.testing.assert_allclose(first, a.to_numpy().T @ x, atol=1e-12)
    for threads in (2, 7, 1, 40, 3):
        set_threads(threads)
        assert_matches(a.T @ x, first)
        assert_matches(sk.addmm(addend, a.T, x, 0.3, 0.7), scaled)
        a.T.values()
    a.clear_cache()
    assert_matches(a.T @ x, first)


def test_a_matrix_and_its_transpose_are_freed_without_the_collector():
    a = sk.random((300, 300), 0.2, layout="csr", seed=0)
    for _ in range(20):
        a.T @ np.ones(300), a.T.T.T.values()
    references = [weakref.ref(one) for one in (a._storage, a.T._storage, a._storage.values)]
    gc.disable()
    try:
        del a
        assert [one() for one in references] == [None] * 3
    finally:
        gc.enable()
