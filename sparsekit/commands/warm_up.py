"""``python -m sparsekit compile``: call the common ops, so that their kernels are cached.

A kernel is compiled for each combination of dtypes and each width of a dense factor, and large
inputs take other kernels than small ones. So these calls cover the usual dtypes, widths and sizes,
and leave out rare kernels, which would only make the command slower.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import sparsekit as sk
from sparsekit.nn import functional
from sparsekit.storage.arrays import Array
from sparsekit.support import compile_notice
from sparsekit.support.progress import progress_bar
from sparsekit_kernels.cpu.products.plan import MIN_STREAMED_ENTRIES

_FLOATS = "float64", "float32"
_COMMON_DTYPES = *_FLOATS, "int64", "bool"
_WIDTHS = 4, 7, 8, 16, 20, 32, 64  # of dense factors: each has kernels of its own
_LOOP = 18  # after this many products, a matrix has built all its plans


@functools.cache
def _entries(side: int, count: int, seed: int) -> Array:
    return np.random.default_rng(seed).integers(side, size=(2, count), dtype=np.int32)


def _matrix(dtype: str, side: int = 3000, count: int = 40_000, seed: int = 0) -> Any:
    values = np.arange(1, count + 1).astype(dtype)
    return sk.sparse_coo_tensor(_entries(side, count, seed), values, (side, side)).to_sparse_csr()


def _matrices(dtype: str) -> list[Any]:
    """Return three matrices: a small one, one with long rows, and one of over 2**16 columns."""
    return [_matrix(dtype), _matrix(dtype, 2000, 300_000), _matrix(dtype, 70_000, 300_000)]


def _building(dtype: str) -> None:
    for index_dtype in (np.int32, np.int64):
        coords = _entries(3000, 300_000, 0).astype(index_dtype)
        x = sk.sparse_coo_tensor(coords, np.ones(coords.shape[1], dtype), (3000, 3000))
        for _ in range(3):
            rows = x.with_values(x.values()).to_sparse_csr()
        rows.T.to_scipy().tocoo(), rows.T.to_sparse_coo().indices(), (rows * 2).T.values()
    sk.from_dense(np.ones((300, 300), dtype), "csr").crows()
    sk.sparse_coo_tensor(coords[:1], x.values()).coalesce()
    x.reshape(3000, 30, 100).T.sum(0), rows.reshape(30, 100, 3000).to_sparse_coo().indices()


def _indexing(dtype: str) -> None:
    x, picks = _matrix(dtype), np.arange(3000)[::-2]
    x[picks], x[:, picks], x[:, :1000], x[picks, picks], x[0].to_dense(), x[np.arange(3000) > 5]
    sk.concat([x, x], 0), sk.concat([x, x], 1), x[:300].toarray(), x.reshape(1000, -1)
    x.diagonal(), sk.set_diagonal(x, 1), sk.tril(x)


def _reductions(dtype: str) -> None:
    x = _matrix(dtype, 2000, 300_000)
    for axis in (None, 0, 1):
        x.sum(axis), x.count_nonzero(axis), x.var(axis), x.amax(axis), x.norm(axis=axis)


def _elementwise(dtype: str) -> None:
    x, y, vector = _matrix(dtype), _matrix(dtype, seed=1), np.ones(3000, dtype)
    for function in (sk.add, sk.subtract, sk.multiply):
        function(x, y), function(x, x), function(x, 2), function(2, x)
    for factor in (vector, vector[:, None], 2):
        x * factor, x / factor
    for unary in (sk.abs, sk.sqrt, sk.exp, sk.log, sk.log1p, sk.tanh):
        unary(x)
    x > 0  # noqa: B015


def _masks(dtype: str) -> None:
    x, y = _matrix(dtype), _matrix(dtype, seed=1)
    x + y, x * y, x + x.T


def _vector_products(dtype: str) -> None:
    for x in [*_matrices(dtype), _matrix(dtype, 3000, 1000)]:
        vector = np.ones(x.shape[1], dtype)
        for _ in range(_LOOP):
            x @ vector, x.T @ vector
    sk.eye(MIN_STREAMED_ENTRIES, dtype=dtype, layout="csr") @ np.ones(MIN_STREAMED_ENTRIES, dtype)
    sk.matmul(vector := np.ones(1 << 16, dtype), vector), sk.addcmul(vector, vector, 0.5)


def _dense_products(dtype: str, width: int) -> None:
    for x in _matrices(dtype)[::2]:
        factor = np.ones((x.shape[1], width), dtype)
        x @ factor, sk.masked_matmul(factor, factor.T, x), factor.T.copy() @ x
        for _ in range(_LOOP):
            x.T @ factor


def _sparse_products(dtype: str) -> None:
    x = _matrix(dtype)
    x @ x, sk.masked_matmul(x, x, x), sk.matmul_topk(x, x, 3), sk.topk(x, 3)


def _statistics(dtype: str) -> None:
    x, labels = _matrix(dtype), np.arange(3000) % 3
    points = np.random.default_rng(0).random((3000, 10)).astype(dtype)
    for reduce in ("sum", "mean", "var"):
        sk.group_reduce(x, labels, reduce), sk.group_reduce(points, labels, reduce)
    sk.rankdata(x), sk.nearest_neighbors(x, 3), sk.nearest_neighbors(points, 3)
    sk.nearest_neighbors(x, 3, x[:1], metric="cosine")


def _searches(dtype: str) -> None:
    x, seen = _matrix(dtype), np.zeros(3000, bool)
    for count in (1, 3000):
        front = sk.sparse_coo_tensor([np.arange(count)], True, (3000,))
        sk.matmul_reduce(front, x, "any", "one", mask=seen, complement=True)
        sk.matmul_reduce(front.astype(dtype), x, "min", "add")
    sk.matmul_reduce(x, np.arange(3000), "min", "second")
    for reduce in ("min", "max"):
        sk.sparse_coo_tensor([[0, 0]], np.ones(2, dtype)).coalesce(reduce=reduce)


def _solvers(dtype: str) -> None:
    line = sk.diags([-1, 4, -1], [-1, 0, 1], (200, 200), layout="csr").astype(dtype)
    grid = sk.kronsum(line, line)
    for solve in (sk.linalg.cg, sk.linalg.gmres):
        for prepare in (sk.linalg.jacobi, sk.linalg.ilu, sk.linalg.amg):
            solve(grid, np.ones(grid.shape[0], dtype), M=prepare(grid), maxiter=_LOOP)


def _factorisations(dtype: str) -> None:
    line = sk.diags([-1, 2, -1], [-1, 0, 1], (60, 60), layout="csr").astype(dtype)
    grid = sk.kronsum(line, line)
    for factors in (
        sk.linalg.factorize(grid, ordering="nested_dissection"),
        sk.linalg.factorize(grid[::-1]),
    ):
        (
            factors.solve(np.ones(grid.shape[0], dtype)),
            factors.solve(np.ones((grid.shape[0], 8), dtype)),
        )
    sk.linalg.solve(grid, np.ones(grid.shape[0], dtype))


def _spectra(dtype: str) -> None:
    x = _matrix(dtype, 2000, 300_000)
    sk.linalg.svds(x.T, 10, tol=0.1, center=True), sk.linalg.eigsh(x + x.T, 1)
    sk.linalg.solve(x + 1e9 * sk.eye(2000), np.ones(2000), method="bicgstab")


def _networks(dtype: str) -> None:
    x, layer = _matrix(dtype), sk.nn.Linear(3000, 16)
    layer.bias = sk.to_tensor(np.zeros(16, dtype), stop_gradient=False)
    scores = functional.relu(x @ functional.dropout(layer(functional.dropout(x))))
    functional.cross_entropy(scores, np.zeros(3000, int)).backward()
    sk.optim.Adam(parameters=layer.parameters()).step()
    functional.softmax(x)


def _convolutions(dtype: str) -> None:
    coords = np.random.default_rng(0).integers(40, size=(4, 8000)) * [[0], [1], [1], [1]]
    for channels in (16, 32, 64):
        sites = sk.sparse_coo_tensor(coords, np.ones((8000, channels), dtype), stop_gradient=False)
        for layer in (sk.nn.SubmConv3D(channels, 64, 3), sk.nn.Conv3D(channels, 64, 3, stride=2)):
            layer(sites).backward()
    functional.max_pool3d(sites, 2)


def _scipy(dtype: str) -> None:
    x, y = (_matrix(dtype, 20_000, 150_000, seed).to_scipy() for seed in range(2))
    vector = np.ones(20_000, dtype)
    with sk.accelerate():
        x @ vector, x.T @ vector, x @ y, x + y, x - y, x * y, x.tocsc(), x.tocoo(), x.sum(axis=1)


# Each step has a label for the progress bar, and runs once for each of its dtypes.
_STEPS: list[tuple[str, Callable[[str], None], tuple[str, ...]]] = [
    ("building", _building, _COMMON_DTYPES),
    ("indexing", _indexing, _COMMON_DTYPES),
    ("reductions", _reductions, _COMMON_DTYPES),
    ("element-wise ops", _elementwise, _FLOATS),
    ("products with vectors", _vector_products, _FLOATS),
    *(
        (f"products with {width} columns", functools.partial(_dense_products, width=width), _FLOATS)
        for width in _WIDTHS
    ),
    ("sparse products", _sparse_products, _FLOATS),
    ("statistics", _statistics, _FLOATS),
    ("searches", _searches, _FLOATS),
    ("networks", _networks, _FLOATS),
    ("solvers", _solvers, _FLOATS),
    ("factorisations", _factorisations, _FLOATS),
    ("spectra", _spectra, _FLOATS),
    ("SciPy's routines", _scipy, _FLOATS),
    ("convolutions", _convolutions, ("float32",)),
    ("masks", _masks, ("bool",)),
]


def compile_common_kernels() -> None:
    """Run every step on two threads or more, so that the cache serves larger machines too."""
    compile_notice.withdraw()
    sk.set_num_threads(max(sk.get_num_threads(), 2))
    steps = [(label, step, dtype) for label, step, dtypes in _STEPS for dtype in dtypes]
    with progress_bar("Compiling kernels", len(steps), delay=0, keep=True, interval=0) as update:
        for done, (label, step, dtype) in enumerate(steps):
            update(done, f"{label}, {dtype}")
            step(dtype)
        update(len(steps))
