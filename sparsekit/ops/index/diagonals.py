"""Triangles and diagonals."""

import operator

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, OperandOrLiteral
from sparsekit.dispatch.results import Same, StaysSparse
from sparsekit.ops.arguments import as_axis
from sparsekit.ops.index.assignment import as_assigned, broadcast_value, without_entries
from sparsekit.ops.index.selection import selection_of
from sparsekit.ops.index.take import from_entries, read_selection
from sparsekit.storage.arrays import differs
from sparsekit.storage.merging import overwritten
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.structure.bands import banded
from sparsekit_kernels.cpu.structure.locate import locate_diagonal


@op(np.tril, method=True)
def tril(x: Operand, diagonal: int = 0, name: str | None = None) -> Same:
    """Zero the cells of the last two axes above a diagonal; a positive one is above the main one.

    Examples
    --------
    >>> sk.tril(sk.from_dense([[1, 2], [3, 4]])).to_numpy()
    array([[1, 0],
           [3, 4]])
    """
    return _triangle(x, diagonal, is_lower=True)


@op(np.triu, method=True)
def triu(x: Operand, diagonal: int = 0, name: str | None = None) -> Same:
    """Zero the cells of the last two axes below a diagonal; a positive one is above the main one.

    Examples
    --------
    >>> sk.triu(sk.from_dense([[1, 2], [3, 4]]), 1).to_numpy()
    array([[0, 2],
           [0, 0]])
    """
    return _triangle(x, diagonal, is_lower=False)


@op(np.diagonal, method=True)
def diagonal(
    x: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> StaysSparse:
    """Return the diagonal of ``axis1`` and ``axis2`` as a last axis.

    It has the cells whose index on ``axis2`` is ``offset`` more than their index on ``axis1``.

    Examples
    --------
    >>> sk.diagonal(sk.from_dense([[1, 2], [3, 0]])).to_numpy()
    array([1, 0])
    """
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, not shape {x.shape}; see diags")
    offset = operator.index(offset)
    axis1, axis2 = as_axis("diagonal", axis1, x.shape), as_axis("diagonal", axis2, x.shape)
    if axis1 == axis2:
        raise ValueError(f"axis1 and axis2 must differ, but both are {axis1} of shape {x.shape}")
    if not isinstance(x, Sparse):
        return x.diagonal(offset, axis1, axis2)
    x, length = x.flat, diagonal_length(x.shape[axis1], x.shape[axis2], offset)
    if length and x.ndim == 2 and (own := x.source or x).pattern.has_cheap_rows:
        above = offset if (axis1 < axis2) == (own is x) else -offset
        found = locate_diagonal(own.pattern.indptr, own.pattern.cols, above, length)
        return from_entries(own, found, (length,))
    others = [axis for axis in range(x.ndim) if axis not in (axis1, axis2)]
    entries = np.flatnonzero(x.coords[axis2] - x.coords[axis1] == offset)
    coords = x.coords[:, entries][[*others, axis1 if offset >= 0 else axis2]]
    shape = (*(x.shape[axis] for axis in others), length)
    return x.like(*Rearrangement.sorting(shape, coords, entries).move(x.values))


@op(method=True)
def set_diagonal(x: Operand, values: OperandOrLiteral, k: int = 0) -> Same:
    """Return a new matrix with ``values`` on the diagonal ``k``, as SciPy's ``setdiag`` sets it.

    A number fills the diagonal. A vector that is too short leaves its end as it was, and one that
    is too long is cut. The dtype stays, and cells set to the fill value are unstored.

    Examples
    --------
    >>> sk.set_diagonal(sk.from_dense([[1, 2], [3, 4]]), 0)
    COOTensor(shape=(2, 2), dtype=int64, nnz=2)
      (0, 1)  2
      (1, 0)  3
    """
    if x.ndim != 2:
        raise ValueError(f"x must be a matrix, but has shape {x.shape}")
    k, given = operator.index(k), as_assigned(values, x.dtype)
    length = diagonal_length(x.shape[0], x.shape[1], k)
    if k and not -x.shape[0] < k < x.shape[1]:
        raise ValueError(f"the diagonal at offset {k} is outside shape {x.shape}")
    if given.ndim > 1:
        raise ValueError(f"values must be a number or a vector, but has shape {given.shape}")
    if given.ndim:
        length = min(length, given.shape[0])
        given = (
            read_selection(given, selection_of(slice(length), given.shape))
            if isinstance(given, Sparse)
            else given[:length]
        )
    corner = np.array([[max(-k, 0)], [max(k, 0)]], np.int64)
    if not isinstance(x, Sparse):
        result = x.copy()
        result[tuple(corner + np.arange(length))] = (
            given.to_array() if isinstance(given, Sparse) else given
        )
        return result
    x = x.flat
    is_all_stored = not isinstance(given, Sparse) and differs(given, x.fill).all()
    is_by_rows = length > 0 and x.pattern.has_cheap_rows
    if is_by_rows:
        found = locate_diagonal(x.pattern.indptr, x.pattern.cols, k, length)
        if is_all_stored and found.min() >= 0:  # the pattern stays, with all that is cached on it
            changed = converted(x.values, copy=True)
            changed[found] = given
            return x.with_values(changed, x.fill)
        rest = x if is_all_stored else without_entries(x, found[found >= 0])
    else:
        rows, cols = x.coords
        rest = without_entries(x, np.flatnonzero((cols - rows == k) & (rows < max(-k, 0) + length)))
    if is_all_stored and is_by_rows:
        band = banded(x.shape[0], x.shape[1], [(k, length, converted(given.reshape(-1)))])
        cells, items = Pattern.from_rows(x.shape, band.indptr, band.indices), band.values
    else:
        vector = broadcast_value(given, (length,), x.fill)
        cells, items = Pattern.from_coords(x.shape, corner + vector.coords), vector.values
    if not cells.nnz:
        return rest
    return x.like(*overwritten(rest.pattern, rest.values, cells, items))


def diagonal_length(height: int, width: int, offset: int) -> int:
    """Return the number of cells on a matrix's diagonal at ``offset``."""
    return max(min(height + min(offset, 0), width - max(offset, 0)), 0)


def _triangle(x: Data, diagonal: int, is_lower: bool) -> Data:
    """Return the lower or upper triangle of the last two axes."""
    diagonal = operator.index(diagonal)
    if not x.ndim:
        raise TypeError("a tensor of shape () has no triangle")
    if not isinstance(x, Sparse):
        return np.tril(x, diagonal) if is_lower else np.triu(x, diagonal)
    x.require_zero_fill()
    x = x.broadcast_to(x.shape * 2) if x.ndim == 1 else x.flat  # NumPy repeats a vector as rows
    offsets = x.backend.apply(np.subtract, x.coords[-1], x.coords[-2])
    return x.keeping(offsets <= diagonal if is_lower else offsets >= diagonal)
