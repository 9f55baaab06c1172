"""Vector and matrix norms."""

from typing import Any, Literal, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Reduced
from sparsekit.ops.reduce.engine import (
    FLOAT64,
    WIDE,
    Reduction,
    inexact,
    is_nonzero,
    magnitude_dtype,
    reduced_axes,
    reduction,
)
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.sparse import Data, Sparse


@op(np.linalg.norm, method=True)
def norm(
    x: Operand,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return a norm over some axes, by default all, as ``np.linalg.norm`` does.

    Parameters
    ----------
    ord : number, "fro" or "nuc", optional
        By default the root of the sum of squares. A number ``p`` means
        ``sum(abs(x) ** p) ** (1 / p)``; inf and -inf the largest and smallest magnitude; and 0 the
        number of nonzeros. Over exactly two axes, NumPy's matrix norms take precedence: 1 and -1
        are the largest and smallest column sum, inf and -inf those of the rows, and "fro" is the
        default. 2, -2 and "nuc" then need singular values, and so a dense ``x``.

    Examples
    --------
    >>> x = sk.from_dense([[3, 0, -4], [0, 0, 2]])
    >>> sk.norm(x, axis=1), sk.norm(x, 1)
    (DenseTensor([5., 2.]), DenseTensor(6.))
    """
    keepdims, dtype = keepdim or keepdims, magnitude_dtype(x.dtype)
    if ord is None:
        cells = reduction("norm", x, axis, keepdims)
        return cells.result(np.sqrt(cells.squares()), dtype)
    axes = reduced_axes("norm", axis, x.shape)
    _check_order(ord, axes, x.shape)
    with np.errstate(all="ignore"):
        if len(axes) == 2 and ord in (2, -2, "nuc"):
            return _spectral_norm(x, ord, axes, keepdims).astype(dtype)
        if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
            sums = reduction("norm", x, axes[0] if ord in (1, -1) else axes[1], keepdims=True)
            x, ord = sums.intermediate(_vector_norms(sums, 1)), np.inf * float(ord)
        cells = reduction("norm", x, axes, keepdims)
        return cells.result(_vector_norms(cells, 2 if ord == "fro" else ord), dtype)


def _check_order(order: Any, axes: Shape, shape: Shape) -> None:
    """Raise unless ``order`` names a norm that exists for this number of axes."""
    if not isinstance(order, str | int | float | np.integer | np.floating | None):
        raise TypeError(f"ord must be a real number, 'fro', 'nuc' or None, not {order!r}")
    if isinstance(order, str) and (order not in ("fro", "nuc") or len(axes) != 2):
        raise ValueError(
            f"there is no ord {order!r} for axes {axes} of shape {shape}; "
            "use a number, or 'fro' or 'nuc' over two axes"
        )


def _vector_norms(cells: Reduction, order: Any) -> Array:
    """Return the vector norm of each group of cells."""
    if order == 2:
        return np.sqrt(cells.squares())
    if order == 0:
        return cells.mapped(is_nonzero).total(FLOAT64)
    wide = WIDE[inexact(cells.x.dtype).kind]
    magnitudes = cells.mapped(lambda values: np.abs(values.astype(wide, copy=False)))
    if order == 1:
        return magnitudes.total(FLOAT64)
    if order == np.inf:
        return np.maximum(magnitudes.extreme(np.maximum), 0)  # an empty group has norm 0
    if order == -np.inf:
        cells.require_cells()
        return magnitudes.extreme(np.minimum)
    power = float(order)
    return magnitudes.mapped(lambda values: values**power).total(FLOAT64) ** (1 / power)


def _spectral_norm(x: Data, order: Any, axes: Shape, keepdims: bool) -> Array:
    """Return a matrix norm that needs singular values, which only dense data can give."""
    if isinstance(x, Sparse):
        raise ValueError(
            f"the matrix norm of order {order!r} needs singular values; call to_dense() first, "
            "estimate the largest with pca_lowrank(x, center=False), or use 'fro'"
        )
    return cast(Array, np.linalg.norm(x.astype(WIDE[inexact(x.dtype).kind]), order, axes, keepdims))
