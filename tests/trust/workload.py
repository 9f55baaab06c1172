"""Calls that together reach every kernel, on inputs that cross each kernel's block lengths.

Values are not whole numbers, so a change in the order of a sum shows in its bits.
"""

import tempfile
from pathlib import Path

import numpy as np

import sparsekit as sk
from sparsekit.nn import functional

SIZE, ENTRIES, CHANNELS = 700, 6000, 5


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def matrix(seed=0):
    """Unsorted, with duplicates, and with rows from empty to long. Nothing is derived yet."""
    coords = (np.random.default_rng(seed).random((2, ENTRIES)) ** 3 * SIZE).astype(np.int32)
    return sk.sparse_coo_tensor(coords, numbers(ENTRIES, seed=seed), (SIZE, SIZE))


def sites(x):
    """A volume with a site for each entry of the matrix."""
    rows, cols = x.indices().numpy()
    coords = [0 * rows, rows % 12, cols % 13, (rows + cols) % 11]
    return sk.sparse_coo_tensor(coords, numbers(len(rows), CHANNELS), (1, 12, 13, 11, CHANNELS))


def with_gradients(function, *operands):
    leaves = [
        one.detach() if isinstance(one, sk.SparseTensor) else sk.to_tensor(one) for one in operands
    ]
    for leaf in leaves:
        leaf.stop_gradient = False
    result = function(*leaves)
    (result * result).sum().backward()
    return [result.detach(), *(leaf.grad for leaf in leaves)]


def planned_mv(x):
    """Repeated products, which switch to the kernel that interleaves rows."""
    coords = x.indices().numpy()[:, :1000]
    coords = np.hstack([coords, np.tile(np.arange(SIZE, dtype=np.int32), (2, 1))])
    short = sk.sparse_coo_tensor(coords, numbers(coords.shape[1]), x.shape)
    return [short @ VECTOR for _ in range(3)]


def hypersparse_lookup(x):
    """With too many rows for row pointers, cells are found by searching the coordinates."""
    vast = sk.sparse_coo_tensor(x.indices(), x.values(), (2**40, 2**40))
    rows, cols = x.indices().numpy()[:, :1000]
    return [vast[rows, cols[::-1]]]


def fortran_text(x):
    """Exponents with a D must be respelled."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.mtx")
        sk.save(path, x * 1e-20)
        path.write_bytes(path.read_bytes().replace(b"E-", b"D-").replace(b"e-", b"D-"))
        return [sk.load(path)]


def accelerated(x):
    matrix = x.to_sparse_csr().to_scipy()
    with sk.accelerate():
        return [sk.from_scipy(matrix @ matrix - matrix), matrix.tocoo() @ VECTOR]


def solvers(x):
    a = x + x.T + 400 * sk.eye(SIZE)
    return [
        sk.linalg.cg(a, VECTOR, maxiter=2, M=sk.linalg.amg(a))[0],
        sk.linalg.ilu(a) @ VECTOR,
        sk.linalg.solve(a[::-1], VECTOR, method="direct"),
        sk.linalg.gmres(a, VECTOR, restart=4, maxiter=1)[0],
    ]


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


def embedding_step(x):
    table = sk.nn.Embedding(SIZE, 9, sparse=True)
    table.weight.set_value(FACTOR)
    table(x.indices()[0]).sum().backward()
    sk.optim.Adam(parameters=table.parameters(), lazy_mode=True).step()
    return [table.weight.detach()]


def dropout(x):
    sk.seed(0)
    return [functional.dropout(x)]


VECTOR, FACTOR, PICKS = numbers(SIZE), numbers(SIZE, 9), np.arange(SIZE)[::-3]
WEIGHT = numbers(3, 3, 3, CHANNELS, CHANNELS)

# Each takes a `matrix` and returns a list of results.
CALLS = {
    "conversion": lambda x: [x.coalesce(), x.to_sparse_csr(), x.to_sparse_csr().T],
    "copy": lambda x: [x.with_values(numbers(ENTRIES))],
    "mv": lambda x: [side @ VECTOR for side in (x, x.T) for _ in range(10)],
    "planned_mv": planned_mv,
    "matmul": lambda x: [
        x @ np.asfortranarray(FACTOR),
        *(x.T @ f for f in [FACTOR[:, :4].copy(), FACTOR, FACTOR]),
    ],
    "accelerated": accelerated,
    "solvers": solvers,
    "semirings": semirings,
    "einsum": lambda x: with_gradients(lambda *f: sk.einsum("ij,ir,jr->jr", *f), x, FACTOR, FACTOR),
    "embedding_step": embedding_step,
    "masked_matmul": lambda x: [sk.masked_matmul(FACTOR, FACTOR.T, x)],
    "masked_matmul_of_sparse": lambda x: [sk.masked_matmul(x, FACTOR, x[:, :9])],
    "sparse_product": lambda x: with_gradients(sk.matmul, x, matrix(1)),
    "dot": lambda x: [sk.matmul(x.values(), x.values())],
    "axpy": lambda x: [sk.addcmul(x.values(), x.values(), 0.3)],
    "unary": lambda x: [sk.tanh(x)],
    "binary": lambda x: [x + matrix(1), x * x],
    "scaling": lambda x: [x * VECTOR, x * VECTOR[:, None]],
    "reduction": lambda x: [x.sum(), x.sum(0), x.sum(1)],
    "argmax": lambda x: [x.argmax(0), x.argmax(1)],
    "indexing": lambda x: [x.to_sparse_csr()[key] for key in (PICKS, np.s_[:, PICKS[::-1]])],
    "joining": lambda x: [sk.concat([x.to_sparse_csr()] * 2, axis) for axis in (0, 1)],
    "lookup": lambda x: [x.to_sparse_csr()[PICKS, PICKS[::-1]]],
    "hypersparse_lookup": hypersparse_lookup,
    "kron": lambda x: [sk.kron(x.to_sparse_csr(), sk.from_dense(np.tri(2), "csr"))],
    "assembly": lambda x: [x.with_values(numbers(ENTRIES, seed=n)).coalesce() for n in range(3)],
    "topk": lambda x: [sk.topk(x, 3), sk.matmul_topk(x, x.T, 3)],
    "dense_topk": lambda x: [sk.matmul_topk(FACTOR, FACTOR.T, 3, exclude=x), sk.topk(FACTOR.T, 3)],
    "fusion": lambda x: [sk.fuse(lambda a, b: a * b + a)(x, matrix(1))],
    "softmax": lambda x: with_gradients(functional.softmax, x),
    "dropout": dropout,
    "fortran_text": fortran_text,
    "convolution": lambda x: with_gradients(functional.subm_conv3d, sites(x), WEIGHT),
    "pooling": lambda x: [functional.max_pool3d(sites(x), 2)],
}


def bits(results):
    """Everything that the results hold, in a form that compares exactly."""
    found = []
    for result in results:
        if isinstance(result, sk.SparseTensor):
            coo = result.to_sparse_coo()
            found += bits([coo.indices(), coo.values()])
        else:
            array = np.asarray(result)
            found.append((array.dtype, array.shape, array.tobytes()))
    return found
