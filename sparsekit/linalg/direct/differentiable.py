"""A solution of ``a @ x == b`` as one step for `backward`.

For the gradient ``g`` of ``x``, that of ``b`` solves the adjoint system for ``g``, and that of
``a`` is minus its outer product with ``x``, at the stored cells.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sparsekit.dispatch.custom import custom_gradient
from sparsekit.dispatch.tape import Variable, is_tracked, wrap
from sparsekit.linalg.arguments import as_columns, working_dtype
from sparsekit.ops.products.masked import masked_product
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.sparse import Sparse
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor

# Solves for some columns with a matrix or, if the flag is set, with its adjoint.
Inverse: TypeAlias = Callable[[Array, bool], Array]


def solution(
    a: object,
    matrix: Sparse,
    b: object,
    inverse_for: Callable[[DType], Inverse],
    trans: str = "N",
    restricted: Callable[[Tensor], Tensor] = lambda gradient: gradient,
) -> Array | DenseTensor:
    """Solve with ``matrix``, which holds the entries of ``a``, and record the call for both.

    ``inverse_for`` takes the dtype of ``b``. ``trans`` is "T" or "H" for the transpose or the
    adjoint. ``restricted`` keeps, of a gradient for ``a``, the cells on which the solution depends.
    """
    needs_matrix, is_sparse = is_tracked(a), isinstance(a, Tensor) and a.is_sparse()

    @custom_gradient
    def solve(_: Variable | None, b: object) -> tuple[Array, Callable[[DenseTensor], object]]:
        """Return the solution and its backward pass."""
        load = as_columns("b", b, matrix.shape[0])
        dtype, inverse = working_dtype(matrix, load), inverse_for(load.dtype)

        def apply(vectors: Array, is_adjoint: bool) -> Array:
            """Solve with the matrix as ``trans`` turns it, or with the adjoint of that."""
            columns = vectors.reshape(len(load), *(load.shape[1:] or [1])).astype(dtype, copy=False)
            if trans == "T":
                return inverse(columns.conj(), not is_adjoint).conj()
            return inverse(columns, is_adjoint != (trans == "H"))

        x = apply(load, False)

        @np.errstate(all="ignore")
        def backward(grad: DenseTensor) -> tuple[Tensor | None, Array]:
            """Return the gradients of the matrix and of ``b``."""
            adjoint, of_matrix = apply(grad.numpy(), True), None
            if needs_matrix:
                left, right = (-adjoint, x.conj()) if trans == "N" else (x.conj(), -adjoint)
                left, right = (left.conj(), right.conj()) if trans == "H" else (left, right)
                outer = masked_product(left, right.T, matrix) if is_sparse else left @ right.T
                of_matrix = restricted(wrap(outer))
            return of_matrix, adjoint.reshape(load.shape)

        return x.reshape(load.shape), backward

    result: Array | DenseTensor = solve(a if needs_matrix else None, b)
    return (
        DenseTensor(result)
        if isinstance(b, DenseTensor) and isinstance(result, np.ndarray)
        else result
    )
