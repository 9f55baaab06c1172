"""The parser of NumPy indices, which turns one into a product of independent indexers.

Keeping the indexers apart means that neither a long slice nor ``np.ix_(rows, columns)`` is ever
expanded into a list of cells.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from sparsekit.dispatch.tape import Variable
from sparsekit.ops.index.indexers import AllBut, Indexer, Lookup, Stride
from sparsekit.storage.arrays import MAX_LENGTH, MAX_RANK, Array, Shape, broadcast_shapes, padded
from sparsekit.storage.places import CPU, moved
from sparsekit.storage.positions import raveled
from sparsekit.storage.scipy_exchange import is_scipy, sparse_from_scipy
from sparsekit.storage.sparse import Sparse, SparseBase

IndexArrays = tuple[tuple[int, ...], Array]  # axes, and an array of indices for each of them


class Selection(NamedTuple):
    """A parsed index: the shape of the result, and the indexers that select its cells.

    Unless nothing is selected, each axis of the tensor and of ``shape`` belongs to exactly one
    indexer.
    """

    shape: Shape
    indexers: list[Indexer]


def unwrapped(item: Any) -> Any:
    """Convert a tensor or SciPy matrix in an index to a host array or `Sparse`; keep the rest."""
    if isinstance(item, Variable):
        item = item._storage
        if not isinstance(item, SparseBase):
            return moved(item, CPU)
        return item.with_values(moved(item.values, CPU), item.fill).coalesced
    return sparse_from_scipy(item).coalesced if is_scipy(item) else item


def nonzero_cells(x: Sparse) -> Array:
    """Return the coordinates of the nonzero cells, in row-major order."""
    if x.fill:
        return np.array(np.nonzero(x.to_array()))
    coords, is_nonzero = x.flat.coords, x.flat.values.astype(bool)
    return coords if is_nonzero.all() else coords.compress(is_nonzero, axis=1)


def selection_of(index: object, shape: Shape) -> Selection:
    """Parse ``index`` for a tensor of ``shape`` under NumPy's rules, or raise IndexError."""
    items = [_as_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = len(shape) - sum(map(_axes_taken, items))
    ellipses = sum(item is ... for item in items)
    if spare < 0:
        raise IndexError(f"too many indices: {len(shape) - spare}, for shape {shape}")
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis ('...')")
    if not ellipses:
        items.append(...)

    basic: list[tuple[int, range] | None] = []  # for each axis of the result; None is a new one
    advanced: list[tuple[int, Any]] = []
    advanced_positions, axis, advanced_at = [], 0, 0
    for position, item in enumerate(items):
        if item is None:
            basic.append(None)
        elif item is ...:
            basic += [(one, range(shape[one])) for one in range(axis, axis + spare)]
            axis += spare
        elif isinstance(item, slice):
            basic.append((axis, range(shape[axis])[item]))
        else:
            advanced.append((axis, item))
            advanced_positions.append(position)
            advanced_at = len(basic)
        axis += _axes_taken(item)
    # As in NumPy, advanced indices that are not adjacent put their axes first.
    if advanced and advanced_positions[-1] - advanced_positions[0] >= len(advanced):
        advanced_at = 0

    picked, indexers = _advanced_indexers(advanced, shape, advanced_at)
    lengths = [1 if one is None else len(one[1]) for one in basic]
    lengths[advanced_at:advanced_at] = picked
    if len(lengths) > MAX_RANK:
        raise IndexError(f"the result would have {len(lengths)} axes; the limit is {MAX_RANK}")
    for at, one in enumerate(basic):
        output = at if at < advanced_at else at + len(picked)
        if one is None:
            indexers.append(Lookup((), (output,), (1,), np.empty((0, 1), np.int64)))
        else:
            indexers.append(Stride(one[0], output, one[1]))
    return Selection(tuple(lengths), indexers)


def _as_item(item: Any) -> Any:
    """Normalise an item of an index to None, ``...``, a slice, an int, an int array or a mask."""
    if item is None or item is ... or type(item) in (slice, int):
        return item
    item = unwrapped(item)
    if isinstance(item, Sparse):
        array = item.to_array() if item.dtype.kind in "iu" else item
    else:
        array = np.asarray(item)
        if not array.size and not isinstance(item, np.ndarray):
            array = array.astype(np.int64)  # NumPy makes floats of an empty list
    if array.dtype.kind in "biu":
        return array
    if hasattr(item, "__index__") and not isinstance(item, np.ndarray):
        return operator.index(item)
    raise IndexError(
        "an index consists of integers, slices, None, an ellipsis, and integer or boolean arrays, "
        f"not values of dtype {array.dtype}"
    )


def _is_mask(item: object) -> bool:
    return isinstance(item, np.ndarray | Sparse) and item.dtype.kind == "b"


def _axes_taken(item: Any) -> int:
    """Return how many axes of the tensor an item of an index consumes."""
    if item is None or item is ...:
        return 0
    return item.ndim if _is_mask(item) else 1


def _advanced_indexers(
    items: list[tuple[int, Any]], shape: Shape, first_output: int
) -> tuple[Shape, list[Indexer]]:
    """Return the shape that integers, arrays and masks broadcast to, and their indexers."""
    indexers: list[Indexer] = []
    arrays: list[IndexArrays] = []
    for axis, item in items:
        if not _is_mask(item):
            if isinstance(item, int) or not item.ndim:
                position = _in_range(int(item), axis, shape)
                indexers.append(Stride(axis, None, range(position, position + 1)))
            else:
                arrays.append(((axis,), item[None]))
            continue
        axes = tuple(range(axis, axis + item.ndim))
        if item.shape != shape[axis : axis + item.ndim]:
            raise IndexError(f"a mask of shape {item.shape} does not fit axes {axes} of {shape}")
        if not isinstance(item, Sparse):
            arrays.append((axes, np.argwhere(item).T))
        elif item.fill and len(items) == 1 and math.prod(item.shape) <= MAX_LENGTH:
            left_out = raveled(item.flat.coords[:, ~item.flat.values], item.shape)
            others = AllBut(axes, first_output, item.shape, left_out)
            return others.shape, [others]
        else:
            arrays.append((axes, nonzero_cells(item)))

    if not arrays:
        return (), indexers
    if len(arrays) == 1:
        picked = arrays[0][1].shape[1:]
        outputs = tuple(range(first_output, first_output + len(picked)))
        return picked, [*indexers, _lookup(arrays, outputs, picked, picked, shape)]
    shapes = [array.shape[1:] for _, array in arrays]
    try:
        picked = broadcast_shapes(*shapes)
    except ValueError as error:
        raise IndexError(f"index arrays of {error}") from None
    if 0 in picked:  # NumPy checks no index that selects nothing
        return picked, indexers
    for group, members in _independent_groups(shapes, picked):
        own = tuple(length if at in group else 1 for at, length in enumerate(picked))
        outputs, lengths = tuple(first_output + at for at in group), tuple(own[at] for at in group)
        indexers.append(_lookup([arrays[at] for at in members], outputs, lengths, own, shape))
    return picked, indexers


def _lookup(
    arrays: list[IndexArrays], outputs: tuple[int, ...], lengths: Shape, own: Shape, shape: Shape
) -> Lookup:
    """Build the `Lookup` of index arrays into a tensor of ``shape``, checking their bounds.

    The arrays are broadcast to ``own``, which is ``lengths`` with axes of length 1 inserted.
    """
    rows = [pair for axes, array in arrays for pair in zip(axes, array, strict=True)]
    cells = np.empty((len(rows), *own), np.int64)
    for at, (axis, row) in enumerate(rows if cells.size else ()):
        _copy_in_range(row, axis, shape, cells[at])
    axes = tuple(axis for axis, _ in rows)
    return Lookup(axes, outputs, lengths, cells.reshape(len(rows), math.prod(own)))


def _independent_groups(shapes: list[Shape], picked: Shape) -> list[tuple[list[int], list[int]]]:
    """Partition the axes of ``picked`` so that no index array varies along two groups.

    Return each group's axes, and the numbers of the arrays that belong to it.
    """
    groups: list[tuple[list[int], list[int]]] = [([at], []) for at in range(len(picked))]
    for member, shape in enumerate(shapes):
        spans = {at for at, length in enumerate(padded(shape, len(picked))) if length != 1}
        touched = [group for group in groups if spans.intersection(group[0])]
        groups = [group for group in groups if group not in touched]
        outputs = sorted(at for group in touched for at in group[0])
        groups.append((outputs, [*(one for group in touched for one in group[1]), member]))
    return groups


def plain_positions(item: object, axis: int, shape: Shape) -> int | range | Array | None:
    """Return what an integer, a slice, or a vector of integers or bools selects on ``axis``.

    Return None for any other item, or if it selects nothing.
    """
    if type(item) is slice:
        span = range(shape[axis])[item]
        if len(span) == 1:  # whose step may be too large for int64
            return range(span.start, span.start + 1)
        return span or None
    if type(item) is int or (isinstance(item, np.generic) and item.dtype.kind == "i"):
        return _in_range(int(item), axis, shape)
    if type(item) is not np.ndarray or item.ndim != 1:
        return None
    if item.dtype.kind == "b" and len(item) == shape[axis]:
        positions = item.nonzero()[0].astype(np.int64, copy=False)
        return positions if len(positions) else None
    if item.dtype.kind != "i" or not len(item):
        return None
    _copy_in_range(item, axis, shape, positions := np.empty(len(item), np.int64))
    return positions


def _in_range(position: int, axis: int, shape: Shape) -> int:
    """Return an index counted from 0, or raise IndexError if it is out of bounds."""
    if not -shape[axis] <= position < shape[axis]:
        raise IndexError(f"index {position} is out of bounds for axis {axis} of shape {shape}")
    return position % shape[axis]


def _copy_in_range(positions: Array, axis: int, shape: Shape, target: Array) -> None:
    """Copy indices to ``target``, counted from 0, or raise IndexError if one is out of bounds.

    The copy is checked rather than the original, which another thread could change afterwards.
    """
    target[...] = positions
    unsigned = target.view(np.uint64)  # in which a negative one is huge
    if unsigned.item(unsigned.argmax()) >= shape[axis]:
        _in_range(int(positions.max()), axis, shape)
        _in_range(int(target.min()), axis, shape)
        target[target < 0] += shape[axis]
