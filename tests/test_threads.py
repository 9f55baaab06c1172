import _ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sparsekit as sk
from tests.processes import output_of
from tests.strategies import assert_matches, whole_numbers


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (-1, ValueError), (10**6, ValueError), (2.0, TypeError)]
)
def test_a_bad_thread_count_changes_nothing(set_threads, n, error):
    set_threads(np.int64(3))
    with pytest.raises(error, match=f"set_num_threads: .* not {n}"):
        set_threads(n)
    assert sk.get_num_threads() == 3


def test_threadpoolctl_limits_us_until_its_block_ends(set_threads):
    set_threads(5)
    with threadpool_limits(3):
        with threadpool_limits(1, user_api="sparsekit"):
            assert sk.get_num_threads() == 1
        with threadpool_limits(1, user_api="blas"):  # as scikit-learn does
            assert sk.get_num_threads() == 3
    (ours,) = [pool for pool in threadpool_info() if pool["user_api"] == "sparsekit"]
    assert ours["num_threads"] == sk.get_num_threads() == 5


@pytest.mark.parametrize(("limit", "threads"), [(10**6, 1024), (0, 7), (-1, 7)])
def test_threadpoolctl_may_ask_for_any_count(set_threads, monkeypatch, limit, threads):
    monkeypatch.setenv("SPARSEKIT_NUM_THREADS", "7")
    with threadpool_limits(limit, user_api="sparsekit"):
        assert sk.get_num_threads() == threads


@pytest.mark.skipif(not hasattr(_ctypes, "__file__"), reason="only NumPy's library can stand in")
def test_threadpoolctl_limits_us_before_numpy_is_imported():
    code = """
        import sparsekit as sk, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            print(sk.get_num_threads())
    """
    assert output_of(code, SPARSEKIT_NUM_THREADS="2") == ["1"]


def test_a_limit_starts_no_worker_and_the_import_sets_no_variable():
    code = """
        import os, threading
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
        before = dict(os.environ)
        import numpy as np
        import sparsekit as sk
        print(os.environ == before)

        from threadpoolctl import threadpool_limits
        for limit in (1, None):
            with threadpool_limits(limit):
                sk.from_dense(np.ones((300, 300)), "csr") @ np.ones(300)
            print(threading.active_count())
    """
    assert output_of(code, SPARSEKIT_NUM_THREADS="2") == ["True", "1", "2"]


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
