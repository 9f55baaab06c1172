"""Iterative refinement: correct a solution by solving again for its residual.

The residual is computed in extra precision, so the corrections measure the error of the solution
and shrink to nothing unless the matrix is singular to working precision (Demmel and others, 2006).
"""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.operators import Operator
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.residual import backward_errors, residual_and_sizes

EPSILON = float(np.finfo(np.float64).eps)
SMALL_CHANGE = 1e-10  # a correction that is this small leaves a far smaller error

_MAX_STEPS = 40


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
        residual, sizes = residual_and_sizes(a.rows(), x, b)
        errors.append(float(backward_errors(residual, sizes, b)))
        is_converging = SMALL_CHANGE < changes[-1] <= changes[-2] / 2
        is_stabilising = 4 * EPSILON < errors[-1] <= errors[-2] / 2
        if not (is_converging or is_stabilising) or len(errors) > _MAX_STEPS:
            return Refined(x, residual, sizes, errors[-1])
        correction = inverse(residual)
        x += correction
        changes.append(float(np.abs(correction).max() / np.abs(x).max()))
