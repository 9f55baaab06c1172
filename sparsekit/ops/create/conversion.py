"""Conversions of a tensor's layout, dtype or place, and new values for an existing pattern."""

import math
import operator
import typing
from typing import Annotated, Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import (
    DenseOperand,
    Operand,
    OperandAsGiven,
    Out,
    SparseAsGiven,
    SparseOperand,
    SparsePassed,
)
from sparsekit.dispatch.results import Dense, NewCoo, NewSparse, Same
from sparsekit.ops.create.constructors import as_values, broadcast_scalar, with_frozen_values
from sparsekit.ops.reduce.semirings import (
    Algebra,
    Reducer,
    algebra_of,
    reduce_product_with_dense,
    row_lengths,
)
from sparsekit.storage.annotations import ArrayLike, DTypeLike, Layout
from sparsekit.storage.arrays import Array, as_dtype, as_fill, as_shape, differs, read_only
from sparsekit.storage.places import as_place, converted, moved
from sparsekit.storage.sparse import (
    COO,
    Sparse,
    SparseBase,
    Traced,
    Triplets,
    layout_named,
    sparsified,
)
from sparsekit_kernels.csr import CsrMatrix


@op(method=True, gpu=True, composite=True)
def coalesce(
    x: SparsePassed, name: str | None = None, *, reduce: Reducer = "sum"
) -> Annotated[Any, Same]:
    """Sort the entries in row-major order and merge duplicates. A zero stays stored.

    Parameters
    ----------
    reduce : "sum", "mean", "min", "max" or "any"
        How duplicates merge, as in `matmul_reduce`. Every other op sums them, as does making a
        CSR tensor, also from SciPy's; so pass COO.

    Examples
    --------
    >>> edges = sk.sparse_coo_tensor([[2, 0, 2]], [1, 2, 3])
    >>> sk.coalesce(edges).values(), sk.coalesce(edges, reduce="min").values()
    (DenseTensor([2, 4]), DenseTensor([2, 1]))
    """
    return sum_duplicates(x) if reduce == "sum" else reduce_duplicates(x, reduce)


@op(export=None, gpu=True)
def sum_duplicates(x: SparseOperand) -> Same:
    """Return ``x`` with its duplicates summed, which `op` did when it unwrapped the operand."""
    return x


@op(export=None)
def reduce_duplicates(x: SparseAsGiven, reduce: str) -> Same:
    """Merge the duplicate entries of each cell by a reduction other than the sum."""
    dtype = algebra_of(reduce, "second", x.dtype, x.dtype).dtype
    fill = np.asarray(x.fill).astype(dtype)[()]
    if not isinstance(x, Triplets):
        return x.mapped(lambda values: converted(values, dtype), fill)
    algebra, runs, blocks = duplicates_of(x, reduce)
    totals = reduce_product_with_dense(algebra, runs, blocks)
    merged = algebra.finished(totals, lambda: row_lengths(runs))
    merged = merged.reshape(runs.height, *x.values.shape[1:])
    return COO(x.uncoalesced.pattern, merged, fill, x.index_dtype)


def duplicates_of(x: Triplets, reduce: str) -> tuple[Algebra, CsrMatrix, Array]:
    """Express the merging of duplicates as the semiring product ``runs @ blocks``.

    Return the semiring, the matrix ``runs``, whose row ``i`` lists the entries of the i-th distinct
    cell, and the matrix ``blocks``, which has a row of values for each entry.
    """
    blocks = x.values.reshape(len(x.values), math.prod(x.values.shape[1:]))
    runs = x.uncoalesced.runs._replace(values=np.zeros(len(blocks), bool))
    return algebra_of(reduce, "second", runs.values.dtype, x.dtype), runs, blocks


