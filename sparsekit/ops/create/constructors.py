"""Constructors of tensors from indices and values, dense arrays and SciPy matrices."""

from typing import TypeVar

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, DenseOrLiteral, Literals, OperandOrLiteral
from sparsekit.dispatch.results import AsTensor, InLayout, NewCoo, NewCsr, NewSparse
from sparsekit.ops.arguments import on_host
from sparsekit.storage.annotations import (
    ArrayLike,
    DTypeLike,
    Layout,
    Place,
    SciPySparse,
    ShapeLike,
)
from sparsekit.storage.arrays import (
    Array,
    Shape,
    as_array,
    as_array_for,
    as_dtype,
    as_fill,
    frozen,
    require_finite_for,
)
from sparsekit.storage.places import CPU, as_place, converted, moved, place_of
from sparsekit.storage.scipy_exchange import SciPyMatrix, is_scipy, sparse_from_scipy
from sparsekit.storage.sparse import CSR, SparseBase, layout_named, sparsified
from sparsekit.storage.validation import validated_coo, validated_csr

S = TypeVar("S", bound=SparseBase)


@op(gpu=True)
def sparse_coo_tensor(
    indices: ArrayLike,
    values: DenseOrLiteral,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    place: Place | None = None,
    stop_gradient: bool = True,
    *,
    fill_value: ArrayLike = 0,
    copy: bool = True,
    copy_indices: bool = True,
) -> NewCoo:
    """Make a COO tensor from coordinates and values, in any order. Duplicates mean their sum.

    Parameters
    ----------
    indices : integers, shape (sparse_dim, nnz)
    values : shape (nnz, ...), or a number for every entry
        Further axes make a hybrid tensor, which stores a dense block for each entry.
    shape : sequence of int, optional
        By default, just large enough for the indices.
    dtype : dtype, optional
        By default, that of ``values``.
    place : {"cpu", "gpu"}, optional
        By default, where ``values`` is. Indices are always checked on the host.
    stop_gradient : bool
        False makes a leaf that collects a gradient.
    fill_value : number
        What every unstored cell holds.
    copy : bool
        False shares ``values`` where possible. It then becomes read-only, as does any array that it
        views.
    copy_indices : bool
        False shares the indices too, if they are contiguous and int32, or int64 where the shape
        needs that. They are still checked, and become read-only, as does any array that they
        view. Writing to them through another view can crash the process.

    Examples
    --------
    >>> sk.sparse_coo_tensor([[0, 1, 0], [2, 0, 2]], [1.0, 2.0, 3.0], (2, 3)).to_numpy()
    array([[0., 0., 4.],
           [2., 0., 0.]])
    """
    copy_indices = copy_indices and not isinstance(indices, list | tuple)  # which are copied here
    indices = on_host(indices)
    values = broadcast_scalar(as_values(values, dtype, place, copy), indices.shape[-1:])
    return with_frozen_values(validated_coo(indices, values, shape, fill_value, copy_indices))


@op(gpu=True)
def sparse_csr_tensor(
    crows: ArrayLike,
    cols: ArrayLike,
    values: DenseOrLiteral,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    place: Place | None = None,
    stop_gradient: bool = True,
    *,
    fill_value: ArrayLike = 0,
    copy: bool = True,
    copy_indices: bool = True,
) -> NewCsr:
    """Make a CSR matrix, or a batch of them. Rows are sorted and their duplicates summed.

    Parameters
    ----------
    crows : integers, shape (m + 1,) or (batches * (m + 1),)
        Where each row's entries start. In a batch, the pointers of each matrix restart from 0.
    cols : integers, shape (nnz,)
    values : shape (nnz,), or a number for every entry
    shape : (m, n) or (batches, m, n), optional
        By default, just large enough for ``cols``, with the fewest batches that fit ``crows``.
    dtype, place, stop_gradient, fill_value, copy, copy_indices
        As for `sparse_coo_tensor`.

    Examples
    --------
    >>> sk.sparse_csr_tensor([0, 1, 3], [2, 0, 1], [1, 2, 3], (2, 3)).to_numpy()
    array([[0, 0, 1],
           [2, 3, 0]])
    """
    cols = on_host(cols)
    values = broadcast_scalar(as_values(values, dtype, place, copy), cols.shape[-1:])
    sparse = validated_csr(on_host(crows), cols, values, shape, fill_value, copy_indices)
    return with_frozen_values(sparse.coalesced.as_layout(CSR))


