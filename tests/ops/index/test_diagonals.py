import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import assert_matches, shapes, sparse_with_dense

DTYPES = ["float64", "bool"]
offsets = st.integers(-6, 6)


@given(sparse_with_dense(dtypes=DTYPES), offsets)
def test_triangles_match_numpy(pair, offset):
    for x in pair:
        assert_matches(sk.tril(x, offset), np.tril(pair[1], offset))
        assert_matches(sk.triu(x, offset), np.triu(pair[1], offset))


@given(shapes(2, 4), offsets, st.data())
def test_diagonal_matches_numpy(shape, offset, data):
    pair = data.draw(sparse_with_dense(shape, DTYPES, (0, 1)))
    axes = data.draw(st.permutations(range(-len(shape), 0)))[:2]
    for x in pair:
        assert_matches(sk.diagonal(x, offset, *axes), pair[1].diagonal(offset, *axes))


@given(shapes(2, 2), offsets, st.booleans(), st.data())
def test_a_set_diagonal_matches_numpy(both_paths, shape, offset, is_lazy, data):
    x, dense = data.draw(sparse_with_dense(shape, ["float64", "int8", "complex128"], (0, 1)))
    x, dense = (x.T, dense.T) if is_lazy else (x, dense)
    offset = offset if -dense.shape[0] < offset < dense.shape[1] else 0
    numbers = st.sampled_from([5, 6, 7, 1, 0])
    values = data.draw(numbers | st.lists(numbers, min_size=1, max_size=6))
    expected, rows = dense.copy(), np.arange(dense.diagonal(offset).size) + max(-offset, 0)
    for row, value in zip(rows, values if np.ndim(values) else [values] * 6, strict=False):
        expected[row, row + offset] = value
    result = sk.set_diagonal(x, values, offset)
    assert type(result) is type(x)
    assert_matches(result, expected)
    assert_matches(sk.set_diagonal(result, values, offset), expected)  # on cells that are stored
    assert_matches(x.to_numpy(), dense)
    assert_matches(sk.diagonal(x, offset), dense.diagonal(offset))


def test_vast_shapes_and_offsets():
    x = sk.sparse_coo_tensor([[0, 2**40], [1, 2**40]], [1, 2], (2**41, 2**41))
    assert sk.diagonal(x).indices().tolist() == [[2**40]]
    assert sk.tril(x).values().tolist() == [2]
    assert sk.triu(sk.from_dense([[1]]), -(2**40)).nnz() == 1


def test_bad_input():
    x = sk.from_dense(np.eye(2, 3))
    with pytest.raises(ValueError, match="with_fill"):
        sk.tril(x + 1)
    with pytest.raises(ValueError, match="must differ"):
        sk.diagonal(x, 0, 1, -1)
    with pytest.raises(np.exceptions.AxisError, match=r"\(2, 3\)"):
        sk.diagonal(x, 0, 0, 2)
