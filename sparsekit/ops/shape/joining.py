"""Joining several tensors into one. The result is sparse if any of them is."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operands
from sparsekit.dispatch.results import Joined, NewSparse
from sparsekit.ops.arguments import as_axis
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.annotations import OperandLike
from sparsekit.storage.arrays import Array, DType, Shape, as_shape, differs, padded
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Data, Sparse, sparsified
from sparsekit_kernels.cpu.structure.join import join_below, join_beside


@op(aliases=["concat"])
def concatenate(x: Operands, axis: int | None = 0, name: str | None = None) -> Joined:
    """Join tensors along an axis that they have; with ``axis=None``, flatten them first.

    Sparse tensors must have one fill value, and the result has the layout of the first.

    Examples
    --------
    >>> sk.concatenate([sk.from_dense([[1, 0]]), [[0, 2]]]).to_numpy()
    array([[1, 0],
           [0, 2]])
    """
    if not x:
        raise ValueError("there must be at least one tensor to join")
    if axis is None:
        return _concatenate(x, [reshaped(one, as_shape(math.prod(one.shape))) for one in x], 0)
    shape = x[0].shape
    if not shape:
        raise ValueError("tensors of shape () have no axis to join along; use stack")
    axis = as_axis("concatenate", axis, shape)
    for one in x[1:]:
        if one.ndim != len(shape) or _with_length(one.shape, axis, shape[axis]) != shape:
            raise ValueError(f"shapes {shape} and {one.shape} may differ only on axis {axis}")
    return _concatenate(x, x, axis)


@op()
def stack(x: Operands, axis: int = 0, name: str | None = None) -> Joined:
    """Join tensors of one shape along a new axis; see `concatenate`.

    Examples
    --------
    >>> sk.stack([sk.from_dense([1, 0]), sk.from_dense([0, 2])], axis=1).to_numpy()
    array([[1, 0],
           [0, 2]])
    """
    if not x:
        raise ValueError("there must be at least one tensor to join")
    shape = x[0].shape
    for one in x:
        if one.shape != shape:
            raise ValueError(f"all shapes must be the same, but there are {shape} and {one.shape}")
    axis = as_axis("stack", axis, shape, added=1)
    with_new_axis = as_shape((*shape[:axis], 1, *shape[axis:]))
    return _concatenate(x, [reshaped(one, with_new_axis) for one in x], axis)


@op()
def block_diag(inputs: Operands, name: str | None = None) -> Joined:
    """Put matrices corner to corner, with zeros elsewhere. A vector or a number is one row.

    Examples
    --------
    >>> sk.block_diag([sk.from_dense([[1, 2]]), 3]).to_numpy()
    array([[1, 2, 0],
           [0, 0, 3]])
    """
    if not inputs:
        raise ValueError("there must be at least one block")
    for one in inputs:
        if one.ndim > 2:
            raise ValueError(f"a block has at most two axes, not shape {one.shape}")
        if isinstance(one, Sparse):
            one.require_zero_fill()
    blocks = [reshaped(one, padded(one.shape, 2)) for one in inputs]
    first = first_sparse(inputs)
    whole = _concatenate_coords([block.flat for block in _as_sparse(blocks)], (0, 1))
    return whole.to_array() if first is None else whole.in_layout_of(first)


@op(composite=True)
def block_array(
    blocks: Sequence[Sequence[OperandLike | None]] | Array,
) -> Annotated[Any, NewSparse]:
    """Assemble a sparse matrix from rows of blocks, as SciPy does. None is a block of zeros.

    The result has the layout of the first sparse block, or is COO.

    Examples
    --------
    >>> a, b = 2 * sk.eye(2), sk.from_dense([[1, 1]])
    >>> sk.block_array([[a, b.T], [b, None]]).to_numpy()
    array([[2., 0., 1.],
           [0., 2., 1.],
           [1., 1., 0.]])
    """
    if not _is_sequence(blocks) or not all(map(_is_sequence, blocks)):
        raise TypeError("blocks must be a list of rows, each a list of matrices, as in [[a, b]]")
    if len(lengths := set(map(len, blocks))) > 1:
        raise ValueError(f"rows have {sorted(lengths)} blocks; put None where a block is zero")
    given = {
        (i, j): one for i, row in enumerate(blocks) for j, one in enumerate(row) if one is not None
    }
    return from_blocks([*given.values()], tuple(given))


def _is_sequence(items: object) -> bool:
    return isinstance(items, list | tuple) or (
        isinstance(items, np.ndarray) and items.dtype == object and items.ndim > 0
    )


@op(export=None)
def from_blocks(blocks: Operands, places: tuple[tuple[int, int], ...]) -> NewSparse:
    """Implement `block_array` for blocks and their (row, column) ``places``, in row-major order."""
    if not blocks:
        raise ValueError("there must be at least one block")
    for one, (i, j) in zip(blocks, places, strict=True):
        if one.ndim != 2:
            raise ValueError(f"blocks[{i}][{j}] must be a matrix, but has shape {one.shape}")
        if isinstance(one, Sparse):
            one.require_zero_fill()
    _, widths = (_block_lengths(blocks, places, axis) for axis in range(2))
    starts = dict(zip(widths, itertools.accumulate(widths.values(), initial=0), strict=False))
    (width,) = as_shape(sum(widths.values()))
    rows: dict[int, list[tuple[int, Sparse]]] = {}
    for (i, j), part in zip(places, _as_sparse(blocks), strict=True):
        rows.setdefault(i, []).append((starts[j], part.flat))
    joined = [_row_of_blocks(row, width) for row in rows.values()]
    return cast(Sparse, _concatenate([*blocks, *joined], joined, 0))


def _block_lengths(blocks: list[Data], places: Sequence[Shape], axis: int) -> dict[int, int]:
    """Return the height of each block row (axis 0) or width of each block column, in order."""
    lengths: dict[int, int] = {}
    for one, place in zip(blocks, places, strict=True):
        if (length := lengths.setdefault(place[axis], one.shape[axis])) != one.shape[axis]:
            raise ValueError(
                f"blocks[{place[0]}][{place[1]}] has shape {one.shape}, but an earlier block of "
                f"its {('row', 'column')[axis]} has {length} {('rows', 'columns')[axis]}"
            )
    return dict(sorted(lengths.items()))


def _row_of_blocks(blocks: list[tuple[int, Sparse]], width: int) -> Data:
    """Join (first column, matrix) pairs side by side, with zeros in the gaps up to ``width``."""
    _, model = blocks[0]
    height, parts, end = model.shape[0], list[Sparse](), 0
    has_rows = all(block.pattern.has_cheap_rows for _, block in blocks)
    for start, block in [*blocks, (width, None)]:
        if start > end:
            gap = Pattern.without_entries((height, start - end))
            if has_rows:  # so that the rows are joined without a sort
                gap = Pattern.from_rows(gap.shape, np.zeros(height + 1, np.int32), gap.cols)
            parts.append(model.like(gap, model.values[:0]))
        if block is not None:
            parts.append(block)
            end = start + block.shape[1]
    return _concatenate(parts, parts, 1) if len(parts) > 1 else model


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    """Return ``shape`` with the length of one axis replaced."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def first_sparse(operands: Sequence[Any]) -> Sparse | None:
    return next((one for one in operands if isinstance(one, Sparse)), None)


