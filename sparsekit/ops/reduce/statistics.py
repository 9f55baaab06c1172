"""Statistics by group, and ranks."""

import math
import typing

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, SparseOperand
from sparsekit.dispatch.results import Dense, Same
from sparsekit.ops.arguments import as_axis, on_host, require_real
from sparsekit.ops.reduce.engine import WIDE, inexact, magnitude_dtype, reduction
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.ops.shape.transposes import swapped
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array, DType, Shape, as_dtype, computed_in, require_array
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import INT64, Data, Sparse, sparsified
from sparsekit_kernels.cpu.reduce.by_label import Labels, Statistic, reduce_by_label
from sparsekit_kernels.cpu.reduce.ranks import rank_rows
from sparsekit_kernels.csr import CsrMatrix

_EVERY_COLUMN = np.empty(0, np.int32)  # as the indices of a matrix that stores every cell


@op(method=True)
def group_reduce(
    x: Operand,
    groups: ArrayLike,
    reduce: Statistic = "sum",
    *,
    axis: int = 0,
    ddof: float = 0,
) -> Dense:
    """Reduce the rows of each group, such as a cluster or a class. Unstored cells count.

    Parameters
    ----------
    x : tensor or array
    groups : integers, shape (x.shape[axis],)
        The label of each row, from 0. A label of -1 leaves the row out.
    reduce : "sum", "mean", "var", "std", "min", "max" or "count_nonzero"
        Each is as the op of that name. "sum" and "mean" have gradients. A label that no row has
        gets 0 or NaN, except that "min" and "max" raise ValueError, as NumPy's do.
    axis : int
        The axis that the labels are on.
    ddof : float
        What "var" and "std" subtract from the size of a group.

    Returns
    -------
    A dense tensor that has, on ``axis``, one index for each label from 0 to the largest.

    Examples
    --------
    >>> sk.group_reduce(sk.from_dense([[1, 0], [3, 0], [0, 5]]), [0, 0, 1], "mean")
    DenseTensor([[2., 0.],
                 [0., 5.]])
    """
    axis = as_axis("group_reduce", axis, x.shape)
    if reduce in ("min", "max"):
        require_real(x)
    of_each = labels_of(groups, x.shape, axis)
    count = int(of_each.max(initial=-1)) + 1
    total_dtype, dtype = _dtypes(reduce, as_dtype(x.dtype))
    require_array((count, max(math.prod(x.shape[:axis] + x.shape[axis + 1 :]), 1)), INT64)
    labels = Labels(of_each, np.bincount(of_each + 1, minlength=count + 1)[1:])
    if reduce in ("min", "max") and not labels.sizes.all():
        raise ValueError(
            f"no index on axis {axis} has the label {labels.sizes.argmin()}, so its {reduce} has "
            "no cells to choose from; renumber the labels, as np.unique(return_inverse=True) does"
        )
    fill = np.array([x.fill if isinstance(x, Sparse) else 0]).astype(total_dtype)
    # The labels go on the first or the last axis of a matrix. A transpose is read as its source.
    moved = 1 - axis if _is_transpose(x) else axis if axis == x.ndim - 1 else 0
    ends, end = swapped(x, axis, moved), int(moved == x.ndim - 1)
    shape = (*ends.shape[:-1], count) if end else (count, *ends.shape[1:])
    out = np.empty(shape, computed_in(dtype))
    if out.size:
        reduce_by_label(_as_matrix(ends, end), labels, end, reduce, fill, ddof, out)
    return converted(out.swapaxes(axis, moved), dtype)


def labels_of(groups: ArrayLike, shape: Shape, axis: int) -> Array:
    """Check the labels of an axis, and return a copy of them as int64."""
    sample = np.asarray(groups[:1]) if isinstance(groups, list | tuple) else groups
    if getattr(getattr(sample, "dtype", None), "kind", "i") in "OSUT":
        raise TypeError(
            "groups must be integers; number other labels with np.unique(return_inverse=True), "
            "or pass the codes of a categorical"
        )
    given = on_host(groups)
    if given.dtype.kind not in "biu" and given.size:
        raise TypeError(f"groups must be integers, not {given.dtype}")
    if given.shape != (shape[axis],):
        raise ValueError(
            f"groups needs a label for each of the {shape[axis]} indices on axis {axis} of shape "
            f"{shape}, but has shape {given.shape}"
        )
    labels = given.astype(INT64)
    if (is_wrong := labels < (0 if given.dtype.kind == "u" else -1)).any():
        at = is_wrong.argmax()
        raise ValueError(f"groups[{at}] is {given[at]}, but a label is from 0, or -1 for no group")
    return labels


