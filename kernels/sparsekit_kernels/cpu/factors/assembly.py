"""Assemble a front, by adding into it the matrix's entries and its children's updates.

Each function fills a range of tiles, so that threads can share a large front. Children are added in
a fixed order. The time is in proportion to the sizes of the updates.
"""

from typing import TypeAlias

from sparsekit_kernels.cpu.factors.fronts import TreeArrays
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    FactorArrays,
    Panel,
    cell,
    mirrored,
    padded,
    padded_row,
    panel_of,
    tile_start,
)
from sparsekit_kernels.cpu.factors.update import Range, Target
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.runtime import Array, inline, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, store, zeros

# The starts, rows and columns of `Entries`; each side's numbers of them in the matrix, where -1 is
# a cell that it does not store; and the matrix's values.
MatrixArrays: TypeAlias = tuple[Array, Array, Array, tuple[Array, Array], Array]
# The relative rows, where a child's start, the parent's own pivots and width, and its trapezoid.
_Place: TypeAlias = tuple[Array, int, int, int, Target]


@inline
def add_entries(
    matrix: MatrixArrays, factors: FactorArrays, front: int, own: int, panel: Panel, tiles: Range
) -> None:
    """Set some tiles of a panel to the entries of the matrix, and to zero elsewhere."""
    (starts, rows, columns, numbers, given), (offset, size, width, _) = matrix, panel
    values = factors[0]
    for side in range(factors[8]):
        base, sources = offset + side * size, numbers[side]
        for at in range(tile_start(tiles[0], width), tile_start(tiles[1], width), TILE):
            store(values, base + at, zeros(values, TILE))
            keep_rolled()
        for entry in range(starts[front], starts[front + 1]):
            row = padded_row(widened(rows[entry]), own, width)
            if tiles[0] <= row >> 3 < tiles[1] and sources[entry] >= 0:
                values[base + cell(row, widened(columns[entry]), width)] = given[sources[entry]]
            keep_rolled()


@inline
def add_delayed(
    tree: TreeArrays, factors: FactorArrays, front: int, own: int, panel: Panel, tiles: Range
) -> None:
    """Add the columns that a front's children delayed, which become its last pivots."""
    (offset, size, width, _), values, sides = panel, factors[0], factors[8]
    child, first = widened(tree[5][front]), own
    while child >= 0:
        boundary, done = widened(tree[2][child]), factors[7][child]
        source, source_size, source_width, _ = panel_of(factors, child, boundary)
        for k in range(done, source_width):
            for t in range(k - source_width, boundary):
                row, column, old_row = (
                    first + source_width - done + t,
                    first + k - done,
                    source_width + t,
                )
                if t >= 0:
                    row = padded_row(widened(tree[3][tree[1][child] + t]), own, width)
                    old_row = padded(source_width) + t
                if not tiles[0] <= max(row, column) >> 3 < tiles[1]:
                    continue
                for side in range(sides):
                    value = values[source + side * source_size + cell(old_row, k, source_width)]
                    if row >= column:
                        values[offset + side * size + cell(row, column, width)] += value
                    else:
                        at = offset + (sides - 1 - side) * size + cell(column, row, width)
                        values[at] += mirrored(value, factors[9])
        child, first = widened(tree[6][child]), first + source_width - done


@inline
def add_update(
    tree: TreeArrays, child: int, own: int, width: int, update: Target, target: Target, tiles: Range
) -> None:
    """Add the part of a child's update that falls in some tiles of its parent's panel or update."""
    relative, first, (source, source_start, size, _) = tree[3], tree[1][child], update
    out, is_update = target[0], target[3] > 0
    split = first_at_least(relative, first, first + size, own) - first
    low, high = (split, size) if is_update else (widened(0), split)
    place = relative, first, own, width, target
    row, end = _first_row_in(place, size, tiles[0]), _first_row_in(place, size, tiles[1])
    done = done_until = low
    while row < end and low < high:
        base = source_start + cell(row, 0, size)
        if not row & 7 and row + TILE <= end and min(row, high) - low >= TILE:
            done, done_until = min(row, high), row + TILE
            _add_tile(place, row, source, base, low, done)
        at = _row_start(place, row)
        for j in range(done if row < done_until else low, min(row + 1, high)):
            out[at + TILE * relative[first + j]] += source[base + TILE * j]
            keep_rolled()
        row += 1


@inline
def _first_row_in(place: _Place, size: int, tile: int) -> int:
    """Return the first item of a child's boundary that lies in ``tile`` of its parent, or later."""
    (relative, first, own, width, _), row = place, TILE * tile
    goal = row if row < own else max(row - padded(width) + own, own)
    return first_at_least(relative, first, first + size, goal) - first


@inline
def _row_start(place: _Place, item: int) -> int:
    """Return where the parent's column 0 would be, in the row of a child's boundary item."""
    relative, first, own, width, (_, start, out_width, shift) = place
    row = padded_row(widened(relative[first + item]), own, width)
    return start + cell(row - shift, -own if shift else 0, out_width)


@inline
def _add_tile(place: _Place, row: int, source: Array, base: int, low: int, high: int) -> None:
    """Add some columns of a whole tile of an update, each cache line of which is read once."""
    relative, first, out = place[0], place[1], place[4][0]
    starts = (
        _row_start(place, row),
        _row_start(place, row + 1),
        _row_start(place, row + 2),
        _row_start(place, row + 3),
        _row_start(place, row + 4),
        _row_start(place, row + 5),
        _row_start(place, row + 6),
        _row_start(place, row + 7),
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
