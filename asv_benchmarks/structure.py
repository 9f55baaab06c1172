"""Building, converting and joining tensors."""

import sparsekit as sk

from .common import Operations, grid, on_tensor
from .matrices import triplets


def coalesce(matrix):
    coords, values = triplets(matrix)
    return lambda: sk.sparse_coo_tensor(coords, values, matrix.shape).coalesce()


def assemble(matrix):
    coords, values = triplets(matrix)
    listed = sk.sparse_coo_tensor(coords, values, matrix.shape)
    listed.with_values(values).to_sparse_csr()  # sorts and plans
    return lambda: listed.with_values(values).to_sparse_csr()


OPERATIONS = {
    "from_scipy": lambda matrix: lambda: sk.from_scipy(matrix),
    "coalesce": coalesce,
    "assemble": assemble,
    # Exporting the arrays forces whatever work an op has put off.
    "transpose": on_tensor(lambda a: a.T.to_scipy(copy=False)),
    "csr_to_coo": on_tensor(lambda a: a.to_sparse_coo().indices()),
    "concatenate_rows": on_tensor(lambda a: sk.concatenate([a, a], 0)),
    "concatenate_columns": on_tensor(lambda a: sk.concatenate([a, a], 1)),
}


class Structure(Operations):
    operations = OPERATIONS
    params = grid(operations)
