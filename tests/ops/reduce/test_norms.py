import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import assert_matches, shapes, sparse_with_dense

SOME_DTYPES = ["float64", "int64", "float32", "complex128"]
VECTOR_ORDERS = [None, 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", 1, -1, np.inf, -np.inf]


@pytest.mark.parametrize(("count", "orders"), [(1, VECTOR_ORDERS), (2, MATRIX_ORDERS)])
@given(data=st.data())
def test_matches_numpy(count, orders, both_paths, data):
    shape = data.draw(shapes(count, 4).filter(all))
    x, dense = data.draw(sparse_with_dense(shape, SOME_DTYPES, fills=(0, -2)))
    axes = tuple(data.draw(st.permutations(range(-x.ndim, 0)))[:count])
    keepdims = data.draw(st.booleans())
    for order in orders:
        with np.errstate(all="ignore"):
            expected = np.linalg.norm(dense, order, axes, keepdims)
        result = sk.norm(x, order, axes, keepdims)
        assert result.is_sparse() == (x.ndim - count > 1)
        for one in (result, sk.norm(dense, order, axes, keepdims=keepdims)):
            assert_matches(one, expected, 4 * np.finfo(expected.dtype).eps)


@pytest.mark.parametrize("order", VECTOR_ORDERS)
def test_three_axes_count_as_one_vector(order):
    dense = np.arange(-4.0, 4).reshape(2, 2, 2)
    with np.errstate(all="ignore"):
        expected = np.linalg.norm(dense.ravel(), order)
    assert_matches(sk.norm(sk.from_dense(dense), order), expected, 1e-15)


@pytest.mark.parametrize("make", [np.asarray, sk.from_dense])
def test_no_cells(make):
    x = make(np.zeros((2, 0)))
    for order in (None, 1, np.inf):
        assert_matches(sk.norm(x, order), 0.0)
        assert_matches(sk.norm(x, order, 1), [0.0, 0.0])
    for order, axis in ((-np.inf, 1), (-1, None)):
        with pytest.raises(ValueError, match="no cells"):
            sk.norm(x, order, axis)


def test_matrix_norms_allocate_nothing_for_an_axis():
    x = sk.sparse_coo_tensor([[0, 0, 9], [1, 2**50, 1]], [1.0, -2, 4], (2**60, 2**60))
    assert [sk.norm(x, order).item() for order in (1, -1, np.inf, -np.inf)] == [5, 0, 4, 0]


@pytest.mark.parametrize("order", [2, -2, "nuc"])
def test_singular_values_need_a_dense_operand(order):
    dense = np.array([[1.0, 2], [0, 3]])
    assert_matches(sk.norm(dense, order), np.linalg.norm(dense, order))
    with pytest.raises(ValueError, match="to_dense"):
        sk.norm(sk.from_dense(dense), order)


def test_bad_orders():
    x = sk.from_dense([[1.0, 2]])
    with pytest.raises(ValueError, match=r"no ord .*\(1, 2\)"):
        sk.norm(x, "fro", 0)
    with pytest.raises(ValueError, match="a number or one of 'fro', 'nuc', not 'max'"):
        sk.norm(x, "max")
    with pytest.raises(TypeError, match="ord must be"):
        sk.norm(x, [1])
