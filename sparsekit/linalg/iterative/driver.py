"""The loop around every Krylov method for ``A x = b``, which alone decides on success.

A method is a generator. It improves ``x``, yields its estimate of the residual after each step,
and returns when that meets the goal. Rounding lets such an estimate drift, so the loop then
computes the true residual, and starts the method again from there if it falls short.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsekit.linalg.operators import Operator
from sparsekit.linalg.reporting import Report, silent
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import axpby, norm
from sparsekit_kernels.runtime.buffers import empty

_MAX_IDLE_STARTS = 3
_LEAST_PROGRESS = 0.9999  # a start that leaves more of the best residual so far is idle


class Breakdown(Exception):
    """A method cannot take its next step. The message says why."""


class Stagnation(Exception):
    """A method has left ``x`` at a point that no further step can improve."""


class Start(NamedTuple):
    """What a method starts from. It updates ``x``, and may overwrite its residual ``r``."""

    a: Operator
    preconditioner: Operator | None
    x: Array
    r: Array
    goal: Any
    steps: int  # the most that it may take

    def vectors(self, count: int) -> list[Array]:
        return [empty(len(self.x), self.x.dtype) for _ in range(count)]


Method: TypeAlias = Callable[[Start], Iterator[Any]]


class Outcome(NamedTuple):
    x: Array
    steps: int
    residual: float  # the true one, relative to b
    failure: str | None = None
    has_broken_down: bool = False
    has_stagnated: bool = False

    @property
    def info(self) -> int:
        """SciPy's code."""
        return 0 if self.failure is None else -1 if self.has_broken_down else max(self.steps, 1)


@dataclass
class Iteration:
    """A method, and when it stops. ``after_step`` and ``after_start`` get a copy of ``x``.

    With ``patience``, it gives up once that many steps have not cut the residual tenfold.
    """

    method: Method
    rtol: float
    atol: float
    max_steps: int
    report: Report = silent
    after_step: Callable[[Array], object] | None = None
    after_start: Callable[[Array], object] | None = None
    patience: int | None = None

    def solve(
        self, a: Operator, preconditioner: Operator | None, b: Array, x0: Array | None = None
    ) -> Outcome:
        """For vectors of the dtype of the operators, which are left as they are."""
        size = norm(b)
        if not size:
            return Outcome(np.zeros_like(b), 0, 0.0)
        if not np.isfinite(size):
            return Outcome(np.full_like(b, np.nan), 0, np.nan, "b contains NaN or infinity", True)
        # A power of two changes no digit, and keeps the inner products in range.
        widest = np.finfo(b.dtype).maxexp - 2
        unit = 2.0 ** int(np.clip(np.frexp(size)[1], -widest, widest))
        scaled, x, r = (empty(len(b), b.dtype) for _ in range(3))
        axpby(scaled, 1 / unit, b)
        if x0 is None:
            x[:], r[:] = 0, scaled
        else:
            axpby(x, 1 / unit, x0)
            a.residual(scaled, x, r)
        size /= unit
        goal, eps = max(self.rtol * size, self.atol / unit), np.finfo(b.dtype).eps

        steps, idle, best, breakdown, is_stuck = 0, 0, np.inf, None, False
        milestone, steps_at_milestone = norm(r), 0
        while not (residual := norm(r)) <= goal:
            idle = 0 if residual < _LEAST_PROGRESS * best else idle + 1
            best = min(best, residual)
            if not np.isfinite(residual):
                breakdown = "the residual is NaN or infinite"
            is_stuck |= idle == _MAX_IDLE_STARTS
            if breakdown or steps == self.max_steps or is_stuck:
                stop = "the steps ran out" if steps == self.max_steps else "the residual stagnates"
                flags = bool(breakdown), is_stuck
                return Outcome(x * unit, steps, residual / size, breakdown or stop, *flags)
            # After an idle start, a margin is left for the drift.
            aim = max(goal / 2**idle, eps * residual)
            start = Start(a, preconditioner, x, r, aim, self.max_steps - steps)
            try:
                for estimate in self.method(start):
                    steps += 1
                    self.report(steps, estimate / size)
                    if self.after_step:
                        self.after_step(x * unit)
                    if not estimate < residual / eps:
                        raise Breakdown("the residual diverges")
                    # The residual may rise at first, and then it must fall from its peak.
                    if estimate <= milestone / 10:
                        milestone, steps_at_milestone = estimate, steps
                    elif not steps_at_milestone:
                        milestone = max(milestone, estimate)
                    if self.patience and steps - steps_at_milestone > self.patience:
                        raise Breakdown("the residual falls too slowly")
            except Breakdown as error:
                breakdown = str(error)
            except Stagnation:
                is_stuck = True
            if self.after_start:
                self.after_start(x * unit)
            a.residual(scaled, x, r)
        length = float(norm(x)) * unit
        axpby(x, unit, x)
        if not np.isfinite(norm(x)) or (steps and length < np.finfo(b.dtype).tiny):
            return Outcome(x, steps, np.nan, "the solution overflows or underflows", True)
        return Outcome(x, steps, residual / size)
