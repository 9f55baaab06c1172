"""``x @ y`` for any mix of sparse and dense factors."""

from typing import overload

import numpy as np

from sparsekit.dispatch.operands import check_out
from sparsekit.ops.products.sparse_dense import (
    Update,
    dense_by_sparse,
    plain_product,
    sparse_by_dense,
)
from sparsekit.ops.products.sparse_sparse import sparse_by_sparse
from sparsekit.storage.arrays import Array, Shape, broadcast_shapes
from sparsekit.storage.places import backend_of
from sparsekit.storage.sparse import Data, Sparse


def product_shape(x: Shape, y: Shape) -> Shape:
    """Return the shape of NumPy's ``matmul`` of these shapes, or raise ValueError."""
    if not x or not y:
        raise ValueError(f"shapes {x} and {y}: a factor needs at least one axis; scale with *")
    inner = y[-2] if len(y) > 1 else y[0]
    if x[-1] != inner:
        raise ValueError(
            f"shapes {x} and {y} do not fit: the inner lengths are {x[-1]} and {inner}"
        )
    if len(y) <= 2:
        return x[:-1] + y[1:]
    try:
        return broadcast_shapes(x[:-2], y[:-2]) + x[-2:-1] + y[-1:]
    except ValueError:
        raise ValueError(f"the batch axes of shapes {x} and {y} do not broadcast") from None


@overload
def product(x: Data, y: Array, update: Update | None = None, out: Array | None = None) -> Array: ...
@overload
def product(x: Data, y: Data, update: Update | None = None, out: Array | None = None) -> Data: ...
def product(x: Data, y: Data, update: Update | None = None, out: Array | None = None) -> Data:
    """Return ``x @ y``, scaled by ``update``, which needs exactly one sparse factor.

    The result may be written to ``out``. If another array is returned, the caller must copy it.
    """
    if out is None and update is None and (result := plain_product(x, y)) is not None:
        return result
    shape = product_shape(x.shape, y.shape)
    if out is not None:
        check_out(out, shape, np.promote_types(x.dtype, y.dtype))
    if isinstance(x, Sparse):
        x.require_zero_fill()
        if not isinstance(y, Sparse):
            return sparse_by_dense(x, y, shape, update, out)
        y.require_zero_fill()
        return sparse_by_sparse(x, y)
    if not isinstance(y, Sparse):
        return backend_of(x).matmul(x, y)
    y.require_zero_fill()
    return dense_by_sparse(x, y, shape, update, out)
