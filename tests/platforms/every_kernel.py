"""One op from every file of CPU kernels, on two threads, checked against NumPy and SciPy.

``python -m tests.platforms.every_kernel [CHECK ...]`` needs only the package's own dependencies,
and compiles few enough kernels for an emulator. With no names it runs every check, and also fails
if a file of kernels was not reached. Inputs are large enough for threads and for the tuned paths.
"""

import contextlib
import itertools
import re
import sys
import sysconfig
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.sparse as sp
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import sparsekit as sk
from sparsekit.nn import functional
from sparsekit_kernels import cpu
from sparsekit_kernels.cpu.products.plan import MAX_USES_BEFORE_FIRST_TUNING
from tests.kernels.usage import kernels_in_use

SIZE, ENTRIES = 5000, 60_000
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def triplets(seed=0, entries=ENTRIES):
    """Unsorted and with duplicates."""
    coords = np.random.default_rng(seed).integers(SIZE, size=(2, entries), dtype=np.int32)
    return coords, numbers(entries, seed=seed)


def matrices(seed=0, entries=ENTRIES):
    """One CSR matrix, as ours and as SciPy's."""
    coords, values = triplets(seed, entries)
    theirs = sp.csr_array((values, tuple(coords)), (SIZE, SIZE))
    return sk.from_scipy(theirs), theirs


def volume():
    """Sites of three positive channels, as ours and as a dense array."""
    dense = np.abs(numbers(1, 24, 24, 24, 3)) * (numbers(1, 24, 24, 24, 1, seed=1) > 0)
    sites = np.nonzero(dense[..., 0])
    return sk.sparse_coo_tensor(np.array(sites), dense[sites], dense.shape), dense


def assert_close(ours, expected):
    if sp.issparse(expected):
        assert ours.shape == expected.shape
        ours, expected = (ours.to_scipy() - expected).data, 0
    assert_allclose(np.asarray(ours), expected, rtol=1e-11, atol=1e-11)


def largest_of_rows(matrix, k):
    matrix = matrix.copy()
    for start, stop in itertools.pairwise(matrix.indptr):
        row = matrix.data[start:stop]
        row[np.argsort(row)[:-k]] = 0
    return matrix


@check
def assembly():
    coords, values = triplets()
    x = sk.sparse_coo_tensor(coords, values, (SIZE, SIZE))
    for seed in range(3):  # repetition builds a plan
        values = numbers(ENTRIES, seed=seed)
        expected = sp.csr_array((values, tuple(coords)), x.shape)
        assert_close(x.with_values(values).coalesce().to_sparse_csr(), expected)


@check
def transposition():
    a, theirs = matrices()
    assert_close(a.T.to_sparse_csr(), theirs.T)


@check
def vector_products():
    (a, theirs), x = matrices(entries=3 * SIZE), numbers(SIZE)
    for _ in range(MAX_USES_BEFORE_FIRST_TUNING):  # repetition builds a plan
        a @ x
    assert_close(a @ x, theirs @ x)
    assert_close(a.T @ x, theirs.T @ x)
    long = numbers(ENTRIES)
    assert_close(sk.matmul(long, long), np.sum(long * long))


@check
def dense_products():
    (a, theirs), x = matrices(), numbers(SIZE, 9)
    assert_close(a @ x, theirs @ x)
    cells = theirs.tocoo()
    cells.data = (x[cells.row] * x[cells.col]).sum(axis=1)
    assert_close(sk.masked_matmul(x, x.T, a), cells)


@check
def sparse_products():
    (a, left), (b, right) = matrices(), matrices(1)
    assert_close(sk.matmul_topk(a, b, 3), largest_of_rows(left @ right, 3))
    assert_close(sk.kron(a, sk.from_dense(np.tri(2), "csr")), sp.kron(left, np.tri(2), "csr"))
    a.stop_gradient = False
    product = a @ b
    assert_close(product.detach(), left @ right)
    (product * product).sum().backward()
    assert_close(a.grad, (2 * left @ right @ right.T) * (left != 0))


@check
def contractions():
    (a, theirs), x = matrices(), numbers(SIZE, 9)
    assert_close(sk.matmul_reduce(a, x, "sum", "second"), (theirs != 0) @ x)
    assert_close(sk.matmul_reduce(a, a, mask=a), theirs @ theirs * (theirs != 0))
    assert_close(sk.matmul_reduce(a[0], a).to_numpy(), theirs[[0]].toarray()[0] @ theirs)
    assert_close(sk.matmul_reduce(a, x[:, 0], combine=lambda a, b: a * b), theirs @ x[:, 0])
    assert_close(sk.einsum("ij,ir,jr->i", a, x, x), (theirs @ x * x).sum(1))
    leaf = sk.to_tensor(x, stop_gradient=False)
    sk.matmul_reduce(a, leaf, "sum", "second").sum().backward()
    assert_close(leaf.grad, (theirs != 0).T @ np.ones_like(x))


