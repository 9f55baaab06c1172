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

from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.runtime import Array, inline, widened
from sparsekit_kernels.runtime.simd.intrinsics import select
from sparsekit_kernels.runtime.simd.outer import conjugate

TILE = 8

Count = TypeVar("Count", int, Array)  # of one front in a kernel, or of all fronts in NumPy
Value: TypeAlias = Any  # a number or a vector in a kernel, whose type follows the factors' dtype


class Range(NamedTuple):
    """The pivots, columns or tiles from ``first`` up to, but without, ``end``."""

    first: int
    end: int


class Panel(NamedTuple):
    """Where a front's panel is in the factors, and how large."""

    start: int  # in the values
    side_size: int
    slot: int
    own: int  # the number of pivots that no child delayed
    width: int  # the number of all pivots
    boundary: int  # the number of rows below them
    tiles: int


class Trapezoid(NamedTuple):
    """One side of a front's panel or of its update."""

    values: Array
    start: int
    width: int
    first_row: int  # of the front, which is also the first column. It is 0 only for a panel


class Factors(NamedTuple):
    """The numeric factors. In D and in ``swaps``, a front's pivots start at its slot."""

    values: Array
    diagonal: Array  # of D
    subdiagonal: Array  # nonzero in the first column of a 2 x 2 pivot
    swaps: Array  # two items for each pivot: which of the front's rows it was, and which column
    offsets: Array  # of each front's panel in the values
    slots: Array
    widths: Array  # the front's own pivots, and those that its children delayed
    eliminated: Array  # how many of those the front did not delay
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
def panel_of(tree: FrontTree, factors: Factors, front: int) -> Panel:
    """Return where and how large a front's panel is."""
    own, width = tree.firsts[front + 1] - tree.firsts[front], factors.widths[front]
    boundary = widened(tree.boundary_sizes[front])
    size, tiles = panel_size(width, boundary), (padded(width) + padded(boundary)) >> 3
    return Panel(factors.offsets[front], size, factors.slots[front], own, width, boundary, tiles)


@inline
def side_start(panel: Panel, side: int) -> int:
    """Return where one side of a panel starts in the values."""
    return panel.start + side * panel.side_size


@inline
def padded_row(row: int, panel: Panel) -> int:
    """Return where a row of the symbolic front is in a panel with delayed pivots and padding."""
    return row if row < panel.own else row - panel.own + padded(panel.width)


@inline
def row_in_child(item: int, width: int) -> int:
    """Return the row of an item that a front of ``width`` pivots hands to its parent.

    Items from 0 on are the front's boundary, and the negative ones are the pivots that it delayed.
    """
    return item + (width if item < 0 else padded(width))


@inline
def row_in_parent(tree: FrontTree, child: int, item: int, parent: Panel, delayed_end: int) -> int:
    """Return the parent's row for an item of a child, as `row_in_child` numbers them.

    Delayed pivots follow the parent's own, child by child. This child's end at ``delayed_end``.
    """
    if item < 0:
        return delayed_end + item
    return padded_row(widened(tree.relative[tree.boundary_starts[child] + item]), parent)


@inline
def mirrored(x: Value, is_hermitian: bool) -> Value:
    """Return what the cells opposite a vector or a number hold: the same, or the conjugate."""
    return select(is_hermitian, conjugate(x), x)
