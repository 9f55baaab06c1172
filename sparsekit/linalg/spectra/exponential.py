"""The product of a matrix exponential with vectors (Al-Mohy and Higham, 2011).

The time is cut into steps of bounded norm, and each sums a truncated Taylor series. The number of
products is proportional to the norm of the matrix.
"""

import math

import numpy as np
import scipy

from sparsekit.dispatch.operands import named_data_of, refuse_own_ufuncs
from sparsekit.linalg.arguments import (
    MatrixLike,
    OperatorLike,
    as_constant_columns,
    as_limit,
    as_operator,
    refuse_tracked,
    require_finite,
    solver,
    working_dtype,
)
from sparsekit.linalg.matrices import diagonal_matrix, diagonal_of, sum_of
from sparsekit.linalg.operators import Matrix, Operator, Shifted, exported
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import SparseBase
from sparsekit_kernels.cpu.solvers.vectors import axpby, axpby_norm

MAX_STEPS = 10**7

_MAX_TERMS = 55
# The largest norm of one step, by the dtype's bits, for which _MAX_TERMS reach double precision;
# single precision takes shorter steps, since it has fewer digits to lose where terms cancel.
_STEP_NORM = {64: 9.9, 32: 3.5}
_MAX_POWER = 8


@solver
def expm_multiply(
    A: OperatorLike,
    B: MatrixLike,
    start: float | None = None,
    stop: float | None = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: complex | None = None,
) -> Array:
    """Return ``expm(A) @ B`` without forming ``expm(A)``. The work grows with the norm of ``A``.

    Parameters
    ----------
    A : matrix or linear operator, shape (n, n)
    B : shape (n,) or (n, k)
    start, stop, num, endpoint : optional
        Stack ``expm(t * A) @ B`` for each ``t`` of `numpy.linspace` with these arguments.
    traceA : number, optional
        The trace of a linear operator, which saves work. That of a matrix is computed.

    Returns
    -------
    An ndarray, also for a sparse ``B``.

    Examples
    --------
    >>> turn = sk.from_dense([[0.0, -np.pi / 2], [np.pi / 2, 0.0]])
    >>> sk.linalg.expm_multiply(turn, [1.0, 0.0]).round(12) + 0
    array([0., 1.])
    """
    a = as_operator("A", A)
    refuse_tracked("B", B)
    refuse_own_ufuncs("B", B)
    data = named_data_of("B", B)
    cells = data.coalesced.to_array() if isinstance(data, SparseBase) else data
    state = as_constant_columns("B", cells, a.shape[0])
    dtype = working_dtype(a, state)
    propagator, state = _Propagator(a.astype(dtype), traceA), np.array(state, dtype, order="C")
    if all(one is None for one in (start, stop, num, endpoint)):
        return propagator.advance(state, 1.0)
    if start is None or stop is None or not math.isfinite(stop - start):
        raise ValueError(f"start and stop must both be finite, not {start} and {stop}")
    count = as_limit("num", num, 50)
    require_memory(count * max(state.nbytes, 8), f"a result at {count:,} times")
    times = np.linspace(start, stop, count, endpoint is None or bool(endpoint))
    states = np.empty((count, *state.shape), dtype)
    # Step away from time 0 only: stepping back would amplify rounding errors in decayed modes.
    for side in (times >= 0, times < 0):
        now, current = 0.0, state.copy()
        for at in sorted(np.flatnonzero(side), key=lambda at: abs(times[at])):
            states[at], now = propagator.advance(current, times[at] - now), times[at]
    return states


class _Propagator:
    """Applies ``expm(t * A)``.

    The mean of the diagonal is subtracted to reduce the norm, and restored as a scalar factor.
    """

    def __init__(self, a: Operator, trace: complex | None) -> None:
        size = max(a.shape[0], 1)
        if isinstance(a, Matrix):
            require_finite("A", a.sparse.unordered_values)
            self._mean: complex = diagonal_of(a.sparse).sum() / size
            shift = diagonal_matrix(np.full(a.shape[0], -self._mean, a.dtype))
            self._a: Operator = Matrix(sum_of(a.sparse, shift)) if self._mean else a
        else:
            self._mean = (trace or 0) / size if a.dtype.kind == "c" else (trace or 0).real / size
            self._a = Shifted(a, self._mean)
        self._norm = _effective_norm(self._a) if a.shape[0] else 0.0

    def advance(self, state: Array, time: float) -> Array:
        """Overwrite ``state`` with ``expm(time * A) @ state``, and return it."""
        limits = np.finfo(state.dtype)
        length = abs(time) * self._norm / _STEP_NORM[limits.bits]
        if not length <= MAX_STEPS:
            raise ValueError(
                f"the norm of A is {self._norm:.1e}, which takes over {MAX_STEPS:,} steps; for so "
                "stiff a problem, take implicit steps with linalg.solve"
            )
        steps = math.ceil(length) or 1
        term, new = np.empty_like(state), np.empty_like(state)
        for _ in range(steps if state.size and time else 0):
            term[...], small_terms = state, 0
            for power in range(1, _MAX_TERMS + 1):
                if state.ndim == 1 or isinstance(self._a, Matrix):
                    self._a.apply(term, new)
                else:
                    new[...] = self._a.apply_to_columns(term)
                size = axpby_norm(term, time / steps / power, new)
                is_small = not size > limits.eps / 4 * axpby_norm(state, 1, state, 1, term)
                if is_small and state.ndim == 2:  # a large column or a NaN may hide the others
                    is_small = not (_column_sizes(term) > limits.eps * _column_sizes(state)).any()
                small_terms = small_terms + 1 if is_small else 0
                if small_terms == 2:
                    break
            axpby(state, np.exp(self._mean * time / steps), state)
        return state


def _column_sizes(columns: Array) -> Array:
    """Return the sum of the magnitudes in each column."""
    sizes: Array = np.einsum("ij->j", np.abs(columns))  # far faster than sum() on a few columns
    return sizes


def _effective_norm(a: Operator) -> float:
    """Estimate the growth rate of the Taylor terms, from ``norm(A**p) ** (1 / p)`` for small p.

    That is far below the norm of ``A`` if a few rows are dense. An operator gets its 1-norm.
    """
    if not isinstance(a, Matrix):
        return float(scipy.sparse.linalg.onenormest(exported(a), t=1))
    sizes = Matrix(a.sparse.mapped(lambda values: np.abs(values).astype(float), np.float64(0)))
    vector, logarithm, roots = np.ones(a.shape[0]), 0.0, []
    for power in range(1, _MAX_POWER + 2):
        vector = sizes(vector)
        largest = vector.max()
        if not 0 < largest < np.inf:
            return float(largest)
        vector /= largest
        logarithm += math.log(largest)
        roots.append(math.exp(logarithm / power))
    return min(map(max, roots, roots[1:]))
