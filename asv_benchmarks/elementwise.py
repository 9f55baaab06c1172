"""Unary, binary and fused element-wise operations."""

import sparsekit as sk

from .common import Operations, grid, on_tensor
from .matrices import dense, shifted


def with_shifted(function):
    def prepare(matrix):
        a, b = sk.from_scipy(matrix), sk.from_scipy(shifted(matrix))
        return lambda: function(a, b)

    return prepare


def scale_rows(matrix):
    a, scales = sk.from_scipy(matrix), dense((matrix.shape[0], 1), matrix.dtype)
    return lambda: a * scales


def five_ops(a, b, c):
    return a * b + 2 * c - 0.5 * a


def fused(behaviour):
    def prepare(matrix):
        partner = shifted(matrix)
        operands = [sk.from_scipy(one) for one in (matrix, partner, shifted(partner))]
        function = sk.fuse(five_ops, [(behaviour, 1)])
        function(*operands)  # a static specialisation remembers its merge
        return lambda: function(*operands)

    return prepare


UNARY = {name: on_tensor(getattr(sk, name)) for name in ("abs", "sqrt", "sin", "tanh", "log1p")}
BINARY = {
    "add": with_shifted(sk.add),
    "multiply": with_shifted(sk.multiply),
    "add_same_pattern": on_tensor(lambda a: a + a),
    "scale": on_tensor(lambda a: a * 2.5),
    "scale_rows": scale_rows,
}
FUSED = {behaviour: fused(behaviour) for behaviour in ("static", "dynamic")}


class Unary(Operations):
    operations = UNARY
    params = grid(operations)


class Binary(Operations):
    operations = BINARY
    params = grid(operations)


class Fused(Operations):
    operations = FUSED
    params = grid(operations)
