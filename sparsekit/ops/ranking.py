"""The largest entries of each row."""

import operator
from typing import Any

import numpy as np

from sparsekit.autograd.operands import SparseOperand
from sparsekit.autograd.primitive import primitive
from sparsekit.ops.engine.product import product_shape
from sparsekit.ops.engine.ranking import largest_entries, largest_of_product
from sparsekit.storage.arrays import as_array
from sparsekit.storage.records import Sparse


@primitive
def topk(x: SparseOperand, k: int) -> Any:
    """Keep the ``k`` largest stored entries of each row, which runs along the last axis.

    Only stored entries compete, zeros and negative ones included, and a row with fewer keeps all.
    Ties go to the lower column. NaN is the largest, as in ``np.sort``. The result has the shape
    and layout of ``x``, which must be real and have a zero fill.

    Examples
    --------
    >>> sk.topk(sk.from_dense([[3, 5, 3, 1], [0, -2, 0, 0]]), 2).to_numpy()
    array([[ 3,  5,  0,  0],
           [ 0, -2,  0,  0]])
    """
    return largest_entries(_rankable("x", x), _count(k))


@primitive
def matmul_topk(a: SparseOperand, b: SparseOperand, k: int, threshold: float | None = None) -> Any:
    """``topk(a @ b, k)``, bit for bit, without ever storing ``a @ b``.

    Parameters
    ----------
    a : shape (..., m, p) or (p,)
    b : shape (..., p, n)
    k : int
        The most entries that a row keeps. It may exceed ``n``, and costs no memory if unused.
    threshold : float, optional
        Only entries strictly above it compete, which NaN is not. For a floating-point product it
        is first rounded to that dtype.

    Examples
    --------
    >>> a = sk.from_dense([[1, 2, 0], [0, 1, 1], [3, 0, 0]])
    >>> sk.matmul_topk(a, a.T, 2, threshold=2).to_numpy()
    array([[5, 0, 3],
           [0, 0, 0],
           [3, 0, 9]])
    """
    product_shape(a.shape, b.shape)
    if b.ndim < 2:
        raise ValueError(f"b must be a matrix, not of shape {b.shape}; use topk(a @ b, k)")
    if threshold is not None and not isinstance(threshold, int):
        threshold = as_array(threshold).item()  # Python compares its numbers exactly
        if np.isnan(threshold):
            raise ValueError("threshold is NaN, which nothing exceeds; pass a number or None")
    return largest_of_product(_rankable("a", a), _rankable("b", b), _count(k), threshold)


def _rankable(name: str, x: Sparse) -> Sparse:
    if x.dtype.kind == "c":
        raise TypeError(f"{name} is {x.dtype}, which has no order; rank its abs() or real part")
    x.require_zero_fill()
    return x.flat


def _count(k: int) -> int:
    if k < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    return operator.index(k)
