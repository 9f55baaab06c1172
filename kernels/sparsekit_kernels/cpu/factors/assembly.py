"""Assemble a front, by adding into it the matrix's entries and its children's updates.

Each function fills a range of tiles, so that threads can share a large front. Children are added in
a fixed order. The time is in proportion to the sizes of the updates.
"""

from typing import NamedTuple

from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    Factors,
    Panel,
    Range,
    Trapezoid,
    cell,
    mirrored,
    padded,
    padded_row,
    panel_of,
    row_in_child,
    row_in_parent,
    side_start,
    tile_start,
)
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.runtime import Array, inline, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, store, zeros


class PlacedMatrix(NamedTuple):
    """A matrix's entries by front, as in `fronts.Entries`, with their values."""

    starts: Array
    rows: Array
    columns: Array
    numbers: tuple[Array, Array]  # of each entry and of its mirror image in the values, or -1
    values: Array


class _Scatter(NamedTuple):
    """Where the items of a child's boundary go, in its parent's panel or update."""

    relative: Array  # as in `FrontTree`
    first: int  # the child's start there
    parent: Panel
    target: Trapezoid


@inline
def add_entries(
    matrix: PlacedMatrix, factors: Factors, front: int, panel: Panel, tiles: Range
) -> None:
    """Set some tiles of a panel to the entries of the matrix, and to zero elsewhere."""
    values, width = factors.values, panel.width
    for side in range(factors.sides):
        base, numbers = side_start(panel, side), matrix.numbers[side]
        for at in range(tile_start(tiles.first, width), tile_start(tiles.end, width), TILE):
            store(values, base + at, zeros(values, TILE))
            keep_rolled()
        for entry in range(matrix.starts[front], matrix.starts[front + 1]):
            row = padded_row(widened(matrix.rows[entry]), panel)
            if tiles.first <= row >> 3 < tiles.end and numbers[entry] >= 0:
                at = base + cell(row, widened(matrix.columns[entry]), width)
                values[at] = matrix.values[numbers[entry]]
            keep_rolled()


@inline
def add_delayed(tree: FrontTree, factors: Factors, front: int, panel: Panel, tiles: Range) -> None:
    """Add the columns that a front's children delayed, which become its last pivots."""
    values, child, delayed_end = factors.values, widened(tree.last_children[front]), panel.own
    while child >= 0:
        source = panel_of(tree, factors, child)
        delayed = source.width - factors.eliminated[child]
        delayed_end += delayed
        for pivot in range(-delayed, 0):
            for item in range(pivot, source.boundary):
                row = row_in_parent(tree, child, item, panel, delayed_end)
                column = delayed_end + pivot
                if not tiles.first <= max(row, column) >> 3 < tiles.end:
                    continue
                former = cell(row_in_child(item, source.width), source.width + pivot, source.width)
                at = cell(max(row, column), min(row, column), panel.width)
                for side in range(factors.sides):
                    value = values[side_start(source, side) + former]
                    if row >= column:
                        values[side_start(panel, side) + at] += value
                    else:
                        opposite = side_start(panel, factors.sides - 1 - side)
                        values[opposite + at] += mirrored(value, factors.is_hermitian)
        child = widened(tree.siblings[child])


@inline
def add_update(
    tree: FrontTree, child: int, update: Trapezoid, parent: Panel, target: Trapezoid, tiles: Range
) -> None:
    """Add the part of a child's update that falls in some tiles of its parent's panel or update."""
    relative, first, size = tree.relative, tree.boundary_starts[child], update.width
    split = first_at_least(relative, first, first + size, parent.own) - first
    low, high = (split, size) if target.first_row else (widened(0), split)
    scatter = _Scatter(relative, first, parent, target)
    row, end = _first_item_in(scatter, size, tiles.first), _first_item_in(scatter, size, tiles.end)
    done = done_until = low  # the columns before ``done`` are added, in the rows up to the other
    while row < end and low < high:
        base = update.start + cell(row, 0, size)
        if not row & 7 and row + TILE <= end and min(row, high) - low >= TILE:
            done, done_until = min(row, high), row + TILE
            _add_tile(scatter, row, update.values, base, low, done)
        at = _row_start(scatter, row)
        for j in range(done if row < done_until else low, min(row + 1, high)):
            target.values[at + TILE * relative[first + j]] += update.values[base + TILE * j]
            keep_rolled()
        row += 1


@inline
def _first_item_in(scatter: _Scatter, size: int, tile: int) -> int:
    """Return the first item of a child's boundary that lies in ``tile`` of its parent, or later."""
    first, own, row = scatter.first, scatter.parent.own, TILE * tile
    goal = row if row < own else max(row - padded(scatter.parent.width) + own, own)
    return first_at_least(scatter.relative, first, first + size, goal) - first


@inline
def _row_start(scatter: _Scatter, item: int) -> int:
    """Return where the parent's column 0 would be, in the row of a child's boundary item."""
    relative, first, parent, target = scatter
    row = padded_row(widened(relative[first + item]), parent) - target.first_row
    return target.start + cell(row, -parent.own if target.first_row else 0, target.width)


@inline
def _add_tile(scatter: _Scatter, row: int, source: Array, base: int, low: int, high: int) -> None:
    """Add some columns of a whole tile of an update, each cache line of which is read once."""
    relative, first, out = scatter.relative, scatter.first, scatter.target.values
    starts = (
        _row_start(scatter, row),
        _row_start(scatter, row + 1),
        _row_start(scatter, row + 2),
        _row_start(scatter, row + 3),
        _row_start(scatter, row + 4),
        _row_start(scatter, row + 5),
        _row_start(scatter, row + 6),
        _row_start(scatter, row + 7),
    )
    for j in range(low, high):
        column, item = TILE * relative[first + j], base + TILE * j
        if starts[7] - starts[0] == 7:
            at = starts[0] + column
            store(out, at, load(out, at, TILE) + load(source, item, TILE))
        else:
            for r in range(TILE):
                out[starts[r] + column] += source[item + r]
        keep_rolled()
