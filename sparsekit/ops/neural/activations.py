"""Activation functions of real tensors, dense or sparse."""

from typing import cast

import numpy as np

from sparsekit.dispatch.op import neural_op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Same
from sparsekit.dispatch.tape import stored
from sparsekit.ops.arguments import as_axis, as_floats, require_real
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.neural.along_axis import along
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.neural.softmax import softmax_runs


@neural_op(gpu=True)
def relu(x: Operand, name: str | None = None) -> Same:
    """Return ``max(x, 0)``. Its slope at 0 is 0.

    Examples
    --------
    >>> sk.nn.functional.relu(sk.from_dense([-2.0, 0.0, 3.0])).to_numpy()
    array([0., 0., 3.])
    """
    require_real(x)
    return elementwise(np.maximum, x, x.dtype.type(0))


@neural_op(gpu=True)
def relu6(x: Operand, name: str | None = None) -> Same:
    """Return ``min(max(x, 0), 6)``. Its slope at 0 and at 6 is 0.

    Examples
    --------
    >>> sk.nn.functional.relu6(sk.from_dense([-2.0, 3.0, 8.0])).to_numpy()
    array([0., 3., 6.])
    """
    require_real(x)
    return elementwise(np.clip, x, x.dtype.type(0), x.dtype.type(6))


@neural_op(gpu=True)
def leaky_relu(x: Operand, negative_slope: float = 0.01, name: str | None = None) -> Same:
    """Return ``x`` where it is positive, and ``negative_slope * x`` elsewhere.

    Examples
    --------
    >>> sk.nn.functional.leaky_relu(sk.from_dense([-2.0, 0.0, 3.0]), 0.25).to_numpy()
    array([-0.5,  0. ,  3. ])
    """
    require_real(x)
    slope = float(negative_slope)
    return elementwise(lambda cells: np.where(cells >= 0, cells, cells * slope), x)


@neural_op()
def softmax(x: Operand, axis: int = -1, name: str | None = None) -> Same:
    """Return ``exp(x) / sum(exp(x))`` along an axis, without overflow.

    Of a sparse tensor only the stored cells take part, so the result has its pattern and an empty
    row stays empty.

    Examples
    --------
    >>> sk.nn.functional.softmax(sk.from_dense([[900.0, 0.0, 900.0], [0.0, 0.0, 0.0]])).to_numpy()
    array([[0.5, 0. , 0.5],
           [0. , 0. , 0. ]])
    """
    axis = as_axis("softmax", axis, x.shape)
    if isinstance(x, Sparse):
        x.require_zero_fill()
    values = along(softmax_runs, x, axis, as_floats(stored(x)))
    return x.with_values(values, values.dtype.type(0)) if isinstance(x, Sparse) else values


@neural_op()
def sigmoid(x: Operand, name: str | None = None) -> Same:
    """Return ``1 / (1 + exp(-x))``, without overflow. Unstored zeros become a fill of 0.5.

    Examples
    --------
    >>> sk.nn.functional.sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    require_real(x)
    return elementwise(logistic, x)


def logistic(cells: Array) -> Array:
    """Return the sigmoid of an array, without overflow."""
    small = np.exp(-np.abs(cells * 1.0))
    return cast(Array, np.where(cells >= 0, 1, small) / (1 + small))


@neural_op()
def log_sigmoid(x: Operand, name: str | None = None) -> Same:
    """Return ``log(sigmoid(x))``, accurate far from 0 too.

    Examples
    --------
    >>> sk.nn.functional.log_sigmoid(np.array([-1000.0, 0.0])).round(3).tolist()
    [-1000.0, -0.693]
    """
    require_real(x)
    return elementwise(lambda cells: np.minimum(cells, 0) - np.log1p(np.exp(-abs(cells * 1.0))), x)


@neural_op()
def elu(x: Operand, alpha: float = 1.0, name: str | None = None) -> Same:
    """Return ``x`` where it is positive, and ``alpha * (exp(x) - 1)`` elsewhere.

    Examples
    --------
    >>> sk.nn.functional.elu(sk.from_dense([-np.inf, 0.0, 3.0])).to_numpy()
    array([-1.,  0.,  3.])
    """
    require_real(x)
    scale = float(alpha)
    return elementwise(lambda cells: np.where(cells > 0, cells, scale * np.expm1(cells * 1.0)), x)
