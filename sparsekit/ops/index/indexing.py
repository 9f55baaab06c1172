"""Reading and replacing the cells that an index selects, under NumPy's rules.

Indices and masks are not operands: they carry no gradient, and do not decide a result's type.
"""

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, OperandOrLiteral, OperandOrNumber, Written
from sparsekit.dispatch.results import Dense, Same, SparseIfAxes
from sparsekit.ops.arguments import as_axes, as_axis, as_integers
from sparsekit.ops.index.assignment import (
    accumulated,
    as_addend,
    as_assigned,
    assigned,
    masked,
    require_assignable,
)
from sparsekit.ops.index.selection import selection_of, unwrapped
from sparsekit.ops.index.take import read_masked, read_matrix, read_selection
from sparsekit.storage.annotations import Integers, OperandLike
from sparsekit.storage.arrays import Array, as_array, broadcast_shapes
from sparsekit.storage.places import moved, place_of, require_cpu
from sparsekit.storage.sparse import Data, Sparse

_ALL = builtins.slice(None)


@op(export=None)
def getitem(x: Operand, index: object) -> SparseIfAxes:
    """Return ``x[index]``. The result is sparse if ``x`` is, unless it has no axes.

    A long run of the rows of a CSR matrix shares its arrays; a short one is a copy.

    Examples
    --------
    >>> a = sk.from_dense([[1, 0, 2], [0, -3, 0]])
    >>> a[::-1, [2, 1]].to_numpy()
    array([[ 0, -3],
           [ 2,  0]])
    >>> a[a > 0].to_numpy()
    array([1, 2])
    """
    return _indexed(x, index)


@op(method=True)
def slice(
    x: Operand, axes: Integers, starts: Integers, ends: Integers, name: str | None = None
) -> Same:
    """Keep ``start:end`` on each of ``axes``. Bounds count and are clamped as in Python.

    Examples
    --------
    >>> sk.slice(sk.from_dense([[1, 0, 2], [0, 3, 0]]), [1], [-2], [99]).to_numpy()
    array([[0, 2],
           [3, 0]])
    """
    axes = as_axes("slice", as_integers(axes, "axes"), x.shape)
    starts, ends = as_integers(starts, "starts"), as_integers(ends, "ends")
    if not len(axes) == len(starts) == len(ends):
        raise ValueError(f"axes {axes}, starts {starts} and ends {ends} must be equally many")
    windows = dict(zip(axes, map(builtins.slice, starts, ends), strict=True))
    return _indexed(x, (*(windows.get(axis, _ALL) for axis in range(x.ndim)), ...))


@op(method=True)
def select(x: Operand, axis: int, index: int) -> SparseIfAxes:
    """Return the cells at one ``index`` on ``axis``, without that axis.

    Examples
    --------
    >>> sk.select(sk.from_dense([[1, 0, 2], [0, 3, 0]]), 1, -1).to_numpy()
    array([2, 0])
    """
    axis = as_axis("select", axis, x.shape)
    return _indexed(x, (*[_ALL] * axis, *as_integers(index, "index"), ...))


@op(method=True)
def index_select(
    x: Operand, index: OperandLike, axis: int = 0, name: str | None = None
) -> SparseIfAxes:
    """Return the cells at each of the integers ``index`` on ``axis``, as NumPy's ``take`` does.

    Examples
    --------
    >>> sk.index_select(sk.from_dense([[1, 0, 2], [0, 3, 0]]), [2, 2, 0], axis=1).to_numpy()
    array([[2, 2, 1],
           [0, 0, 0]])
    """
    axis = as_axis("index_select", axis, x.shape)
    index = as_array(_dense(unwrapped(index)))
    if index.size and index.dtype.kind not in "iu":
        raise TypeError(f"index must be integers, not {index.dtype}; for a mask, use x[mask]")
    return _indexed(x, (*[_ALL] * axis, index if index.size else index.astype(np.int64)))


@op(method=True)
def masked_fill(
    x: Operand, mask: OperandLike, value: OperandOrNumber, name: str | None = None
) -> Same:
    """Return ``x`` with the number ``value`` wherever ``mask`` is True. The dtype stays.

    ``mask`` is a dense or sparse bool tensor that broadcasts to the shape of ``x``.

    Examples
    --------
    >>> sk.masked_fill(sk.from_dense([[1, 0], [0, 3]]), [False, True], 7).to_numpy()
    array([[1, 7],
           [0, 7]])
    """
    mask = unwrapped(mask)
    mask = mask if isinstance(mask, Sparse) else as_array(mask)
    if mask.dtype != bool:
        raise TypeError(f"mask must be bool, not {mask.dtype}; compare it with something first")
    if broadcast_shapes(mask.shape, x.shape) != x.shape:
        raise ValueError(f"a mask of shape {mask.shape} does not broadcast to shape {x.shape}")
    if shape := getattr(value, "shape", ()):
        raise ValueError(f"value must be one number, but has shape {shape}; use where()")
    value = as_assigned(value, x.dtype)
    return masked(x, mask, value) if isinstance(x, Sparse) else np.where(_dense(mask), value, x)