@op(gpu=True)
def to_tensor(
    data: OperandOrLiteral,
    dtype: DTypeLike | None = None,
    stop_gradient: bool = True,
    *,
    place: Place | None = None,
) -> AsTensor:
    """Copy an array, a nested list or a number into a dense tensor. Sparse data stays sparse.

    Examples
    --------
    >>> sk.to_tensor([[1, 2]], dtype="float32")
    DenseTensor([[1., 2.]], dtype=float32)
    """
    if not isinstance(data, SparseBase):
        return as_values(data, dtype, place, copy=True)
    values = as_values(data.values, dtype, place, copy=False)
    return data.with_values(values, as_fill(data.fill, values.dtype))


@op()
def from_dense(a: DenseOperand, layout: Layout = "coo", *, fill_value: ArrayLike = 0) -> InLayout:
    """Store the cells of a dense array that differ from ``fill_value``, as "coo" or "csr".

    Examples
    --------
    >>> sk.from_dense([[0, 5], [0, 0]], layout="csr").nnz()
    1
    """
    kind = layout_named(layout)
    return sparsified(a, a.ndim, fill_value).as_layout(kind)


@op()
def from_scipy(m: SciPySparse, copy: bool = True, *, copy_indices: bool = True) -> NewSparse:
    """Convert a SciPy sparse array or matrix: COO to COO, and any other format to CSR.

    ``copy=False`` shares the values where possible, and ``m.data`` then becomes read-only.
    ``copy_indices=False`` shares the indices of CSR too, as for `sparse_coo_tensor`.

    Examples
    --------
    >>> import scipy.sparse
    >>> sk.from_scipy(scipy.sparse.eye_array(2)).to_numpy()
    array([[1., 0.],
           [0., 1.]])
    """
    if not is_scipy(m):
        raise TypeError(f"expected a scipy.sparse array or matrix, not {type(m).__name__}")
    sparse = with_frozen_values(sparse_from_scipy(m, copy, copy_indices))
    matrix: SciPyMatrix = m
    may_share = not copy and matrix.format in ("coo", "csr", "csc")
    if may_share and np.may_share_memory(matrix.data, sparse.unordered_values):
        frozen(matrix.data)  # the tensor holds a view of it
    return sparse


def as_values(
    values: Array | Literals, dtype: DTypeLike | None, place: str | None, copy: bool
) -> Array:
    """Return ``values`` as a contiguous array of ``dtype`` at ``place``; None keeps either."""
    if isinstance(values, int | float | complex | list | tuple):
        values = _from_literal(values, dtype)
    place = place_of(values) if place is None else as_place(place)
    dtype = as_dtype(values.dtype if dtype is None else dtype)
    require_finite_for(dtype, values)
    return moved(converted(values, dtype, copy=copy and place == place_of(values)), place)


def with_frozen_values(sparse: S) -> S:
    """Make the values of a new tensor read-only, since the caller may share them, and return it.

    A later write would reach some ops and not others, which keep copies for speed.
    """
    if sparse.place == CPU:
        frozen(sparse.unordered_values)
    return sparse


def broadcast_scalar(values: Array, shape: Shape) -> Array:
    """Return a 0-d array repeated to ``shape``, and any other array unchanged."""
    return values if values.ndim else converted(np.broadcast_to(values, shape))


def _from_literal(literal: Literals, dtype: DTypeLike | None) -> Array:
    """Convert a Python number or nested list to an array that will be cast to ``dtype``.

    Python integers go straight to an integer dtype, so that none wraps around or is rounded.
    """
    if dtype is None:
        return as_array(literal)
    array = as_array_for(literal, as_dtype(dtype))
    require_finite_for(as_dtype(dtype), array)
    return np.array(literal, dtype) if as_dtype(dtype).kind in "iu" else array
