"""The one list of calls that together reach every CPU kernel.

`tests.trust.test_same_bits` runs all of them on `SMALL` inputs with the thresholds lowered.
`tests.platforms.every_kernel` runs those in `CHECKED` on `LARGE` inputs, and compares their results
with NumPy and SciPy. It runs on emulators too, so those calls must compile few kernels, and this
module must need only the package's own dependencies.

Values are not whole numbers, so a change in the order of a sum shows in its bits.
"""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.sparse as sp
import scipy.stats

import sparsekit as sk
from sparsekit.acceleration.routines.conversions import coo_to_csr
from sparsekit.nn import functional
from sparsekit_kernels.cpu.products import long_rows, plan


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


class Inputs(NamedTuple):
    """Makes square matrices. With a ``skew`` above 1, their rows range from empty to long."""

    size: int
    entries: int
    skew: int

    def coords(self, seed=0):
        """Return unsorted coordinates with duplicates."""
        uniform = np.random.default_rng(seed).random((2, self.entries))
        return (uniform**self.skew * self.size).astype(np.int32)

    def matrix(self, seed=0):
        """Return an uncoalesced matrix that has nothing cached yet."""
        values = numbers(self.entries, seed=seed)
        return sk.sparse_coo_tensor(self.coords(seed), values, (self.size,) * 2)

    def scipy(self, seed=0):
        """Return the same matrix as `matrix`, built by SciPy alone."""
        values = numbers(self.entries, seed=seed)
        return sp.csr_array((values, tuple(self.coords(seed))), (self.size,) * 2)


SMALL, LARGE = Inputs(700, 6000, 3), Inputs(5000, 60_000, 1)
SIZE, CHANNELS, matrix = SMALL.size, 5, SMALL.matrix
VECTOR, FACTOR, PICKS = numbers(SIZE), numbers(SIZE, 9), np.arange(SIZE)[::-3]
WEIGHT = numbers(3, 3, 3, CHANNELS, CHANNELS)

CALLS = {}  # each takes a small `matrix`, and returns a list of results
CHECKED = {}  # each takes a matrix and its `Inputs`, and yields pairs (result, expected)


def call(function):
    """Register a function that returns results for a small matrix."""
    CALLS[function.__name__] = function
    return function


def checked(function):
    """Register a function that yields, for a matrix of any size, results and what they must be."""
    CHECKED[function.__name__] = function
    CALLS[function.__name__] = lambda x: [result for result, _ in function(x, SMALL)]
    return function


def with_gradients(function, *operands):
    """Return a function's result, and the gradients of the sum of its squares."""
    leaves = [
        one.detach() if isinstance(one, sk.SparseTensor) else sk.to_tensor(one) for one in operands
    ]
    for leaf in leaves:
        leaf.stop_gradient = False
    result = function(*leaves)
    (result * result).sum().backward()
    return [result.detach(), *(leaf.grad for leaf in leaves)]


def largest_of_rows(a, k):
    a = a.copy()
    for start, stop in itertools.pairwise(a.indptr):
        row = a.data[start:stop]
        row[np.argsort(row)[:-k]] = 0
    return a


def bits(results):
    """Return everything that the results hold, in a form that compares exactly."""
    found = []
    for result in results:
        if isinstance(result, sk.SparseTensor):
            coo = result.to_sparse_coo()
            found += bits([coo.indices(), coo.values()])
        else:
            array = np.asarray(result)
            found.append((array.dtype, array.shape, array.tobytes()))
    return found


