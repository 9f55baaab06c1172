import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import (
    DTYPES,
    assert_matches,
    dense_arrays,
    edges_of,
    sparse_with_dense,
    stored_cells,
)

FILLS = (0, 1, np.nan)


@given(sparse_with_dense(), st.data())
def test_mask_as_reads_the_stored_cells_of_the_mask(both_paths, pair, data):
    mask, _ = pair
    kept = mask.shape[data.draw(st.integers(0, mask.ndim)) :]
    shape = tuple(data.draw(st.sampled_from([length, 1])) for length in kept)
    if shape and data.draw(st.booleans()):
        x, array = data.draw(sparse_with_dense(shape, DTYPES, FILLS))
    else:
        array = data.draw(dense_arrays(shape, DTYPES))
        x = array.astype(array.dtype.newbyteorder(data.draw(st.sampled_from("=S"))))
    result = sk.mask_as(x, mask)
    assert_matches(result, np.where(edges_of(mask), array, array.dtype.type(0)))
    assert_matches(stored_cells(result), edges_of(mask))
    assert (result.layout, result.sparse_dim()) == (mask.layout, mask.sparse_dim())


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_mask_as_keeps_no_view_of_its_input(shape):
    array = np.ones(shape)
    result = sk.mask_as(array, sk.from_dense([[3]]))
    array[...] = 5
    assert_matches(result, [[1.0]])


def test_mask_as_refuses_a_dense_or_smaller_mask():
    with pytest.raises(TypeError, match="mask_as: mask must be sparse"):
        sk.mask_as(np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match=r"mask_as: x has shape \(3, 2\)"):
        sk.mask_as(np.ones((3, 2)), sk.from_dense([1, 0]))


@given(sparse_with_dense(dtypes=DTYPES, fills=(0, 1, np.nan)))
def test_nonzero_matches_numpy(pair):
    for x in pair:
        for found, expected in zip(sk.nonzero(x), pair[1].nonzero(), strict=True):
            assert_matches(found, expected)
