"""Reading the pivots, the permutations and the triangle out of multifrontal factors."""

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree, TreeArrays
from sparsekit_kernels.cpu.factors.panels import FactorArrays, Factors, cell, padded_row
from sparsekit_kernels.cpu.ordering.graph import INDEX
from sparsekit_kernels.runtime import Array, kernel, widened


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the integers of several ranges, one range after the other."""
    items: Array = (starts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(lengths.sum())
    return items


def pivots_of(factors: Factors) -> tuple[Array, Array]:
    """Return the diagonal and the subdiagonal of D. A singular LU leaves some pivots out."""
    used = ranges(factors.slots, factors.eliminated)
    return factors.diagonal[used], factors.subdiagonal[used]


def sign_of_swaps(factors: Factors) -> int:
    """Return the sign of the row permutation times that of the column permutation."""
    if not len(factors.swaps):
        return 1
    used, widths = ranges(factors.slots, factors.widths), factors.widths
    firsts = (widths.cumsum() - widths).repeat(widths)
    rows, columns = (sign_of(firsts + factors.swaps[2 * used + side]) for side in (0, 1))
    return rows * columns


def sign_of(permutation: Array) -> int:
    """Return 1 for an even permutation, and -1 for an odd one."""
    return -1 if _count_transpositions(permutation.astype(np.int64)) % 2 else 1


def strict_triangle(tree: FrontTree, factors: Factors, nnz: int) -> tuple[Array, Array]:
    """Return the coordinates and values of the nonzeros below the diagonal of Cholesky's L."""
    coords, values = np.empty((2, nnz), INDEX), np.empty(nnz, factors.values.dtype)
    unknowns = np.empty(len(tree.relative), INDEX)
    count = _list_triangle(tuple(tree), tuple(factors), unknowns, *coords, values)
    return coords[:, :count], values[:count]


@kernel
def _count_transpositions(permutation: Array) -> int:
    count = 0
    for at in range(len(permutation)):
        while permutation[at] != at:
            other = permutation[at]
            permutation[at], permutation[other], count = permutation[other], other, count + 1
    return count


@kernel
def _list_triangle(
    tree: TreeArrays,
    factors: FactorArrays,
    unknowns: Array,
    rows: Array,
    columns: Array,
    out: Array,
) -> int:
    """``unknowns`` gets the place in the order of each item of each boundary."""
    (firsts, starts, sizes, relative, parents), count = tree[:5], 0
    for front in range(len(sizes) - 1, -1, -1):
        first, own, parent = firsts[front], firsts[front + 1] - firsts[front], parents[front]
        for row in range(own + sizes[front]):
            unknown = first + row
            if row >= own:
                unknown = firsts[parent] + relative[starts[front] + row - own]
                if unknown >= firsts[parent + 1]:
                    unknown = widened(unknowns[starts[parent] + unknown - firsts[parent + 1]])
                unknowns[starts[front] + row - own] = unknown
            for column in range(min(row, own)):
                value = factors[0][factors[4][front] + cell(padded_row(row, own, own), column, own)]
                if value != 0:
                    rows[count], columns[count], out[count] = unknown, first + column, value
                    count += 1
    return count