@op(export=None)
def set_at(x: Operand, index: object, value: OperandOrLiteral) -> Same:
    """Implement ``x.at[index].set(value)``: return a copy of ``x`` after ``x[index] = value``.

    Where a cell is selected twice, the last value stands. Clearing any region of a sparse tensor
    to its fill value costs O(nnz).

    Examples
    --------
    >>> sk.from_dense([[1, 0], [0, 3]]).at[0].set([0, 5]).to_numpy()
    array([[0, 5],
           [0, 3]])
    """
    if not isinstance(x, Sparse):
        return write(x.copy(), index, value)
    index, value = unwrapped(index), as_assigned(value, x.dtype)
    if _is_mask_of(index, x) and not value.ndim:  # the value may become the fill
        return masked(x, index, value)
    return assigned(x, selection_of(index, x.shape), value)


@op(export=None)
def add_at(x: Operand, index: object, value: OperandOrNumber) -> Same:
    """Implement ``x.at[index].add(value)``: return a copy of ``x`` after ``np.add.at``.

    A cell that is selected twice is added to twice.

    Examples
    --------
    >>> sk.from_dense([1, 0, 0]).at[[0, 2, 2]].add(10).to_numpy()
    array([11,  0, 20])
    """
    value = as_addend(value, x.dtype)
    if isinstance(x, Sparse):
        return accumulated(x, selection_of(index, x.shape), value)
    result = x.copy()
    with np.errstate(all="ignore"):
        _index_dense(functools.partial(ufunc_at, np.add), result, index, _dense(value))
    return result


def ufunc_at(ufunc: np.ufunc, x: Array, index: Any, *values: Any) -> None:
    """Call ``ufunc.at`` with the values broadcast beforehand.

    NumPy itself reads past the end of a vector that it must broadcast to a matrix.
    """
    if values and np.ndim(values[0]):
        # Cells of zero bytes give the selection's shape without reading or allocating any data.
        values = (np.broadcast_to(values[0], np.empty(x.shape, [])[index].shape), *values[1:])
    ufunc.at(x, index, *values)


def write(x: Array, index: object, value: Any) -> Array:
    """Do ``x[index] = value`` on a dense array, and return the array."""
    if isinstance(value, list | tuple):
        value = moved(as_assigned(value, x.dtype), place_of(x))
    require_assignable(value, x.dtype)
    with np.errstate(all="ignore"):
        _index_dense(operator.setitem, x, index, _dense(value))
    return x


def _indexed(x: Data, index: object) -> Data:
    """Return ``x[index]`` of sparse or dense data, trying the fast paths first."""
    if not isinstance(x, Sparse):
        return cast(Data, _index_dense(operator.getitem, x, index))
    if (part := read_matrix(x, index)) is not None:
        return part
    index = unwrapped(index)
    if _is_mask_of(index, x) and not index.fill:
        return read_masked(x, index)
    return read_selection(x, selection_of(index, x.shape))


def _is_mask_of(index: object, x: Sparse) -> bool:
    """Return whether ``index`` is a sparse bool tensor with the shape of ``x``."""
    return isinstance(index, Sparse) and index.dtype == bool and index.shape == x.shape


def _index_dense(access: Callable[..., Any], x: Array, index: object, *values: Any) -> Any:
    """Return ``access(x, index, *values)``, with tensors in ``index`` converted to arrays.

    The shapes are added to NumPy's error messages.
    """
    if isinstance(index, tuple):
        index = tuple(_dense(unwrapped(item)) for item in index)
    else:
        index = _dense(unwrapped(index))
    try:
        return access(x, index, *values)
    except (IndexError, ValueError) as error:
        others = "".join(f" and the value {getattr(one, 'shape', ())}" for one in values)
        error.args = (f"{error} (the tensor has shape {x.shape}{others})",)
        raise


def _dense(x: Data) -> Any:
    return x.to_array() if isinstance(x, Sparse) else x


@op(export=None, gpu=True)
def setitem(x: Written, index: object, value: OperandOrLiteral) -> Dense:
    """Do ``x[index] = value`` in place, as NumPy does."""
    if index is not Ellipsis:
        require_cpu(x, "any index but x[...] = value")
    return write(x, index, value)
