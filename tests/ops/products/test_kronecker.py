import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import (
    assert_matches,
    mostly_sparse,
    shapes,
    sparse_with_dense,
    stored_cells,
)

DTYPES = ["float64", "int8"]


def test_kron_honours_fills():
    dense = np.eye(2, 3)
    x = sk.from_dense(dense)
    assert_matches(sk.kron(x + 1, x + 2), np.kron(dense + 1, dense + 2))
    assert_matches(sk.kron(x, x + 2), np.kron(dense, dense + 2))


@given(shapes(), shapes(), st.data())
def test_kron_matches_numpy(first, second, data):
    tensors, arrays = data.draw(mostly_sparse([first, second], DTYPES))
    result = sk.kron(*tensors)
    assert result.is_sparse()
    assert_matches(result, np.kron(*arrays))
    assert_matches(sk.kron(*arrays), np.kron(*arrays))


@given(shapes(2, 2), shapes(2, 2), st.data())
def test_kron_of_matrices_stores_each_pair_of_entries(both_paths, first, second, data):
    (x, a), (y, b) = (data.draw(sparse_with_dense(shape, DTYPES)) for shape in (first, second))
    result = sk.kron(x, y)
    assert_matches(result, np.kron(a, b))
    assert_matches(stored_cells(result), np.kron(stored_cells(x), stored_cells(y)))
    assert result.layout == x.layout


@pytest.mark.filterwarnings("error")
def test_kron_keeps_unstored_zeros_and_outgrows_int32():
    x = sk.from_dense([[np.inf, 0, 1e300]])
    assert_matches(sk.kron(x, x), [[np.inf, 0, np.inf, 0, 0, 0, np.inf, 0, np.inf]])
    tall = sk.sparse_coo_tensor([[2**31 - 2], [0]], [3.0], (2**31 - 1, 1))
    assert sk.kron(tall, tall).indices().tolist() == [[(2**31 - 1) ** 2 - 1], [0]]


def test_kron_of_a_nonzero_fill_and_a_dense_factor_names_the_way_out():
    x = sk.from_dense([[1, 0]]) + 1
    with pytest.raises(ValueError, match=r"^kron: .* with_fill"):
        sk.kron([1, 2], x)
    assert_matches(sk.kron(x, 2), [[4, 2]])


def test_columns_outgrow_int32():
    x = sk.sparse_csr_tensor(np.int32([0, 1]), np.int32([2**31 - 2]), [3.0], (1, 2**31 - 1))
    assert sk.kron(x, x).cols().tolist() == [(2**31 - 1) ** 2 - 1]


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_the_zeros_of_a_dense_factor_are_not_stored(layout):
    x = sk.from_dense([[0.0, 1.0], [1.0, 0.0]], layout)
    for step in range(11):
        x = sk.kron(x, np.eye(2)) if step % 2 else np.kron(np.eye(2), x)
    assert (x.layout, x.nnz()) == (layout, 4096)


def test_they_are_if_it_needs_a_gradient():
    x, y = sk.from_dense([[0.0, 3.0]]), sk.to_tensor(np.eye(2), stop_gradient=False)
    for product in (sk.kron(x, y), sk.kron(y, x)):
        assert product.nnz() == 4
        product.backward()
    assert y.grad.tolist() == [[6, 6], [6, 6]]


@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
def test_a_stored_false_masks_its_block_of_a_kronecker_product(shape):
    ones = sk.from_dense(np.ones(shape))
    flags = ones.with_values(np.array([True, False, False, True]))
    assert (sk.kron(flags, ones).nnz(), sk.kron(flags, flags).nnz()) == (8, 4)
