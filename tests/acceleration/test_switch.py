import operator
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
import scipy.sparse.csgraph

import sparsekit as sk
from sparsekit.acceleration.table import HOOKS
from tests.processes import needs_fork, output_of, passes_in_a_fork

LARGE, ONES = sp.eye_array(200_000, format="csr"), np.ones(200_000)
PRODUCT = "product with a vector"


def methods():
    found = [vars(operator.attrgetter(hook.owner)(sp)).get(hook.name) for hook in HOOKS]
    return [*found, sp.csgraph.dijkstra]


def is_untouched():
    return all(not hasattr(one, "__wrapped__") for one in methods())


def test_blocks_nest_and_count_their_own_calls():
    before = methods()
    with sk.accelerate() as outer:
        LARGE @ ONES
        with pytest.raises(ValueError, match="mismatch"), sk.accelerate() as inner:
            LARGE @ (LARGE @ ONES)[1:]
        LARGE @ ONES
    LARGE @ ONES
    assert (outer.served[PRODUCT].calls, inner.served[PRODUCT].calls) == (3, 1)
    assert outer.served[PRODUCT].seconds > inner.served[PRODUCT].seconds > 0
    assert methods() == before


def test_accelerations_may_end_in_any_order_and_twice():
    first, second = sk.accelerate(), sk.accelerate()
    first.stop(), first.stop()
    assert not is_untouched()
    second.stop()
    assert is_untouched()


@pytest.mark.real_thresholds
def test_the_report_says_why_a_call_was_left():
    with sk.accelerate() as report:
        sp.csr_array(np.eye(2)) @ ONES[:2], LARGE.astype(np.longdouble) @ ONES, LARGE @ ONES
    assert report.left[PRODUCT, "small"] == 1
    assert report.left[PRODUCT, f"dtype {np.dtype(np.longdouble)}"] == 1
    assert f"{PRODUCT}: small" in str(report)


@pytest.mark.real_thresholds
def test_mostly_empty_rows_and_the_maxima_of_long_ones_are_left_to_scipy():
    tall, long = sp.eye_array(900_000, 200_000, format="csr"), sp.csr_array(np.ones((400, 500)))
    entries = tall.tocoo()
    with sk.accelerate() as report:
        tall + tall, tall.sum(1), tall.max(1), entries.tocsr(), long.max(1), long.T.max(0)
    assert not report.served
    with sk.accelerate() as report:
        entries.tocsc(), long.max(0), long.T.max(1)
    assert (report.served["from COO"].calls, report.served["max or min on an axis"].calls) == (1, 2)


def test_importing_changes_nothing():
    code = """
        import sys, scipy.sparse as sp
        before = sp.csr_array._matmul_vector, sys.meta_path[:]
        import sparsekit as sk
        sk.eye(2)
        print((sp.csr_array._matmul_vector, sys.meta_path) == before)
    """
    assert output_of(code) == ["True"]


def test_nothing_heavy_is_loaded_until_a_call_is_served():
    code = """
        import sys, sparsekit as sk
        finders = sys.meta_path[:]
        with sk.accelerate() as report:
            print("numpy" in sys.modules)
            import numpy as np, scipy.sparse as sp
            from scipy.sparse.linalg import spsolve
            a = sp.random_array((100, 100), density=0.1).tocsr() + sp.eye_array(100)
            spsolve(a @ a + a.T, np.ones(100))
            print("numba" in sys.modules, report.left["spsolve", "small"])
            sp.eye_array(200_000, format="csr") @ np.ones(200_000)
            print("numba" in sys.modules, len(report.served), type(sp.__loader__).__name__)
        print(sys.meta_path[: len(finders)] == finders, "exec_module" in vars(sp.__spec__.loader))
    """
    expected = ["False", "False", "1", "True", "1", "SourceFileLoader", "True", "False"]
    assert output_of(code) == expected


@pytest.mark.parametrize(
    ("first", "expected"),
    [("", "18"), ("import numpy", "None"), ("os.environ[NAME] = '25'", "25")],
)
def test_the_spin_of_blas_is_shortened_only_before_it_loads(first, expected):
    code = f"""
        import os, sparsekit as sk
        os.environ.pop(NAME := "OPENBLAS_THREAD_TIMEOUT", None)
        {first}
        sk.accelerate()
        print(os.environ.get(NAME))
    """
    assert output_of(code) == [expected]


def test_a_program_runs_on_scipy_if_our_kernels_cannot_be_loaded():
    code = """
        import sys, numpy as np, scipy.sparse as sp, sparsekit as sk
        sys.modules["numba"], report = None, sk.accelerate()
        print((sp.eye_array(200_000, format="csr") @ np.ones(200_000)).sum(), len(report.served))
        print("cannot be loaded" in str(report))
    """
    assert output_of(code) == ["200000.0", "0", "True"]


@pytest.mark.real_thresholds
def test_the_report_accounts_for_the_time_left_to_scipy():
    with sk.accelerate():
        LARGE @ ONES  # which loads the kernel, and would dwarf the other times
    with sk.accelerate() as report:
        LARGE @ ONES, LARGE.astype(np.longdouble) @ ONES
        scipy.sparse.csgraph.connected_components(LARGE)
        assert b"sparsekit" not in pickle.dumps(scipy.sparse.csgraph.dijkstra)
    whole, served, left = str(report).replace("Left to", "Served by").split("Served by")
    assert "100%" in whole
    assert PRODUCT in served
    assert PRODUCT in left.partition("Why")[0]
    assert "csgraph.connected_components" in left


def test_scipys_errors_have_no_frame_of_ours():
    with sk.accelerate(), pytest.raises(ValueError, match="inconsistent") as caught:
        LARGE.multiply(np.ones((3, 3)))
    files = [frame.filename for frame in traceback.extract_tb(caught.tb)]
    assert all("scipy" in name for name in files[1:])


def test_an_untested_release_is_left_alone(monkeypatch):
    monkeypatch.setattr(scipy, "__version__", "1.150.0")
    with pytest.warns(sk.SparsekitWarning, match="1.150.0 has not been tested"), sk.accelerate():
        assert is_untouched()


def test_threads_share_it_and_pickles_do_not_name_it():
    with sk.accelerate() as report, ThreadPoolExecutor(4) as pool:
        assert [one.sum() for one in pool.map(LARGE.dot, [ONES] * 8)] == [200_000] * 8
        assert b"sparsekit" not in pickle.dumps([LARGE @ LARGE, LARGE.tocsc, sp.csr_array.tocsc])
    assert PRODUCT in report.served


@needs_fork
def test_a_forked_child_is_accelerated_too():
    def check():
        assert (LARGE @ ONES).sum() == 200_000
        assert report.served[PRODUCT].calls == 2

    with sk.accelerate() as report:
        LARGE @ ONES
        assert passes_in_a_fork(check)
