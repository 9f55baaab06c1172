import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import assert_matches, sparse_with_dense


@given(st.sampled_from([(4, 6), (24, 1), (1, 24), (2, 3, 4)]), st.data())
def test_refolded_rows_match_numpy(both_paths, shape, data):
    x, dense = data.draw(sparse_with_dense(shape, ["float64"], (0, 1)))
    width = data.draw(st.sampled_from([1, 2, 3, 4, 8, 12, 24]))
    assert_matches(x.reshape(-1, width), dense.reshape(-1, width))
    assert_matches(x.mT.reshape(-1, width), dense.mT.reshape(-1, width))


@given(st.sampled_from([1, 3, 2**31, 2**61, 3 * 2**60, 3 * 2**61]))
def test_refolding_is_exact_in_a_vast_matrix(width):
    old = 2**61
    cols = np.array([0, old - 1, old // 2 + 1, old - 1])
    x = sk.sparse_csr_tensor([0, 2, 3, 4], cols, np.ones(4), (3, old))
    expected = divmod(np.array([0, 0, 1, 2]) * old + cols, width)
    np.testing.assert_array_equal(x.reshape(-1, width).to_sparse_coo().indices().numpy(), expected)
