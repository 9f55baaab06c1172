"""The least-squares solution that MINRES passes on a singular system without a solution.

There the residual becomes a null vector, and its *slope* ``norm(A @ r) / (norm(A) * norm(r))``
falls to about the root of the precision. Later iterates grow without bound. An ill-conditioned
system has small slopes too, but its later iterates improve, so only the end of a run tells which.
"""

from typing import Any

import numpy as np

from sparsekit.linalg.iterative.driver import Stagnation, Start
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import dot, norm

_STEPS_BETWEEN_CHECKS = 32


class StationaryPoint:
    """Keeps the iterate whose residual has had the least slope."""

    def __init__(self, start: Start) -> None:
        root = np.finfo(start.x.dtype).eps ** 0.5
        self._start, self._slope, self._steps = start, 100 * root, 0
        self._rounding = root * norm(start.r)  # a smaller residual may be only that of rounding
        self._kept: tuple[Array, Array] | None = None  # x and its true residual

    def follow(self, slope: Any) -> bool:
        """Note the current iterate's slope, and return whether the recurrence is still exact."""
        self._steps += 1
        is_least, (_, _, x, r, *_) = slope < self._slope / 2, self._start
        if not (is_least or (self._kept and self._steps % _STEPS_BETWEEN_CHECKS == 0)):
            return True
        residual = self._residual_of(x) if self._kept else r.copy()
        if not norm(residual - r) <= 0.01 * norm(r):
            return False
        if is_least:
            self._slope, self._kept = slope, (x.copy(), residual)
        return True

    def restore_if_no_worse(self) -> None:
        """Go back to the kept iterate unless the residual has fallen since, and stop there."""
        if self._kept is None:
            return
        (kept, residual), x = self._kept, self._start.x
        if norm(self._residual_of(x)) < 0.9 * norm(residual):
            return
        x[:] = kept
        if self._start.preconditioner is None:  # the one null vector in x is then the residual
            shortest = x - residual * (dot(residual, x) / dot(residual, residual)).astype(x.dtype)
            if norm(self._residual_of(shortest)) <= 1.0001 * norm(residual):
                x[:] = shortest
        if norm(residual) > self._rounding:
            raise Stagnation

    def _residual_of(self, x: Array) -> Array:
        assert self._kept is not None
        kept, residual = self._kept
        moved: Array = residual - self._start.a(x - kept)
        return moved
