"""What the factors of a matrix would cost, and so how long an iteration may stall in their place.

An ordering gives the cost exactly, but on a large solid it takes as long as the whole iteration. A
breadth-first search gives it cheaply for a mesh, and far too high for a network. So the search
decides whether to iterate, and the ordering is consulted once the iteration is slow.
"""

import functools

import numpy as np

from sparsekit.linalg.direct.factors import analyser_for
from sparsekit.linalg.direct.inverse import MAX_FRONT_WIDTH, front_width
from sparsekit.linalg.direct.scaling import ScaledMatrix

# An iteration that works takes about as long as this many flops of a factorisation, for each entry.
ITERATION_FLOPS_PER_ENTRY = 40_000
LONG_PATIENCE = 2000  # steps for each digit, where no other method is left

_FLOPS_PER_CUBED_WIDTH = 0.4
_LEAST_PATIENCE = 15  # steps for each digit
_STEPS_PER_ITERATION = 8  # of patience, for factors that cost as much as an iteration that works
_STEPS_PER_ORDERING = 50  # that take about as long


class Forecast:
    """Predicts the cost of a matrix's factors, in units of one iteration that works."""

    def __init__(self, system: ScaledMatrix) -> None:
        self._system = system

    @functools.cached_property
    def cost(self) -> float:
        """The cost by an ordering, unless the graph is so wide that even that would be slow."""
        by_width = self._in_iterations(_FLOPS_PER_CUBED_WIDTH * self._width**3)
        return self._cost_by_ordering if by_width <= self._sides else by_width

    @property
    def is_vast(self) -> bool:
        """Whether the factors seem too large to fall back on."""
        return self._width > MAX_FRONT_WIDTH

    def is_hopeless(self, steps: int) -> bool:
        """Return whether the factors beat an iteration that has gained no digit in ``steps``."""
        if steps <= _LEAST_PATIENCE:
            return False
        cost = self.cost if steps <= _STEPS_PER_ORDERING else min(self.cost, self._cost_by_ordering)
        return steps > min(_STEPS_PER_ITERATION * cost, LONG_PATIENCE)

    @functools.cached_property
    def _width(self) -> int:
        """The estimated size of the largest front."""
        a = self._system.matrix
        width = front_width(a)
        if not self._system.symmetry:
            return width
        # A tree has wide levels and no fill, and each further edge adds at most one to a separator.
        degrees = np.diff(a.pattern.indptr) - 1
        cycles = int(degrees.sum()) // 2 - int(np.count_nonzero(degrees > 0)) + 1
        return min(width, max(cycles, 0) + 1)

    @functools.cached_property
    def _cost_by_ordering(self) -> float:
        """The cost that an ordering shows. The factorisation reuses that ordering."""
        return self._in_iterations(analyser_for(self._system).first_ordering()[1].tree.flops)

    @property
    def _sides(self) -> int:
        """The number of triangles that the factorisation computes."""
        return 1 if self._system.symmetry else 2

    def _in_iterations(self, flops: float) -> float:
        """Return the cost of factors that take ``flops`` for each triangle."""
        entries = max(self._system.matrix.pattern.nnz, 1)
        return self._sides * flops / (ITERATION_FLOPS_PER_ENTRY * entries)
