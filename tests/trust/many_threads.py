"""Our threaded ops in turn with BLAS, ARPACK, PyTorch and fork, as on a machine with eight cores.

Some hangs need more threads than a small machine starts. `make test-many-threads` runs this script,
which prints where it is stuck and fails if it takes too long.
"""

import faulthandler
import functools
import importlib.util
import multiprocessing
import warnings

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from threadpoolctl import threadpool_info, threadpool_limits

import sparsekit as sk

THREADS = 8
PATIENCE = 120  # seconds; only a hang takes this long
SIZE = 200  # at which OpenBLAS factorises on threads

RNG = np.random.default_rng(0)
ENTRIES = scipy.sparse.random_array((20_000, 20_000), density=5e-4, format="csr", rng=RNG)
VECTOR = RNG.random(20_000)
DENSE = np.eye(SIZE) + 1
TALL = RNG.random((4000, 6))  # a threaded call is slow on few cores, and each column makes some


@functools.cache
def matrix():
    """Convert the entries on first use, so that our first threaded op follows the new limits."""
    return sk.from_scipy(ENTRIES)


def product():
    np.testing.assert_allclose(matrix() @ VECTOR, ENTRIES @ VECTOR, rtol=1e-12)


def lu():
    ones, factors = np.ones(SIZE), scipy.linalg.lu_factor(DENSE)
    np.testing.assert_allclose(scipy.linalg.lu_solve(factors, ones), ones / (SIZE + 1))
    unsymmetric = DENSE * np.linspace(1, 1.01, SIZE)  # or SciPy would use Cholesky's method
    for library in (scipy.linalg, np.linalg):
        product()
        np.testing.assert_allclose(unsymmetric @ library.solve(unsymmetric, ones), ones)
        product()
        np.testing.assert_allclose(unsymmetric @ library.inv(unsymmetric), np.eye(SIZE), atol=1e-10)
        product()
        np.testing.assert_allclose(library.det(DENSE), SIZE + 1)


def qr():
    for library in (scipy.linalg, np.linalg):
        q, r = library.qr(TALL)
        np.testing.assert_allclose(q @ r, TALL, atol=1e-12)
        product()


def arpack():
    operator = scipy.sparse.linalg.LinearOperator(
        ENTRIES.shape, lambda x: matrix() @ x, dtype=float
    )
    (value,), vectors = scipy.sparse.linalg.eigs(operator, 1, v0=VECTOR, ncv=6, tol=1e-10)
    np.testing.assert_allclose(ENTRIES @ vectors, value * vectors, atol=1e-8)


def pytorch():
    import torch

    torch.set_num_threads(THREADS)
    x = torch.tensor(VECTOR, requires_grad=True)
    sk.torch_function(sk.matmul)(matrix(), x).sum().backward()
    np.testing.assert_allclose(x.grad, ENTRIES.sum(0), rtol=1e-12)
    dense = torch.tensor(DENSE)
    np.testing.assert_allclose(dense @ dense, np.eye(SIZE) + SIZE + 2)


def fork():
    child = multiprocessing.get_context("fork").Process(target=in_a_child)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of live threads
        child.start()
    child.join(PATIENCE / 4)
    child.kill()
    assert child.exitcode == 0


def in_a_child():
    product()
    qr()


def main():
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    steps = [lu, qr, arpack]  # LU first: QR would restart stopped BLAS threads, and hide a hang
    if importlib.util.find_spec("torch"):
        steps.append(pytorch)
    if "fork" in multiprocessing.get_all_start_methods():
        steps.append(fork)  # last, since OpenBLAS's LU can hang after a fork even without us
    threadpool_limits(THREADS)  # OpenBLAS caps its own variable at the number of cores
    assert sk.get_num_threads() == THREADS
    assert {pool["num_threads"] for pool in threadpool_info()} == {THREADS}
    for step in steps:
        product()
        step()
        print(f"{step.__name__} passed", flush=True)
    product()


if __name__ == "__main__":
    main()
