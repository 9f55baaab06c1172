"""The two steps that extend a Krylov basis: the Lanczos recurrence, and Gram-Schmidt."""

import numpy as np

from sparsekit.linalg.operators import Operator
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import axpby, dot, gemv, gemv_h, norm


def lanczos_step(
    image: Array, dual: Array, vector: Array, beta: float, previous: Array
) -> np.float64:
    """Subtract ``alpha * vector + beta * previous`` from ``image``, and return ``alpha``.

    ``image`` is the operator's product with ``vector``, and ``alpha = dot(dual, image)``. For the
    inner product of a matrix ``M``, ``dual`` is ``M @ vector``; otherwise it is ``vector``.
    """
    alpha: np.float64 = dot(dual, image).real
    axpby(image, 1, image, -alpha, vector, -beta, previous)
    return alpha


def orthonormalise(
    vector: Array, basis: Array, metric: Operator | None = None, repeat_below: float = 1.0
) -> tuple[Array, float]:
    """Orthonormalise ``vector`` in place against the rows of ``basis``, by classical Gram-Schmidt.

    Return its former coordinates in the basis, and the norm of the remainder, which is 0 if it lay
    in their span. Cancellation leaves rounding errors, so a pass is repeated if the remainder is
    under ``repeat_below`` times what was removed. ``metric`` is the matrix of the inner product.
    """
    coordinates = np.zeros(len(basis))
    for _ in range(3):
        overlaps = gemv_h(basis, metric(vector) if metric else vector)
        gemv(vector, -overlaps, basis, adds=True)
        coordinates = coordinates + overlaps
        length = np.sqrt(max(dot(vector, metric(vector)).real, 0)) if metric else norm(vector)
        if not length <= repeat_below * np.linalg.norm(overlaps) + np.finfo(vector.dtype).tiny:
            axpby(vector, 1 / length, vector)
            return coordinates, length
    return coordinates, 0.0
