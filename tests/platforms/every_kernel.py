"""One op from every file of CPU kernels, on two threads, checked against NumPy and SciPy.

``python -m tests.platforms.every_kernel [CHECK ...]`` runs the checked calls of
`tests.trust.workload`, on inputs large enough for threads and for the tuned paths. It needs only
the package's own dependencies, and compiles few enough kernels for an emulator. With no names it
runs every check, and also fails if a file of kernels was not reached.
"""

import contextlib
import re
import sys
import sysconfig
import time
import traceback
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import threadpoolctl
from numpy.testing import assert_allclose

import sparsekit as sk
from sparsekit_kernels import cpu
from tests.kernels.usage import kernels_in_use
from tests.trust.workload import CHECKED, LARGE


def thread_limits(*_):
    with threadpoolctl.threadpool_limits(1):
        limited = sk.get_num_threads()
    yield [limited, sk.get_num_threads()], [1, 2]


CHECKS = {**CHECKED, "thread_limits": thread_limits}


def assert_close(ours, expected):
    if sp.issparse(expected):
        assert ours.shape == expected.shape
        ours, expected = (ours.to_scipy() - expected).data, 0
    assert_allclose(np.asarray(ours), expected, rtol=1e-11, atol=1e-11)


@contextlib.contextmanager
def unreached_files():
    """Yield the set of files that define kernels; the block removes those that it reaches."""
    sources = Path(cpu.__file__).resolve().parent.rglob("*.py")
    files = {
        path for path in sources if re.search(r"@kernel\b|\bkernel\(\w", path.read_text("utf-8"))
    }
    assert files
    with kernels_in_use() as used:
        yield files
    files -= {Path(code.co_filename).resolve() for code in used}


def passes(name):
    started, outcome = time.perf_counter(), "ok"
    try:
        for result, expected in CHECKS[name](LARGE.matrix(), LARGE):
            assert_close(result, expected)
    except Exception:
        traceback.print_exc()
        outcome = "FAILED"
    print(f"{name}: {outcome} in {time.perf_counter() - started:.0f} s", flush=True)
    return outcome == "ok"


def main(names):
    print(f"Python {sys.version.split()[0]} on {sysconfig.get_platform()}", flush=True)
    sk.set_num_threads(2)
    with unreached_files() as unreached:
        failures = [name for name in names or CHECKS if not passes(name)]
    if not names:
        failures += [f"no check reaches {path}" for path in sorted(unreached)]
    if failures:
        sys.exit("FAILED: " + "\n".join(failures))
    print("passed")


if __name__ == "__main__":
    main(sys.argv[1:])
