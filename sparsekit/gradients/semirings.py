"""Gradients of `matmul_reduce` and `coalesce`. They recompute the terms rather than store them."""

import functools
import math
from typing import Any

import numpy as np

from sparsekit.dispatch.recording import gradient, non_differentiable
from sparsekit.dispatch.tape import stored
from sparsekit.gradients import products
from sparsekit.gradients.local_rule import on_pattern_of
from sparsekit.ops.create import conversion
from sparsekit.ops.products import reduced
from sparsekit.ops.products.reduced import Problem, with_zero_fill
from sparsekit.ops.products.sparse_sparse import Factors
from sparsekit.ops.reduce.semirings import (
    Combine,
    algebra_of,
    for_gradient,
    gradient_with_dense,
    row_lengths,
)
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import INT64, Data, Sparse, SparseBase, Triplets
from sparsekit_kernels.cpu.products import symbolic
from sparsekit_kernels.cpu.semirings import by_sparse
from sparsekit_kernels.cpu.semirings.operations import SLOPES


def _pull(
    of_y: bool,
    grad: Array,
    x: Data,
    y: Data,
    reduce: str,
    combine: str,
    mask: Data | None,
    complement: bool,
    result: Data,
) -> Array:
    """Return the gradient of `matmul_reduce` for ``y`` if ``of_y``, and otherwise for ``x``."""
    are_sparse = isinstance(x, Sparse) and isinstance(y, Sparse)
    swapped = of_y if are_sparse else reduced.is_swapped(x, y)
    problem, own = reduced.as_matrices(x, y, reduce, combine, swapped), y if of_y else x
    if not (grad.size and stored(own).size):
        return np.zeros_like(stored(own))
    if mask is not None and not isinstance(result, Sparse):
        grad = np.where(reduced.allowed_flags(mask, result.shape, complement), grad, 0)
    shape: Shape = problem.shape[::-1] if swapped else problem.shape
    incoming, outcome = (
        problem.oriented(reshaped(one, shape)) for one in (on_pattern_of(grad, result), result)
    )
    if isinstance(problem.b, Sparse):
        found: Data = on_pattern_of(_by_sparse(problem, problem.b, incoming, outcome), problem.a)
    else:
        found = _by_dense(problem, problem.b, incoming, outcome, of_dense=of_y != swapped)
    return stored(problem.oriented(found)).reshape(stored(own).shape)


def _by_dense(problem: Problem, b: Array, grad: Array, result: Array, of_dense: bool) -> Data:
    """Return the gradient of a sparse-dense product for its dense or its sparse factor."""
    a, algebra = problem.a, problem.algebra
    if not algebra.is_arithmetic:
        found = gradient_with_dense(algebra, a.rows(), b, result, grad, of_dense)
    else:
        if algebra.reduce == "mean":
            grad = converted(grad / np.maximum(row_lengths(a.pattern.rows), 1), grad.dtype)
        found = (products.right if of_dense else products.left)(grad, with_zero_fill(a), b, result)
    return found if of_dense else on_pattern_of(found, a)


def _by_sparse(problem: Problem, b: Sparse, grad: Data, result: Data) -> Array:
    """Return the gradient of a sparse-sparse product for the values of its first factor."""
    a, algebra, dtype = problem.a, problem.algebra, problem.algebra.ring.dtype
    if algebra.combine not in SLOPES:
        return np.zeros(a.values.shape, dtype)
    factors = Factors(a, b, algebra.dtype)
    left = factors.left._replace(values=for_gradient(a.values, dtype))
    right = factors.right._replace(values=for_gradient(b.values, dtype))
    if not isinstance(grad, Sparse):  # of two vectors
        grad = reduced.storing_all(grad)
    flops, _ = symbolic.count_flops(left, right)
    cells = factors.cells_of(grad.pattern)._replace(values=converted(grad.values, dtype))
    if not cells.nnz or not flops[-1]:
        return np.zeros(a.values.shape, dtype)
    again = symbolic.Mask(cells, False), flops, cells.indptr
    if algebra.reduce == "mean":
        counts = by_sparse.multiply(
            algebra_of("sum", "one", INT64, INT64).ring, left, right, *again
        )
        cells = cells._replace(values=converted(cells.values / counts.values, dtype))
    extremes = converted(stored(result), dtype).ravel() if algebra.picks_one else None
    if algebra.picks_one and algebra.dtype != dtype:  # the result was rounded
        extremes = by_sparse.multiply(algebra.ring, left, right, *again).values
    slope = SLOPES[str(algebra.combine)]
    return by_sparse.pull_back(algebra.ring, slope, left, right, extremes, cells, flops)


def _require_built_in(combine: Combine, **call: Any) -> None:
    """Raise ValueError if ``combine`` is a user's function, whose derivative is unknown."""
    if callable(combine):
        raise ValueError(
            "a function given as combine has no gradient; use a built-in one, detach() the "
            "factors, or use no_grad()"
        )


_NEEDS = "x", "y", "reduce", "combine", "mask", "complement", "result"
for _name in "xy":
    gradient(reduced.matmul_reduce, _name, _NEEDS, _require_built_in)(
        functools.partial(_pull, _name == "y")
    )
non_differentiable(reduced.matmul_reduce, "mask")


@gradient(conversion.reduce_duplicates, "x")
def _duplicates(grad: Array, x: SparseBase, reduce: str, result: Sparse) -> Array:
    """Return the gradient for each entry that `coalesce` merged by a reduction."""
    if not isinstance(x, Triplets):
        return grad
    algebra, runs, blocks = conversion.duplicates_of(x, reduce)
    shape = runs.height, math.prod(x.values.shape[1:])
    outcome, grad = result.values.reshape(shape), grad.reshape(shape)
    return gradient_with_dense(algebra, runs, blocks, outcome, grad, True).reshape(x.values.shape)
