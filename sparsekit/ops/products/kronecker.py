"""The Kronecker product and sum."""

from typing import Annotated, Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, Passed, named_data_of
from sparsekit.dispatch.results import Joined, NewSparse
from sparsekit.dispatch.tape import is_tracked
from sparsekit.ops.create.generators import eye
from sparsekit.ops.elementwise.arithmetic import add
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.shape.joining import first_sparse
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.annotations import Layout
from sparsekit.storage.arrays import Shape, as_shape, padded, require_entries
from sparsekit.storage.positions import can_count
from sparsekit.storage.scipy_exchange import is_scipy
from sparsekit.storage.sparse import Data, Sparse, SparseBase, sparsified
from sparsekit_kernels.cpu.products.kron import kron_rows


@op(np.kron, method=True, composite=True)
def kron(x: Passed, y: Passed, name: str | None = None) -> Annotated[Any, Joined]:
    """Return the Kronecker product: a copy of ``y`` for each cell of ``x``, times that cell.

    Beside a dense factor, the fill value of a sparse one must be zero. The dense factor's zeros
    are not stored, unless it needs a gradient.

    Examples
    --------
    >>> sk.kron(sk.from_dense([[1, 0, 2]]), sk.from_dense([[1], [10]])).to_numpy()
    array([[ 1,  0,  2],
           [10,  0, 20]])
    """
    return kronecker_product(x, y, keeps_zeros=is_tracked(x if _is_dense(x) else y))


@op(composite=True)
def kronsum(a: Passed, b: Passed) -> Annotated[Any, NewSparse]:
    """Return the Kronecker sum of square matrices, ``kron(I, a) + kron(b, I)``, as SciPy's.

    That of two Laplacians is the Laplacian on the grid that they span.

    Examples
    --------
    >>> sk.kronsum(sk.from_dense([[0, 1], [1, 0]]), sk.from_dense([[10, 0], [0, 20]])).to_numpy()
    array([[10,  1,  0,  0],
           [ 1, 10,  0,  0],
           [ 0,  0, 20,  1],
           [ 0,  0,  1, 20]])
    """
    x, y = named_data_of("a", a), named_data_of("b", b)
    for name, one in (("a", x), ("b", y)):
        if one.ndim != 2 or one.shape[0] != one.shape[1]:
            raise ValueError(f"{name} must be a square matrix, but has shape {one.shape}")
        if isinstance(one, SparseBase):
            one.coalesced.require_zero_fill()
    layout: Layout = next((one.layout for one in (x, y) if isinstance(one, SparseBase)), "coo")
    dtype = np.result_type(x.dtype, y.dtype)
    inner, outer = (eye(one.shape[0], dtype=dtype, layout=layout) for one in (x, y))
    return add(kron(outer, a), kron(b, inner))


def _is_dense(x: object) -> bool:
    return not is_scipy(x) and getattr(x, "layout", "dense") == "dense"


@op(export=None)
def kronecker_product(x: Operand, y: Operand, keeps_zeros: bool) -> Joined:
    """Compute `kron`. With ``keeps_zeros``, the zeros of a dense factor give stored entries."""
    shape = product_of_shapes(x.shape, y.shape)
    first = first_sparse([x, y])
    x, y = (one.flat if isinstance(one, Sparse) else one for one in (x, y))
    if first is not None and any(one.ndim and not isinstance(one, Sparse) for one in (x, y)):
        first.require_zero_fill()
        if not keeps_zeros and np.isfinite(first.values).all():  # or a zero would give NaN
            x, y = (one if isinstance(one, Sparse) else sparsified(one, one.ndim) for one in (x, y))
    product: Data
    if isinstance(x, Sparse) and isinstance(y, Sparse) and suits_kron_rows(x, y):
        require_entries(x.pattern.nnz * y.pattern.nnz)
        with np.errstate(all="ignore"):
            products = np.multiply.outer(x.values, y.values)
        matrix = kron_rows(x.pattern.rows, y.pattern.rows, products)
        product = x.like_rows(shape, matrix, np.multiply(x.fill, y.fill))
    else:
        product = reshaped(elementwise(np.multiply, *interleaved(x, y)), shape)
    if first is None or not isinstance(product, Sparse):
        return product
    return product.in_layout_of(first)


def product_of_shapes(x: Shape, y: Shape) -> Shape:
    """Return the shape of the Kronecker product."""
    rank = max(len(x), len(y))
    return as_shape([m * n for m, n in zip(padded(x, rank), padded(y, rank), strict=True)])


def interleaved(x: Data, y: Data) -> tuple[Data, Data]:
    """Reshape the factors to alternating axes, so that they broadcast to the cells of `kron`."""
    rank = max(x.ndim, y.ndim)
    outer = tuple(length for m in padded(x.shape, rank) for length in (m, 1))
    inner = tuple(length for n in padded(y.shape, rank) for length in (1, n))
    return reshaped(x, outer), reshaped(y, inner)


def suits_kron_rows(x: Sparse, y: Sparse) -> bool:
    """Return whether both are matrices of zero fill, and the product's row pointers affordable."""
    if not x.ndim == y.ndim == 2 or x.fill or y.fill:
        return False
    if x.without_false is not x or y.without_false is not y:  # which masks cells, as in `multiply`
        return False
    height = x.shape[0] * y.shape[0]
    return height > 0 and can_count(height, x.values.size * y.values.size)
