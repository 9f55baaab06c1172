"""How fronts and factors are stored: as lower trapezoids, in tiles of eight rows.

A front's *panel* has a column for each pivot, and its update is a triangle. Each tile holds its
eight items of one column after those of the last, up to the diagonal. So every operand of a product
or a substitution is read in order, as whole vectors, and only half of a triangle is stored. Pivot
rows are padded to whole tiles, so that the boundary starts on a tile.

Every kind of factorisation is ``L @ D @ R.T`` with unit triangles. For LU, ``R`` is a second
*side*, stored after ``L`` in the same form. Otherwise it is ``L`` or its conjugate. The diagonal of
a stored triangle and the cells above it are zero.

A pivot that would be unstable is *delayed*: it stays in the panel after the eliminated columns, and
the parent takes it as one more pivot. Updates thus keep their size, and only panels grow.
"""

from typing import Any, NamedTuple, TypeAlias, TypeVar

from sparsekit_kernels.runtime import Array, inline
from sparsekit_kernels.runtime.simd.intrinsics import select
from sparsekit_kernels.runtime.simd.outer import conjugate

TILE = 8

Count = TypeVar("Count", int, Array)  # of one front in a kernel, or of all fronts in NumPy
Value: TypeAlias = Any  # a number or a vector in a kernel, whose type follows the factors' dtype

FactorArrays: TypeAlias = tuple[Array, Array, Array, Array, Array, Array, Array, Array, int, bool]
# The start of a panel in the values, the size of one side, its width, and its number of tiles.
Panel: TypeAlias = tuple[int, int, int, int]


class Factors(NamedTuple):
    """The numeric factors. In D and in ``swaps``, a front's pivots start at its slot."""

    values: Array
    diagonal: Array  # of D
    subdiagonal: Array  # nonzero in the first column of a 2 x 2 pivot
    swaps: Array  # two items for each pivot: which of the front's rows it was, and which column
    offsets: Array  # of each front's panel in the values
    slots: Array
    widths: Array  # the front's own pivots, and those that its children delayed
    eliminated: Array
    sides: int
    is_hermitian: bool


@inline
def padded(rows: Count) -> Count:
    """Round up to whole tiles."""
    rounded: Count = (rows + TILE - 1) & -TILE
    return rounded


@inline
def tile_start(tile: int, width: int) -> int:
    """Return where a tile starts in a trapezoid of ``width`` columns."""
    cut = min(tile, width >> 3)  # these end at the diagonal
    return 32 * cut * (cut + 1) + TILE * width * (tile - cut)


@inline
def cell(row: int, column: int, width: int) -> int:
    """Return where a cell on or below the diagonal is, in a trapezoid of ``width`` columns."""
    return tile_start(row >> 3, width) + TILE * column + (row & 7)


@inline
def panel_size(width: Count, boundary: Count) -> Count:
    """Return the items in one side of a panel. An update is a panel without a boundary."""
    cut = width >> 3
    size: Count = 32 * cut * (cut + 1) + width * (padded(width) + padded(boundary) - TILE * cut)
    return size


@inline
def panel_of(factors: FactorArrays, front: int, boundary: int) -> Panel:
    """Return where and how large a front's panel is."""
    width = factors[6][front]
    tiles = (padded(width) + padded(boundary)) >> 3
    return factors[4][front], panel_size(width, boundary), width, tiles


@inline
def padded_row(row: int, own: int, width: int) -> int:
    """Return where a row of the symbolic front is in a panel with delayed pivots and padding."""
    return row if row < own else row - own + padded(width)


@inline
def mirrored(x: Value, is_hermitian: bool) -> Value:
    """Return what the cells opposite a vector or a number hold: the same, or the conjugate."""
    return select(is_hermitian, conjugate(x), x)
