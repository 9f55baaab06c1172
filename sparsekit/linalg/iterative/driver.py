"""The driver of every Krylov method for ``A x = b``. It alone decides whether a solve converged.

A method is a generator that updates ``x``, yields its estimate of the residual norm after each
step, and returns when that meets the goal. Rounding makes the estimate drift, so the driver then
computes the true residual, and restarts the method from there if it is still too large.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sparsekit.linalg.operators import Operator
from sparsekit.linalg.reporting import Report, silent
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import axpby, norm
from sparsekit_kernels.runtime.buffers import empty

_MAX_IDLE_RESTARTS = 3
_LEAST_PROGRESS = 0.9999  # a restart is idle unless it cuts the best residual by this factor


class Breakdown(Exception):
    """Raised by a method that cannot take its next step. The message says why."""


class Stagnation(Exception):
    """Raised by a method when no further step can improve ``x``."""


class Start(NamedTuple):
    """A method's initial state. The method updates ``x``, and may overwrite the residual ``r``."""

    a: Operator
    preconditioner: Operator | None
    x: Array
    r: Array
    goal: float
    steps: int  # the iteration limit

    def vectors(self, count: int) -> list[Array]:
        """Allocate ``count`` uninitialised work vectors like ``x``."""
        return [empty(len(self.x), self.x.dtype) for _ in range(count)]


Method: TypeAlias = Callable[[Start], Iterator[float]]


class Outcome(NamedTuple):
    """The result of an iterative solve. ``failure`` is None, or the reason why it stopped early."""

    x: Array
    steps: int
    residual: float  # norm(b - A @ x) / norm(b), recomputed from x
    failure: str | None = None
    has_broken_down: bool = False
    has_stagnated: bool = False

    @property
    def info(self) -> int:
        """Return SciPy's status: 0 on success, -1 after a breakdown, else the number of steps."""
        return 0 if self.failure is None else -1 if self.has_broken_down else max(self.steps, 1)


@dataclass
class Iteration:
    """A Krylov method with its stopping criteria and callbacks.

    ``after_step`` and ``after_start`` get a copy of ``x`` after each step and each run of the
    method. ``is_hopeless`` gets the number of steps since the residual last fell tenfold, and can
    make the solve fail.
    """

    method: Method
    rtol: float
    atol: float
    max_steps: int
    report: Report = silent
    after_step: Callable[[Array], object] | None = None
    after_start: Callable[[Array], object] | None = None
    is_hopeless: Callable[[int], bool] | None = None

    def solve(
        self, a: Operator, preconditioner: Operator | None, b: Array, x0: Array | None = None
    ) -> Outcome:
        """Solve ``a @ x == b`` from ``x0``. Both vectors have a's dtype, and are not modified."""
        size = norm(b)
        if not size:
            return Outcome(np.zeros_like(b), 0, 0.0)
        if not np.isfinite(size):
            return Outcome(np.full_like(b, np.nan), 0, np.nan, "b contains NaN or infinity", True)
        # Scaling by a power of two is exact, and keeps the inner products from overflowing.
        widest = np.finfo(b.dtype).maxexp - 2
        scale = 2.0 ** int(np.clip(np.frexp(size)[1], -widest, widest))
        scaled, x, r = (empty(len(b), b.dtype) for _ in range(3))
        axpby(scaled, 1 / scale, b)
        if x0 is None:
            x[:], r[:] = 0, scaled
        else:
            axpby(x, 1 / scale, x0)
            a.residual(scaled, x, r)
        size /= scale
        goal, eps = max(self.rtol * size, self.atol / scale), np.finfo(b.dtype).eps

        steps, idle, best, breakdown, is_stuck = 0, 0, np.inf, None, False
        milestone, steps_at_milestone = float(norm(r)), 0
        while not (residual := norm(r)) <= goal:
            idle = 0 if residual < _LEAST_PROGRESS * best else idle + 1
            best = min(best, residual)
            if not np.isfinite(residual):
                breakdown = "the residual is NaN or infinite"
            is_stuck |= idle == _MAX_IDLE_RESTARTS
            if breakdown or steps == self.max_steps or is_stuck:
                stop = "maxiter was reached" if steps == self.max_steps else "the residual stalled"
                flags = bool(breakdown), is_stuck
                return Outcome(x * scale, steps, residual / size, breakdown or stop, *flags)
            # After an idle restart, aim lower, to allow for the drift of the estimate.
            aim = max(goal / 2**idle, eps * residual)
            start = Start(a, preconditioner, x, r, aim, self.max_steps - steps)
            try:
                for estimate in self.method(start):
                    steps += 1
                    self.report(steps, estimate / size)
                    if self.after_step:
                        self.after_step(x * scale)
                    if not estimate < residual / eps:
                        raise Breakdown("the residual diverges")
                    # The residual may grow at first, so progress is measured from its peak.
                    if estimate <= milestone / 10:
                        milestone, steps_at_milestone = estimate, steps
                    elif not steps_at_milestone:
                        milestone = max(milestone, estimate)
                    if self.is_hopeless and self.is_hopeless(steps - steps_at_milestone):
                        raise Breakdown("the residual falls too slowly")
            except Breakdown as error:
                breakdown = str(error)
            except Stagnation:
                is_stuck = True
            if self.after_start:
                self.after_start(x * scale)
            a.residual(scaled, x, r)
        length = float(norm(x)) * scale
        axpby(x, scale, x)
        if not np.isfinite(norm(x)) or (steps and length < np.finfo(b.dtype).tiny):
            return Outcome(x, steps, np.nan, "the solution overflows or underflows", True)
        return Outcome(x, steps, residual / size)