def _concatenate(given: Sequence[Any], operands: Sequence[Any], axis: int) -> Data:
    """Concatenate ``operands`` of matching shapes, in the layout of the first sparse ``given``."""
    first = first_sparse(given)
    if first is None:
        return np.concatenate(operands, axis)
    parts = _as_sparse(operands)
    sparse_dim = max(axis + 1, *(part.sparse_dim for part in parts))
    parts = [part.with_sparse_dim(sparse_dim) for part in parts]
    rank = parts[0].ndim
    has_rows = sparse_dim == rank > 1 and all(part.pattern.has_cheap_rows for part in parts)
    if not has_rows or 0 < axis < rank - 1:
        whole = _concatenate_coords(parts, (axis,))
        return whole.in_layout_of(first)
    shape = _summed_shape(parts, (axis,))
    rows = [part.rows() for part in parts]
    return first.like_rows(shape, join_beside(rows) if axis else join_below(rows), parts[0].fill)


def _as_sparse(operands: Sequence[Any]) -> list[Sparse]:
    """Convert operands to sparse data with a common dtype and fill.

    Raises ValueError if the fills differ, except that those of tensors without cells are ignored.
    """
    dtype = np.result_type(*{one.dtype for one in operands})
    fills = [dtype.type(z.fill) for z in operands if isinstance(z, Sparse) and 0 not in z.shape]
    fill = fills[0] if fills else dtype.type(0)
    for other in fills[1:]:
        if differs(other, fill):
            raise ValueError(
                f"the tensors have different fill values, {fill} and {other}; give them one with "
                "with_fill() if that is what you mean, or call to_dense()"
            )
    return [_as_part(one, dtype, fill) for one in operands]


def _as_part(x: Data, dtype: DType, fill: Any) -> Sparse:
    """Return ``x`` as sparse data with this dtype and fill."""
    if not isinstance(x, Sparse):
        return sparsified(np.asarray(x, dtype), x.ndim, fill)
    fits = x.dtype == dtype and x.fill == fill
    return x if fits else x.with_values(np.asarray(x.values, dtype), fill)


def _summed_shape(parts: Sequence[Sparse], axes: tuple[int, ...]) -> Shape:
    """Return the sparse shape of the parts joined along ``axes``."""
    lengths = zip(*(part.pattern.shape for part in parts), strict=True)
    return as_shape([sum(each) if axis in axes else each[0] for axis, each in enumerate(lengths)])


def _concatenate_coords(parts: Sequence[Sparse], axes: tuple[int, ...]) -> Sparse:
    """Join parts by shifting each one's coordinates on ``axes`` past those before it."""
    shape = _summed_shape(parts, axes)
    coords = np.concatenate([part.coords for part in parts], 1, dtype=coordinate_dtype(shape))
    counts = [part.pattern.nnz for part in parts]
    for axis in axes:
        starts = itertools.accumulate((part.shape[axis] for part in parts[:-1]), initial=0)
        coords[axis] += np.repeat(list(starts), counts)
    values = np.concatenate([part.values for part in parts])
    return parts[0].like(*Rearrangement.sorting(shape, coords).move(values))