def _is_transpose(x: Data) -> bool:
    """Return whether ``x`` is a matrix that is stored column by column."""
    if isinstance(x, Sparse):
        return x.source is not None
    return x.ndim == 2 and x.shape[0] > 1 and x.flags.f_contiguous


def _dtypes(reduce: Statistic, dtype: DType) -> tuple[DType, DType]:
    """Return the dtype in which values of ``dtype`` are accumulated, and that of the result."""
    if reduce in ("min", "max", "count_nonzero"):
        return computed_in(dtype), INT64 if reduce == "count_nonzero" else dtype
    if reduce == "sum":
        wide = WIDE.get(dtype.kind, INT64)
        return wide, dtype if dtype.kind in "fc" else wide
    return WIDE[inexact(dtype).kind], inexact(dtype) if reduce == "mean" else magnitude_dtype(dtype)


def _as_matrix(x: Data, end: int) -> CsrMatrix:
    """Return a tensor as a matrix that keeps its first axis (``end`` 0) or its last as one."""
    shape = (math.prod(x.shape[:-1]), x.shape[-1]) if end else (x.shape[0], math.prod(x.shape[1:]))
    dtype = computed_in(as_dtype(x.dtype))
    if isinstance(x, Sparse):
        return typing.cast(Sparse, reshaped(x.flat, shape)).flat.rows(dtype)
    indptr = np.arange(shape[0] + 1) * shape[1]
    return CsrMatrix(indptr, _EVERY_COLUMN, shape[1], converted(x, dtype).reshape(-1))


@op(method=True)
def rankdata(x: SparseOperand, axis: int = 0) -> tuple[Same, Dense]:
    """Rank the cells along an axis from 1, and give tied cells their mean rank.

    Returns
    -------
    ranks : sparse, float64
        It stores the cells that ``x`` stores, each with its rank less its fibre's offset.
    offsets : dense, float64
        The rank of each fibre's unstored cells. It has length 1 on ``axis``, so that
        ``ranks + offsets`` is ``scipy.stats.rankdata`` of the dense array. As there, a fibre with a
        NaN is all NaN.

    Examples
    --------
    >>> ranks, offsets = sk.rankdata(sk.from_dense([0, 7, 0, -1, 7]))
    >>> ranks.to_numpy() + offsets
    array([2.5, 4.5, 2.5, 1. , 4.5])
    """
    axis = as_axis("rankdata", axis, x.shape)
    require_real(x)
    rows, dtype = swapped(x.flat, axis, x.ndim - 1), computed_in(x.dtype)
    require_array(rows.shape[:-1], INT64)
    fill = np.array([x.fill], dtype)
    ranks, offsets = rank_rows(
        rows.pattern.indptr, converted(rows.values, dtype), x.shape[axis], fill
    )
    ranked = swapped(rows.with_values(ranks, np.float64(0)), axis, x.ndim - 1)
    return ranked, converted(offsets.reshape(*rows.shape[:-1], 1).swapaxes(axis, -1))


def means_of_full_fibres(x: Sparse, axis: int) -> Sparse:
    """Return the means along an axis, which is kept, of the fibres that are mostly nonzero.

    Only there can the mean dwarf the spread, and cancel in a sum of squares. Subtracting these
    means at most doubles the number of entries.
    """
    cells = reduction("mean", x, axis, keepdims=True)
    with np.errstate(all="ignore"):
        means = cells.total(WIDE[inexact(x.dtype).kind]) / max(cells.group_size, 1)
    is_full = (2 * cells.count() > cells.group_size) & np.isfinite(means)
    found = cells.intermediate(np.where(is_full, means, 0))
    return (
        found.keeping(found.values != 0) if isinstance(found, Sparse) else sparsified(found, x.ndim)
    )
