"""Matrix products."""

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, Out, SparseOperand
from sparsekit.dispatch.results import LikeMask, Product
from sparsekit.ops.products.engine import product, product_shape
from sparsekit.ops.products.masked import masked_product
from sparsekit.ops.products.scaled import scaled_product
from sparsekit.storage.arrays import broadcast_shapes


@op(method=True, gpu=True)
def mv(x: Operand, vec: Operand, name: str | None = None, *, out: Out = None) -> Product:
    """Multiply a matrix, or a batch of them, by a vector.

    Parameters
    ----------
    x : shape (..., m, n)
    vec : shape (n,)
    out : DenseTensor or ndarray, shape (..., m), optional
        Receives the result, and is returned. It may overlap ``vec``.

    Examples
    --------
    >>> sk.mv(sk.from_dense([[0.0, 2.0], [3.0, 0.0]]), np.array([1.0, 10.0]))
    array([20.,  3.])
    """
    if x.ndim < 2 or vec.ndim != 1:
        raise ValueError(
            f"expected a matrix and a vector, not shapes {x.shape} and {vec.shape}; use matmul"
        )
    return product(x, vec, None, out)


@op(np.matmul, method=True, operator="matmul", gpu=True)
def matmul(x: Operand, y: Operand, name: str | None = None, *, out: Out = None) -> Product:
    """Return ``x @ y``, as NumPy does: batch axes broadcast, and either factor may be a vector.

    The result is sparse, in the layout of ``x``, if both factors are; otherwise it is dense.
    Unstored zeros contribute nothing, even against inf or NaN.

    Parameters
    ----------
    x : shape (..., m, k) or (k,)
    y : shape (..., k, n) or (k,)
    out : DenseTensor or ndarray, optional
        Receives the result, and is returned. It may overlap a factor.

    Examples
    --------
    >>> a = sk.from_dense([[0, 2], [3, 0]])
    >>> a @ np.array([[1, 2], [3, 4]])
    array([[6, 8],
           [3, 6]])
    >>> (a @ a).values()
    DenseTensor([6, 6])
    """
    return product(x, y, None, out)


@op(method=True, gpu=True)
def masked_matmul(x: Operand, y: Operand, mask: SparseOperand, name: str | None = None) -> LikeMask:
    """Compute the product ``x @ y`` only at the stored cells of ``mask``.

    The result has the layout and pattern of ``mask``, whose values are ignored, except that a cell
    that holds False is left out. Batch axes broadcast. Each factor may be sparse or dense; unstored
    zeros contribute nothing, even against inf or NaN. A dense ``y`` is fastest as the transpose of
    a C-contiguous array, as in ``v.T``.

    Parameters
    ----------
    x : shape (..., m, k)
    y : shape (..., k, n)
    mask : shape (..., m, n)

    Examples
    --------
    >>> sk.masked_matmul([[1], [2]], [[3, 4]], sk.from_dense([[1, 0], [0, 1]])).to_numpy()
    array([[3, 0],
           [0, 8]])
    >>> edges = sk.tril(sk.from_dense(np.ones((4, 4), int)), -1)
    >>> sk.masked_matmul(edges, edges, edges).sum().item()  # the triangles among four nodes
    4
    """
    shape = product_shape(x.shape, y.shape)
    if min(x.ndim, y.ndim) < 2 or mask.shape[-2:] != shape[-2:]:
        raise ValueError(
            f"expected shapes (..., m, k), (..., k, n) and (..., m, n), "
            f"not {x.shape}, {y.shape} and {mask.shape}"
        )
    mask.require_zero_fill()
    mask = mask.without_false
    return masked_product(x, y, mask.broadcast_to(broadcast_shapes(shape, mask.shape)))


@op(method=True, in_place=True, gpu=True)
def addmm(
    input: Operand,
    x: Operand,
    y: Operand,
    beta: complex = 1.0,
    alpha: complex = 1.0,
    name: str | None = None,
    *,
    out: Out = None,
) -> Product:
    """Return ``beta * input + alpha * (x @ y)``, with NumPy's broadcasting and promotion.

    The result is sparse if all three operands are. With one sparse factor and a dense ``input`` of
    the product's dtype, the scaling happens inside the product. Integer operands stay integers only
    if ``beta`` and ``alpha`` are integers too.

    Examples
    --------
    >>> sk.addmm(np.ones((2, 1)), sk.from_dense([[0, 2], [3, 0]]), [[1], [10]], beta=0.5, alpha=2)
    array([[40.5],
           [ 6.5]])
    """
    return scaled_product(input, x, y, beta, alpha, out)