@checked
def conversion(x, inputs):
    a = inputs.scipy()
    yield x.coalesce(), a
    yield x.to_sparse_csr(), a
    yield x.to_sparse_csr().T.to_sparse_csr(), a.T
    yield sk.from_dense(x[:200].toarray()), a[:200]
    yield sk.from_scipy(a) * x, a * a
    yield x.reshape(inputs.size // 2, -1), a.reshape(inputs.size // 2, -1)
    yield sk.set_diagonal(x, 2.0), a - sp.diags_array(a.diagonal()) + 2 * sp.eye_array(inputs.size)


@checked
def assembly(x, inputs):
    for seed in range(3):  # repetition builds a plan
        values = numbers(inputs.entries, seed=seed)
        expected = sp.csr_array((values, tuple(inputs.coords())), x.shape)
        yield x.with_values(values).coalesce(), expected


@checked
def vector_products(x, inputs):
    """Check products before and after tuning, which interleaves short rows."""
    short_rows, vector = inputs._replace(entries=3 * inputs.size, skew=1), numbers(inputs.size)
    for ours, a in [(x, inputs.scipy()), (short_rows.matrix(), short_rows.scipy())]:
        yield ours @ vector, a @ vector
        yield ours.T @ vector, a.T @ vector
    for _ in range(max(plan.USES_BEFORE_TUNING, 3)):
        ours @ vector
    yield ours @ vector, a @ vector
    yield ours.T @ vector, a.T @ vector
    long = numbers(inputs.entries)
    yield sk.matmul(long, long), np.sum(long * long)
    row = numbers(long_rows.MIN_SPLIT_ENTRIES)
    yield sk.from_dense(row[None], "csr") @ row, np.sum(row * row, keepdims=True)


@checked
def dense_products(x, inputs):
    a, factor = inputs.scipy(), numbers(inputs.size, 9)
    yield x @ factor, a @ factor
    cells = a.tocoo()
    cells.data = (factor[cells.row] * factor[cells.col]).sum(axis=1)
    yield sk.masked_matmul(factor, factor.T, x), cells


@checked
def sparse_products(x, inputs):
    y, a, b = inputs.matrix(1), inputs.scipy(), inputs.scipy(1)
    yield sk.matmul_topk(x, y, 3), largest_of_rows(a @ b, 3)
    yield sk.kron(x.to_sparse_csr(), sk.from_dense(np.tri(2), "csr")), sp.kron(a, np.tri(2), "csr")
    product, x_gradient, y_gradient = with_gradients(sk.matmul, x.coalesce(), y.coalesce())
    yield product, a @ b
    yield x_gradient, (2 * a @ b @ b.T) * (a != 0)
    yield y_gradient, (2 * a.T @ a @ b) * (b != 0)


@checked
def contractions(x, inputs):
    x, a, factor = x.to_sparse_csr(), inputs.scipy(), numbers(inputs.size, 9)
    vector = factor[:, 0]
    sums, gradient = with_gradients(lambda f: sk.matmul_reduce(x, f, "sum", "second"), factor)
    yield sums, (a != 0) @ factor
    yield gradient, 2 * (a != 0).T @ ((a != 0) @ factor)
    yield sk.matmul_reduce(x, x, mask=x), a @ a * (a != 0)
    yield sk.matmul_reduce(x[0], x).to_numpy(), a[[0]].toarray()[0] @ a
    yield sk.matmul_reduce(x, vector, combine=lambda a, b: a * b), a @ vector
    yield sk.einsum("ij,ir,jr->i", x, factor, factor), (a @ factor * factor).sum(1)


@checked
def elementwise(x, inputs):
    y, a, b, vector = inputs.matrix(1), inputs.scipy(), inputs.scipy(1), numbers(inputs.size)
    yield sk.tanh(x), a.tanh()
    yield x + y, a + b
    yield x * vector[:, None], a * vector[:, None]
    yield sk.addcmul(a.data, a.data, 0.3), 1.3 * a.data
    yield sk.fuse(lambda a, b: a * b + a)(x, y), a * b + a


@checked
def signed_zeros(_, inputs):
    """Whichever of 0.0 and -0.0 NumPy prefers on this machine, every size and route agrees."""
    x, y = np.array([0.0, -0.0, 0.0, -0.0]), np.array([-0.0, 0.0, 0.0, -0.0])

    def stored(values, size):
        return sk.sparse_csr_tensor([0, size], np.arange(size), np.resize(values, size), (1, size))

    def signs(result, expected):
        found = np.copysign(1, result.values().numpy())
        return found, np.resize(np.copysign(1, expected), len(found))

    for function in (np.maximum, np.minimum, lambda a, _: np.clip(a, 0.0, 1.0)):
        for size in (4, inputs.entries):
            yield signs(function(stored(x, size), stored(y, size)), function(x, y))
        yield signs(sk.fuse(function)(stored(x, 4), stored(y, 4)), function(x, y))
    for size in (4, inputs.entries):
        yield signs(functional.relu(stored(x, size)), np.maximum(x, 0.0))


@checked
def reductions(x, inputs):
    a = inputs.scipy()
    for axis in (None, 0, 1):
        yield x.sum(axis), a.sum(axis)
    yield x.max(1), a.max(1).toarray().ravel()
    yield x.argmax(1), a.argmax(1)
    yield sk.topk(x, 3), largest_of_rows(a, 3)
    yield sk.topk(cells := a.toarray(), 1).sum(1), cells.max(1)


@checked
def statistics(x, inputs):
    a, labels = inputs.scipy(), np.arange(inputs.size) % 3
    yield sk.group_reduce(x, labels), (labels == np.arange(3)[:, None]) @ a
    ranks, offsets = sk.rankdata(x[:50], 1)
    yield ranks.to_numpy() + offsets, scipy.stats.rankdata(a[:50].toarray(), axis=1)
    for points, cells in [(x[:200], a[:200].toarray()), (numbers(200, 9),) * 2]:
        squares = np.square(cells[:, None][:60] - cells).sum(2)
        yield sk.nearest_neighbors(points, 2, points[:60])[0] ** 2, np.sort(squares)[:, :2]


@checked
def indexing(x, inputs):
    x, a, picks = x.to_sparse_csr(), inputs.scipy(), np.arange(inputs.size)[::-3]
    yield x[picks], a[picks]
    yield x[:, picks], a[:, picks]
    rows, cols = inputs.coords()
    yield x[rows, cols].to_numpy(), a[rows, cols]
    yield sk.concat([x, x], 1), sp.hstack([a, a])


@checked
def softmax(x, inputs):
    a = inputs.scipy()
    a.data = np.exp(a.data)
    yield functional.softmax(x), a / a.sum(1)[:, None].clip(1e-300)


@checked
def dropout(x, inputs):
    x = x.coalesce()
    sk.seed(0)
    ratios = functional.dropout(x, 0.5).values().numpy() / x.values().numpy()
    yield ratios, np.where(ratios > 1, 2, 0)
    yield abs(ratios.mean() - 1) < 0.03, True


@checked
def convolution_and_pooling(*_):
    dense = np.abs(numbers(1, 24, 24, 24, 3)) * (numbers(1, 24, 24, 24, 1, seed=1) > 0)
    occupied, weight = np.nonzero(dense[..., 0]), numbers(3, 3, 3, 3, 1)
    x = sk.sparse_coo_tensor(np.array(occupied), dense[occupied], dense.shape)
    channels = [
        scipy.ndimage.correlate(dense[0, ..., at], weight[..., at, 0], mode="constant")
        for at in range(3)
    ]
    result = functional.subm_conv3d(x, weight).to_numpy()
    yield result[0, ..., 0], sum(channels) * (dense[0, ..., 0] != 0)
    pooled = dense.reshape(1, 12, 2, 12, 2, 12, 2, 3).max(axis=(2, 4, 6))
    yield functional.max_pool3d(x, 2).to_numpy(), pooled


@checked
def solvers(x, inputs):
    a, b = x + x.T + 400 * sk.eye(inputs.size), numbers(inputs.size)
    for prepare in (sk.linalg.ilu, sk.linalg.amg):
        yield a @ sk.linalg.cg(a, b, rtol=1e-13, M=prepare(a))[0], b
    yield a[::-1] @ sk.linalg.solve(a[::-1], b), b


@checked
def cholesky(*_):
    line = sk.diags([-1.1, 2.3, -1.1], [-1, 0, 1], (25, 25))
    a = sk.kronsum(line, line)  # large enough to be dissected
    factors, b = sk.linalg.factorize(a, ordering="nested_dissection"), numbers(a.shape[0])
    order, triangle = factors.permutation, factors.L.to_scipy()
    yield a @ factors.solve(b), b
    yield triangle @ (triangle.T @ b[order]), (a @ b)[order]
    yield (a.to_scipy() * factors.inverse_entries().to_scipy()).sum(axis=1), np.ones(len(b))


@checked
def accelerated_product(_, inputs):
    # SciPy's sum of duplicates would round differently while another thread accelerates it.
    a = inputs._replace(entries=3 * inputs.entries).matrix().to_sparse_csr().to_scipy()
    vector = numbers(inputs.size)
    with sk.accelerate() as report:
        product = a @ vector
    assert report.served
    yield product, a @ vector


@call
def accelerated_conversion(_):
    triplets = sp.coo_array((numbers(SMALL.entries), tuple(SMALL.coords())))
    return [*coo_to_csr(*triplets.coords, triplets.data, triplets.shape).arrays]


@checked
def optimisers(_, inputs):
    weight = sk.to_tensor(start := numbers(inputs.entries), stop_gradient=False)
    weight.sum().backward()
    sk.optim.Adam(0.5, epsilon=0, parameters=[weight]).step()
    yield weight.numpy(), start - 0.5


@checked
def files(x, inputs):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.npz", "a.npz", "a.mtx"):  # the second replaces the first
            sk.save(Path(folder, name), x)
            yield sk.load(Path(folder, name)), inputs.scipy()


# The other kernels. Each is compared with NumPy by the tests of its own op.


@call
def mv(x):
    return [side @ VECTOR for side in (x, x.T) for _ in range(10)]


@call
def planned_mv(x):
    """Repeat products with short rows, until they switch to the kernel that interleaves rows."""
    coords = x.indices().numpy()[:, :1000]
    coords = np.hstack([coords, np.tile(np.arange(SIZE, dtype=np.int32), (2, 1))])
    short = sk.sparse_coo_tensor(coords, numbers(coords.shape[1]), x.shape)
    return [short @ VECTOR for _ in range(3)]


@call
def matmul(x):
    factors = FACTOR[:, :4].copy(), FACTOR, FACTOR
    return [x @ np.asfortranarray(FACTOR), *(x.T @ factor for factor in factors)]


@call
def masked_matmul_of_sparse(x):
    return [sk.masked_matmul(x, FACTOR, x[:, :9])]


@call
def einsum(x):
    return with_gradients(lambda *f: sk.einsum("ij,ir,jr->jr", *f), x, FACTOR, FACTOR)


@call
def semirings(x):
    def extremes(x, y):
        return sk.matmul_reduce(x, y, "max", empty=0)

    front = x.to_sparse_csr()[0]
    return [
        *with_gradients(extremes, x, FACTOR),
        *with_gradients(extremes, x, matrix(1)),
        sk.matmul_reduce(x, VECTOR, "sum", "add"),
        *(sk.matmul_reduce(one, x, mask=VECTOR > 0) for one in (front, sk.eye(SIZE)[SIZE - 1])),
    ]


@call
def dense_topk(x):
    return [sk.matmul_topk(FACTOR, FACTOR.T, 3, exclude=x), sk.topk(FACTOR.T, 3)]


@call
def scaling(x):
    return [x * VECTOR, x * x, x.with_values(numbers(SMALL.entries))]


@call
def argmax_of_columns(x):
    return [x.argmax(0)]


@call
def rearranging(x):
    x = x.to_sparse_csr()
    return [x[:, PICKS[::-1]], x[PICKS, PICKS[::-1]], sk.concat([x, x], 0)]


@call
def hypersparse_lookup(x):
    """With too many rows for row pointers, cells are found by searching the coordinates."""
    vast = sk.sparse_coo_tensor(x.indices(), x.values(), (2**40, 2**40))
    rows, cols = x.indices().numpy()[:, :1000]
    return [vast[rows, cols[::-1]]]


@call
def fortran_text(x):
    """Load exponents written with a D, which must be replaced."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.mtx")
        sk.save(path, x * 1e-20)
        path.write_bytes(path.read_bytes().replace(b"E-", b"D-").replace(b"e-", b"D-"))
        return [sk.load(path)]


@call
def accelerated(x):
    a = x.to_sparse_csr().to_scipy()
    with sk.accelerate():
        return [sk.from_scipy(a @ a - a), a.tocoo().tocsr() @ VECTOR]


@call
def other_solvers(x):
    a = x + x.T + 400 * sk.eye(SIZE)
    return [
        sk.linalg.solve(a[::-1], VECTOR, method="direct"),
        sk.linalg.gmres(a, VECTOR, restart=4, maxiter=1)[0],
    ]


@call
def factorisations(x):
    symmetric, block = x + x.T, np.outer(VECTOR, numbers(9))
    definite = sk.linalg.factorize(symmetric + 400 * sk.eye(SIZE), ordering="nested_dissection")
    saddle = sk.linalg.factorize(
        sk.block_array([[None, x + sk.eye(SIZE)], [x.T + sk.eye(SIZE), None]])
    )
    general = sk.linalg.factorize((x + 400 * sk.eye(SIZE))[::-1])
    return [
        definite.solve(block),
        saddle.solve(np.r_[VECTOR, VECTOR]),
        general.solve(VECTOR, "T"),
        np.array(general.slogdet()),
        sk.linalg.factorize(sk.tril(x) + 400 * sk.eye(SIZE)).solve(block),
        sk.linalg.solve(symmetric + 400 * sk.eye(SIZE), VECTOR),
    ]


@call
def embedding_step(x):
    table = sk.nn.Embedding(SIZE, 9, sparse=True)
    table.weight.set_value(FACTOR)
    table(x.indices()[0]).sum().backward()
    sk.optim.Adam(parameters=table.parameters(), lazy_mode=True).step()
    return [table.weight.detach()]


@call
def network_gradients(x):
    rows, cols = x.indices().numpy()
    coords = [0 * rows, rows % 12, cols % 13, (rows + cols) % 11]
    sites = sk.sparse_coo_tensor(coords, numbers(len(rows), CHANNELS), (1, 12, 13, 11, CHANNELS))
    return [
        *with_gradients(functional.softmax, x),
        *with_gradients(functional.subm_conv3d, sites, WEIGHT),
        functional.max_pool3d(sites, 2),
    ]
