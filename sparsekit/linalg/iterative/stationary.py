"""Recovery of the least-squares solution when MINRES runs on an inconsistent singular system.

The residual then tends to a null vector, and its *slope* ``norm(A @ r) / (norm(A) * norm(r))``
falls to about the square root of machine epsilon. Later iterates grow without bound. An
ill-conditioned system also has small slopes, but its later iterates improve. So the iterate with
the least slope is saved, and compared with the last one at the end of the run.
"""

import numpy as np

from sparsekit.linalg.iterative.driver import Stagnation, Start
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import dot, norm

_STEPS_BETWEEN_CHECKS = 32


class StationaryPoint:
    """Saves the iterate whose residual has the least slope so far."""

    def __init__(self, start: Start) -> None:
        root = np.finfo(start.x.dtype).eps ** 0.5
        self._start, self._slope, self._steps = start, 100 * root, 0
        self._rounding = root * norm(start.r)  # a smaller residual may be mere rounding error
        self._kept: tuple[Array, Array] | None = None  # x and its true residual

    def follow(self, slope: float) -> bool:
        """Record the current slope, and return whether the updated residual is still accurate."""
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
        """Restore the saved iterate, unless the residual has fallen since it was saved.

        Raises `Stagnation` if the restored residual is more than rounding error.
        """
        if self._kept is None:
            return
        (kept, residual), x = self._kept, self._start.x
        if norm(self._residual_of(x)) < 0.9 * norm(residual):
            return
        x[:] = kept
        if self._start.preconditioner is None:  # x's null component is then along the residual
            shortest = x - residual * (dot(residual, x) / dot(residual, residual)).astype(x.dtype)
            if norm(self._residual_of(shortest)) <= 1.0001 * norm(residual):
                x[:] = shortest
        if norm(residual) > self._rounding:
            raise Stagnation

    def _residual_of(self, x: Array) -> Array:
        """Return the true residual of ``x``, computed from that of the saved iterate."""
        assert self._kept is not None
        kept, residual = self._kept
        moved: Array = residual - self._start.a(x - kept)
        return moved
