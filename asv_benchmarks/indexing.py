"""Selecting rows and columns."""

import sparsekit as sk

from .common import Operations, grid, on_tensor
from .matrices import some_of


def select_rows(matrix):
    a, rows = sk.from_scipy(matrix), some_of(matrix.shape[0])
    return lambda: a[rows]


def select_columns(matrix):
    a, cols = sk.from_scipy(matrix), some_of(matrix.shape[1])
    return lambda: a[:, cols]


OPERATIONS = {
    "cell": on_tensor(lambda a: a[1, 1]),
    "row_slice": on_tensor(lambda a: a[: a.shape[0] // 2]),
    "column_slice": on_tensor(lambda a: a[:, : a.shape[1] // 2]),
    "row_list": select_rows,
    "column_list": select_columns,
}


class Indexing(Operations):
    operations = OPERATIONS
    params = grid(operations)
