"""``beta * input + alpha * (x @ y)`` for any mix of sparse and dense operands."""

import numpy as np

from sparsekit.dispatch.operands import check_out
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.products.engine import product, product_shape
from sparsekit.ops.products.sparse_dense import Update
from sparsekit.storage.arrays import Array, as_dtype, broadcast_shapes
from sparsekit.storage.sparse import Data, Sparse


def scaled_product(
    input: Data, x: Data, y: Data, beta: complex, alpha: complex, out: Array | None
) -> Data:
    """Return ``beta * input + alpha * (x @ y)``. It may be written to ``out``, as in `product`."""
    for label, scale in (("beta", beta), ("alpha", alpha)):
        if not isinstance(scale, int | float | complex | np.number | np.bool_):
            raise TypeError(f"{label} must be a number, not {type(scale).__name__}")
    own_shape, own_dtype = product_shape(x.shape, y.shape), np.promote_types(x.dtype, y.dtype)
    shape = broadcast_shapes(input.shape, own_shape)
    dtypes = as_dtype(np.result_type(input.dtype, beta)), as_dtype(np.result_type(own_dtype, alpha))
    if out is not None:
        check_out(out, shape, np.promote_types(*dtypes))

    is_mixed = isinstance(x, Sparse) != isinstance(y, Sparse)
    is_fused = is_mixed and shape == own_shape and dtypes == (own_dtype, own_dtype)
    if is_fused and input.ndim and not isinstance(input, Sparse):
        with np.errstate(all="ignore"):
            alpha, beta = np.array([alpha, beta], own_dtype)
        return product(x, y, Update(alpha, beta, np.broadcast_to(input, shape)), out)

    terms = [elementwise(np.multiply, beta, input), elementwise(np.multiply, alpha, product(x, y))]
    if not all(isinstance(term, Sparse) for term in terms):
        terms = [term.to_array() if isinstance(term, Sparse) else term for term in terms]
    return elementwise(np.add, *terms)
