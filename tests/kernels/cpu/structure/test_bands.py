import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import FEW_DTYPES, assert_matches, seeds, stored_cells, whole_numbers

lengths = st.sampled_from([1, 2, 7, 257, 600])


@given(seeds, lengths, lengths, st.sampled_from([1, 3, 40, 700]), st.sampled_from(FEW_DTYPES))
def test_diagonals_of_any_matrix_match_numpy(both_paths, seed, height, width, count, dtype):
    rng = np.random.default_rng(seed)
    offsets = rng.permutation(np.arange(1 - height, width))[:count].tolist()
    expected, diagonals = np.zeros((height, width), dtype), []
    for offset in offsets:
        rows = np.arange(max(-offset, 0), min(height, width - offset))
        diagonals.append(whole_numbers(rng, rng.choice([1, len(rows)]), dtype))
        expected[rows, rows + offset] = diagonals[-1]
    x = sk.diags(diagonals, offsets, (height, width))
    np.testing.assert_array_equal(x.to_numpy(), expected, strict=True)
    assert_matches(stored_cells(x), np.isin(np.arange(width) - np.arange(height)[:, None], offsets))


def test_far_diagonals_of_vast_matrices():
    far = 2**62
    assert sk.eye(2, far + 2, k=far).to_sparse_coo().indices().tolist() == [[0, 1], [far, far + 1]]
    assert sk.eye(far + 2, 2, k=-far, layout="coo").indices().tolist() == [[far, far + 1], [0, 1]]
