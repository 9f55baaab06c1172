"""Reductions."""

import sparsekit as sk

from .common import Operations, grid, on_tensor

OPERATIONS = {
    "sum": on_tensor(lambda a: sk.sum(a)),
    "row_sums": on_tensor(lambda a: sk.sum(a, axis=1)),
    "column_sums": on_tensor(lambda a: sk.sum(a, axis=0)),
    "row_maxima": on_tensor(lambda a: sk.amax(a, axis=1)),
    "column_variances": on_tensor(lambda a: sk.var(a, axis=0)),
}


class Reductions(Operations):
    operations = OPERATIONS
    params = grid(operations)
