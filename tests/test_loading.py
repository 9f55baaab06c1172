"""The package loads its parts on first use, whichever threads come first."""

import pickle

import pytest

import sparsekit as sk
from tests.processes import needs_fork, output_of

# The first thread is held half way through loading the package, until `go` is set.
HELD = """
import os, pickle, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor, wait
import numpy as np, scipy.sparse as sp, sparsekit as sk

def hold(frame, *_):
    if frame.f_globals.get("__name__") == "sparsekit.ops.products.matrices":
        sys.setprofile(None), inside.set(), go.wait()

report, large = sk.accelerate(), sp.eye_array(200_000, format="csr")
inside, go, pool = threading.Event(), threading.Event(), ThreadPoolExecutor(8)
first = pool.submit(lambda: (sys.setprofile(hold), {first}))
inside.wait()
"""


@pytest.mark.parametrize(
    "first",
    ["sk.Tensor", *(f"__import__('sparsekit.{part}')" for part in ("linalg", "nn", "optim"))],
)
def test_threads_wait_for_the_one_that_is_loading(first):
    code = HELD.format(first=first) + (
        "uses = ['sk.eye(3).sum()', 'sk.nn.ReLU()(np.ones(3)).sum()', '3 * large.max()', "
        f"{f'pickle.loads({pickle.dumps(sk.eye(3))}).sum()'!r}, '3 * large.max(0).max()']\n"
        "others = [pool.submit(eval, use, globals()) for use in uses]\n"
        "wait(others, 1), go.set(), first.result()\n"
        "print(*{float(one.result()) for one in others}, 'cannot be loaded' in str(report))"
    )
    assert output_of(code) == ["3.0", "False"]


@needs_fork
def test_a_child_that_is_forked_during_the_loading_runs_on_scipy():
    code = HELD.format(first="sk.Tensor") + (
        "warnings.simplefilter('ignore', DeprecationWarning)\n"
        "if not os.fork():\n"
        "    print(large.max(0).sum(), 'forked' in str(report), flush=True), os._exit(0)\n"
        "os.wait(), go.set()"
    )
    assert output_of(code) == ["200000.0", "True"]
