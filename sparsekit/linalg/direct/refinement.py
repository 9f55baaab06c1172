"""Iterative refinement: correct a solution by solving again for its residual.

The residual is computed in extra precision, so the corrections measure the error of the solution
and shrink to nothing unless the matrix is singular to working precision (Demmel and others, 2006).
"""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.operators import Operator
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.residual import accurate_residual

EPSILON = float(np.finfo(np.float64).eps)
SMALL_CHANGE = 1e-10  # a correction that is this small leaves a far smaller error

_MAX_STEPS = 40
_UNDERFLOW = float(np.finfo(np.float64).tiny) / EPSILON


class Refined(NamedTuple):
    """A solution, and what refinement found out about it."""

    x: Array
    residual: Array
    row_sizes: Array  # abs(b) + abs(a) @ abs(x)
    backward_error: float


def refined(a: Sparse, inverse: Operator, b: Array) -> Refined:
    """Solve an equilibrated system, and correct the solution for as long as that improves it."""
    x, changes, errors = inverse(b), [np.inf, np.inf], [np.inf]
    while True:
        residual, sizes = accurate_residual(a.rows(), x, b)
        errors.append(float(backward_errors(residual, sizes, b)))
        is_converging = SMALL_CHANGE < changes[-1] <= changes[-2] / 2
        is_stabilising = 4 * EPSILON < errors[-1] <= errors[-2] / 2
        if not (is_converging or is_stabilising) or len(errors) > _MAX_STEPS:
            return Refined(x, residual, sizes, errors[-1])
        correction = inverse(residual)
        x += correction
        changes.append(float(np.abs(correction).max() / np.abs(x).max()))


def backward_errors(residual: Array, sizes: Array, b: Array) -> Array:
    """Return the least relative change of each entry of the system that makes each solution exact.

    This is the measure of Oettli and Prager, which does not depend on units. Where the solution is
    zero by cancellation, a row without a load holds only rounding errors of the others. So such a
    row counts as no smaller than those errors.
    """
    floors = np.where(b, _UNDERFLOW, EPSILON * sizes.max(axis=-1, keepdims=True))
    errors: Array = (np.abs(residual) / (sizes + floors)).max(axis=-1)
    return errors
