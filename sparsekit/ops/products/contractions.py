"""`tensordot`, and the scaled products `addmv` and `addbmm`."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, Out
from sparsekit.dispatch.results import Contraction, Product
from sparsekit.ops.arguments import as_axes, as_count, as_integers
from sparsekit.ops.products.matricize import Matricized
from sparsekit.ops.products.scaled import scaled_product
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Shape

BATCH_AND_INNER = (0, 2), (0, 1)  # the axes of x and of y that `addbmm` sums over


@op(np.tensordot, method=True)
def tensordot(
    x: Operand, y: Operand, axes: SupportsIndex | Sequence[Axes] = 2, name: str | None = None
) -> Contraction:
    """Sum the products of cells over pairs of axes, as NumPy's ``tensordot``.

    The result has the other axes of ``x``, then those of ``y``. It is sparse, in the layout of
    ``x``, if both factors are and an axis is left; otherwise it is dense.

    Parameters
    ----------
    axes : int, or a pair of ints or of sequences
        ``n`` pairs the last ``n`` axes of ``x`` with the first ``n`` of ``y``. A pair lists the
        axes of ``x`` and their partners in ``y``.

    Examples
    --------
    >>> x = sk.from_dense([[[1, 0], [0, 2]], [[0, 3], [0, 0]]])
    >>> sk.tensordot(x, x, ([1, 2], [1, 2])).to_numpy()
    array([[5, 0],
           [0, 9]])
    """
    return Matricized(x, y, *paired_axes(axes, x.shape, y.shape)).result()


def paired_axes(axes: Any, x: Shape, y: Shape) -> tuple[Shape, Shape]:
    """Return the axes of each shape that `tensordot` sums over, as non-negative numbers."""
    if not np.iterable(axes):
        (count,) = as_integers(axes, "axes")
        count = as_count("axes", count)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ValueError(f"axes must be a number, or a pair with the axes of x and of y: {axes}")
    x_axes, y_axes = as_axes("tensordot", axes[0], x), as_axes("tensordot", axes[1], y)
    if [x[axis] for axis in x_axes] != [y[axis] for axis in y_axes]:
        raise ValueError(
            f"axes {x_axes} of shape {x} and axes {y_axes} of shape {y} must have the same lengths"
        )
    return x_axes, y_axes


@op(method=True, in_place=True, gpu=True)
def addmv(
    input: Operand,
    x: Operand,
    vec: Operand,
    beta: complex = 1.0,
    alpha: complex = 1.0,
    name: str | None = None,
    *,
    out: Out = None,
) -> Product:
    """Return ``beta * input + alpha * mv(x, vec)``, with the rules of `addmm`.

    Examples
    --------
    >>> sk.addmv(np.ones(2), sk.from_dense([[0, 2], [3, 0]]), [1, 10], beta=0.5)
    array([20.5,  3.5])
    """
    if x.ndim < 2 or vec.ndim != 1:
        raise ValueError(
            f"expected a matrix and a vector, not shapes {x.shape} and {vec.shape}; use addmm"
        )
    return scaled_product(input, x, vec, beta, alpha, out)


@op(method=True, in_place=True)
def addbmm(
    input: Operand,
    x: Operand,
    y: Operand,
    beta: complex = 1.0,
    alpha: complex = 1.0,
    name: str | None = None,
    *,
    out: Out = None,
) -> Product:
    """Return ``beta * input + alpha * (x @ y).sum(0)``, with the rules of `addmm`.

    It is one matrix product, so the products of the batch are never stored.

    Parameters
    ----------
    input : broadcasts with shape (m, n)
    x : shape (b, m, k)
    y : shape (b, k, n)

    Examples
    --------
    >>> sk.addbmm(np.ones((1, 1)), sk.from_dense([[[1, 0]], [[0, 2]]]), np.ones((2, 2, 1)))
    array([[4.]])
    """
    if x.ndim != 3 or y.ndim != 3 or x.shape[::2] != y.shape[:2]:
        raise ValueError(f"expected shapes (b, m, k) and (b, k, n), not {x.shape} and {y.shape}")
    factors = Matricized(x, y, *BATCH_AND_INNER)
    return scaled_product(input, factors.left, factors.right, beta, alpha, out)