@check
def elementwise():
    (a, left), (b, right), x = matrices(), matrices(1), numbers(SIZE)
    assert_close(sk.tanh(a), left.tanh())
    assert_close(a + b, left + right)
    assert_close(a * x[:, None], left * x[:, None])
    assert_close(sk.addcmul(left.data, left.data, 0.5), 1.5 * left.data)
    assert_close(sk.fuse(lambda a, b: a * b + a)(a, b), left * right + left)


@check
def signed_zeros():
    """Whichever of 0.0 and -0.0 NumPy prefers on this machine, every size and route agrees."""
    x, y = np.array([0.0, -0.0, 0.0, -0.0]), np.array([-0.0, 0.0, 0.0, -0.0])

    def stored(values, size):
        return sk.sparse_csr_tensor([0, size], np.arange(size), np.resize(values, size), (1, size))

    def assert_signs(result, expected):
        signs = np.signbit(result.values().numpy())
        assert_array_equal(signs, np.resize(np.signbit(expected), len(signs)))

    for function in (np.maximum, np.minimum, lambda a, _: np.clip(a, 0.0, 1.0)):
        for size in (4, ENTRIES):
            assert_signs(function(stored(x, size), stored(y, size)), function(x, y))
        assert_signs(sk.fuse(function)(stored(x, 4), stored(y, 4)), function(x, y))
    for size in (4, ENTRIES):
        assert_signs(functional.relu(stored(x, size)), np.maximum(x, 0.0))


@check
def reductions():
    a, theirs = matrices()
    for axis in (None, 0, 1):
        assert_close(a.sum(axis), theirs.sum(axis))
    assert_close(a.max(1), theirs.max(1).toarray().ravel())
    assert_array_equal(a.argmax(1), theirs.argmax(1))
    assert_close(sk.topk(a, 3), largest_of_rows(theirs, 3))
    assert_close(sk.topk(cells := theirs.toarray(), 1).sum(1), cells.max(1))


@check
def indexing():
    (a, theirs), picks = matrices(), np.arange(SIZE)[::-2]
    assert_close(a[picks], theirs[picks])
    assert_close(a[:, picks], theirs[:, picks])
    rows, cols = triplets()[0]
    assert_close(a[rows, cols].to_numpy(), theirs[rows, cols])
    assert_close(sk.concat([a, a], 1), sp.hstack([theirs, theirs]))


@check
def softmax_and_dropout():
    a, theirs = matrices()
    theirs.data = np.exp(theirs.data)
    assert_close(functional.softmax(a), theirs / theirs.sum(1)[:, None].clip(1e-300))
    sk.seed(0)
    ratios = functional.dropout(a, 0.5).values().numpy() / a.values().numpy()
    assert_array_equal(np.unique(ratios), [0, 2])
    assert abs(ratios.mean() - 1) < 0.03


@check
def convolution_and_pooling():
    (x, dense), weight = volume(), numbers(3, 3, 3, 3, 1)
    channels = [
        scipy.ndimage.correlate(dense[0, ..., at], weight[..., at, 0], mode="constant")
        for at in range(3)
    ]
    result = functional.subm_conv3d(x, weight).to_numpy()
    assert_close(result[0, ..., 0], sum(channels) * (dense[0, ..., 0] != 0))
    pooled = dense.reshape(1, 12, 2, 12, 2, 12, 2, 3).max(axis=(2, 4, 6))
    assert_close(functional.max_pool3d(x, 2).to_numpy(), pooled)


@check
def solvers():
    (a, _), b = matrices(), numbers(SIZE)
    a = a + a.T + 100 * sk.eye(SIZE)
    for prepare in (sk.linalg.ilu, sk.linalg.amg):
        assert_close(a @ sk.linalg.cg(a, b, rtol=1e-13, M=prepare(a))[0], b)
    assert_close(a[::-1] @ sk.linalg.solve(a[::-1], b), b)


@check
def accelerated_scipy():
    (_, theirs), x = matrices(entries=3 * ENTRIES), numbers(SIZE)
    with sk.accelerate() as report:
        product = theirs @ x
    assert report.served
    assert_close(product, theirs @ x)


@check
def optimisers():
    weight = sk.to_tensor(start := numbers(ENTRIES), stop_gradient=False)
    weight.sum().backward()
    sk.optim.Adam(0.5, epsilon=0, parameters=[weight]).step()
    assert_close(weight.numpy(), start - 0.5)


@check
def files():
    a, theirs = matrices()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.npz", "a.npz", "a.mtx"):  # the second replaces the first
            sk.save(Path(folder, name), a)
            assert_close(sk.load(Path(folder, name)), theirs)


@check
def thread_limits():
    with threadpoolctl.threadpool_limits(1):
        assert sk.get_num_threads() == 1
    assert sk.get_num_threads() == 2


@contextlib.contextmanager
def unreached_files():
    """The files that define kernels, less those of which one runs inside the block."""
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
        CHECKS[name]()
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
