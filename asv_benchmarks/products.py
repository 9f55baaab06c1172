"""Matrix products."""

import sparsekit as sk

from .common import ENTRIES, Operations, grid
from .matrices import dense, edges


def mv_once(matrix):
    a, x = sk.from_scipy(matrix), dense(matrix.shape[1], matrix.dtype)
    return lambda: a @ x


def mv_transposed_once(matrix):
    a, x = sk.from_scipy(matrix), dense(matrix.shape[0], matrix.dtype)
    return lambda: a.T @ x


def in_a_loop(operation):
    """``operation`` once the tensor has built what it keeps for repeated use."""

    def prepare(matrix):
        call = operation(matrix)
        for _ in range(50):
            call()
        return call

    return prepare


def matmul(width):
    def prepare(matrix):
        a, b = sk.from_scipy(matrix), dense((matrix.shape[1], width), matrix.dtype)
        return lambda: a @ b

    return prepare


def dense_by_sparse(matrix):
    a, b = sk.from_scipy(matrix), dense((64, matrix.shape[0]), matrix.dtype)
    return lambda: b @ a


def addmm(matrix):
    a = sk.from_scipy(matrix)
    bias, b = (dense((length, 64), matrix.dtype) for length in matrix.shape)
    return lambda: sk.addmm(bias, a, b, beta=0.5, alpha=2.0)


def masked_matmul(matrix):
    mask = sk.from_scipy(matrix)
    left, right = (dense((length, 64), matrix.dtype) for length in matrix.shape)
    return lambda: sk.masked_matmul(left, right.T, mask)


def sparse_product(matrix):
    a, b = sk.from_scipy(matrix), sk.from_scipy(matrix.T.tocsr())
    return lambda: a @ b


def triangles(matrix):
    lower = sk.from_scipy(edges(matrix).astype(matrix.dtype))
    return lambda: sk.masked_matmul(lower, lower, lower)


def matmul_topk(matrix):
    a, b = (sk.from_scipy(one.real) for one in (matrix, matrix.T.tocsr()))  # complex has no order
    return lambda: sk.matmul_topk(a, b, 10)


def topk(matrix):
    a = sk.from_scipy(matrix.real)
    return lambda: sk.topk(a, 5)


DENSE_FACTOR = {
    "mv": in_a_loop(mv_once),
    "mv_once": mv_once,
    "mv_transposed": in_a_loop(mv_transposed_once),
    "mv_transposed_once": mv_transposed_once,
    "matmul_8": matmul(8),
    "matmul_64": matmul(64),
    "dense_by_sparse": dense_by_sparse,
    "addmm": addmm,
    "masked_matmul": masked_matmul,
}
SPARSE_FACTORS = {
    "matmul": sparse_product,
    "triangles": triangles,
    "matmul_topk": matmul_topk,
    "topk": topk,
}


class DenseFactor(Operations):
    operations = DENSE_FACTOR
    params = grid(operations)


class SparseFactors(Operations):
    operations = SPARSE_FACTORS
    params = grid(operations)
    entries = ENTRIES // 5  # the result is many times larger
