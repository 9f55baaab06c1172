from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sparsekit as sk
from tests.strategies import assert_matches, whole_numbers


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (-1, ValueError), (10**6, ValueError), (2.0, TypeError)]
)
def test_a_bad_thread_count_changes_nothing(set_threads, n, error):
    set_threads(np.int64(3))
    with pytest.raises(error, match=f"set_num_threads: .* not {n}"):
        set_threads(n)
    assert sk.get_num_threads() == 3


def test_python_threads_race_to_derive_everything_from_one_tensor(set_threads):
    set_threads(3)
    rng = np.random.default_rng(0)
    n, count = 3000, 50_000
    rows, cols = (rng.random((2, count)) ** 2 * n).astype(int)
    values, vec = whole_numbers(rng, count, float), whole_numbers(rng, n, float)
    expected = np.bincount(cols, values * np.bincount(rows, values * vec[cols], n)[rows], n)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            x = sk.sparse_coo_tensor([rows, cols], values, (n, n))
            for result in pool.map(lambda x: x.T @ (x @ vec), [x] * 8):
                assert_matches(result, expected)
