"""Reading the pivots, the permutations and the triangle out of multifrontal factors."""

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.cpu.factors.panels import (
    Factors,
    cell,
    padded_row,
    panel_of,
)
from sparsekit_kernels.cpu.ordering.graph import INDEX, ranges
from sparsekit_kernels.runtime import Array, kernel, widened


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


def triangle_entries(
    tree: FrontTree, factors: Factors, nnz: int, scales: Array, places: Array
) -> tuple[Array, Array]:
    """Return the coordinates and values of the nonzeros of Cholesky's L.

    Each row is divided by its item of ``scales``. ``places`` renumbers the rows and the columns.
    """
    coords, values = np.empty((2, nnz), INDEX), np.empty(nnz, factors.values.dtype)
    unknowns, roots = np.empty(len(tree.relative), INDEX), np.sqrt(factors.diagonal.real)
    count = _list_triangle(tree, factors, (roots, scales, places), unknowns, *coords, values)
    return coords[:, :count], values[:count]


@kernel
def _count_transpositions(permutation: Array) -> int:
    """Sort a permutation in place, and return the number of exchanges that it took."""
    count = 0
    for at in range(len(permutation)):
        while permutation[at] != at:
            other = permutation[at]
            permutation[at], permutation[other], count = permutation[other], other, count + 1
    return count


@kernel
def _list_triangle(
    tree: FrontTree,
    factors: Factors,
    by_pivot: tuple[Array, Array, Array],
    unknowns: Array,
    rows: Array,
    columns: Array,
    out: Array,
) -> int:
    """List the nonzeros of L, and return their number.

    ``by_pivot`` has the roots of D, the scales and the places.
    ``unknowns`` gets the place in the order of each item of each boundary.
    """
    firsts, starts, count = tree.firsts, tree.boundary_starts, 0
    roots, scales, places = by_pivot
    for front in range(len(tree.parents) - 1, -1, -1):
        panel = panel_of(tree, factors, front)
        first, own, parent = firsts[front], panel.own, tree.parents[front]
        for row in range(own + panel.boundary):
            unknown = first + row
            if row >= own:
                unknown = firsts[parent] + tree.relative[starts[front] + row - own]
                if unknown >= firsts[parent + 1]:
                    unknown = widened(unknowns[starts[parent] + unknown - firsts[parent + 1]])
                unknowns[starts[front] + row - own] = unknown
            for column in range(min(row + 1, own)):
                value = factors.values[panel.start + cell(padded_row(row, panel), column, own)]
                if value != 0 or column == row:
                    rows[count], columns[count] = places[unknown], places[first + column]
                    weight = roots[first + column] / scales[unknown]
                    out[count] = weight if column == row else weight * value
                    count += 1
    return count