@op(method=True, gpu=True)
def cast(
    x: Operand,
    index_dtype: DTypeLike | None = None,
    value_dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Same:
    """Change the dtype of the values, as NumPy's ``astype``, or the dtype of the index accessors.

    Examples
    --------
    >>> x = sk.cast(sk.from_dense([0.0, 2.7]), "int16", "int32")
    >>> x.indices(), x.values()
    (DenseTensor([[1]], dtype=int16), DenseTensor([2], dtype=int32))
    """
    dtype = as_dtype(x.dtype if value_dtype is None else value_dtype)
    if not isinstance(x, SparseBase):
        if index_dtype is not None:
            raise TypeError(
                f"index_dtype is {index_dtype!r}, but a dense tensor has no indices; "
                "pass value_dtype, or call astype()"
            )
        return converted(x, dtype, copy=True)
    if index_dtype is not None:
        index_dtype = as_dtype(index_dtype)
        if index_dtype.kind not in "iu":
            raise TypeError(f"index_dtype must be an integer type, not {index_dtype}")
        if x.largest_index > np.iinfo(index_dtype).max:
            raise ValueError(
                f"{index_dtype} cannot hold the indices of this tensor, which go up to "
                f"{x.largest_index}; use a wider index_dtype"
            )
    fill = converted(np.asarray(x.fill), dtype)[()]
    if isinstance(x, Traced):
        return x.astype(fill, index_dtype)
    return x.mapped(lambda values: converted(values, dtype), fill, index_dtype)


@op(export=None, gpu=True)
def to_place(x: OperandAsGiven, place: str) -> Same:
    """Return the tensor on "cpu" or "gpu". Values are copied only if they are elsewhere."""
    if isinstance(x, SparseBase):
        return x.with_values(moved(x.values, as_place(place)), x.fill)
    return moved(x, as_place(place))


@op(export=None, method=True)
def to_dense(x: Operand) -> Dense:
    """Return the dense tensor with the same cells."""
    return x.to_array() if isinstance(x, Sparse) else x


@op(export=None, gpu=True)
def relayout(x: SparseAsGiven, layout: Layout) -> NewSparse:
    """Return a sparse tensor as "coo" or "csr", sharing its pattern and values."""
    return x if x.layout == layout else x.coalesced.as_layout(layout_named(layout))


@op(export=None, method=True)
def to_sparse_coo(x: DenseOperand, sparse_dim: int | None = None) -> NewCoo:
    """Store each block of the last ``ndim - sparse_dim`` axes that has a nonzero."""
    return sparsified(x, x.ndim if sparse_dim is None else operator.index(sparse_dim))


@op(export=None, method=True, gpu=True)
def values(x: SparseAsGiven) -> Dense:
    """Return the stored values, read-only, in the order of the indices."""
    return read_only(x.values)


@op(method=True, gpu=True)
def with_values(x: SparseAsGiven, values: DenseOperand, copy: bool = True) -> Same:
    """Put new values of any dtype, or one number, on the same entries. The pattern is shared.

    Axes of ``values`` after the first become the dense axes, such as the heads of an attention
    layer; with any, the result is COO. ``copy=False`` shares ``values`` where possible, which
    then becomes read-only.

    Examples
    --------
    >>> sk.from_dense([1, 0, 2]).with_values([0.5, 1.5]).to_numpy()
    array([0.5, 0. , 1.5])
    """
    if values.ndim and len(values) != len(x.values):
        raise ValueError(
            f"values must have shape {x.values.shape}, or other axes after the first, not "
            f"{values.shape}"
        )
    shape = values.shape or x.values.shape
    as_shape(x.shape[: x.sparse_dim] + shape[1:])
    values = broadcast_scalar(as_values(values, None, x.place, copy), shape)
    x = x.as_layout(COO) if isinstance(x, Sparse) and values.ndim > 1 else x
    return with_frozen_values(x.with_values(values, as_fill(x.fill, values.dtype)))


@op(method=True, gpu=True)
def with_fill(x: SparseOperand, fill_value: ArrayLike) -> Same:
    """Give the unstored cells another value. Stored ones stay as they are.

    Examples
    --------
    >>> sk.from_dense([1.0, 0.0]).with_fill(np.nan).to_numpy()
    array([ 1., nan])
    """
    return x.with_values(x.values, as_fill(fill_value, x.dtype))


@op(method=True)
def prune(x: SparseOperand, tol: float = 0) -> Same:
    """Drop the stored entries that are within ``tol`` of the fill value: by default, the zeros.

    Examples
    --------
    >>> sk.sparse_coo_tensor([[0, 1, 2]], [0.0, 1e-9, 3.0]).prune(1e-6).values()
    DenseTensor([3.])
    """
    if not tol >= 0:
        raise ValueError(f"tol must not be negative or NaN, but is {tol}")
    stays = differs(x.values, x.fill)
    if tol:
        with np.errstate(all="ignore"):
            stays &= ~(_distance(x.values, x.fill) <= tol)
    return x.keeping(stays)


def _distance(values: Array, fill: np.generic) -> Array:
    """Return ``abs(values - fill)``, exactly for integers."""
    if values.dtype.kind in "fc":
        return typing.cast(Array, np.abs(values - fill))
    # Floats would round large integers. The difference may wrap, but is exact when unsigned.
    high, low = np.maximum(values, fill), np.minimum(values, fill)
    return np.subtract(high, low, dtype=np.uint64, casting="unsafe")


@op(export=None, gpu=True)
def copy_into(x: Operand, *, out: Out = None) -> Same:
    """Write ``x`` to ``out``, for an op that has no such parameter of its own."""
    return x
