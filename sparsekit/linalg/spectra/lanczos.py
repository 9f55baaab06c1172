"""A few eigenpairs of a Hermitian operator, by thick-restart Lanczos (Wu and Simon, 2000).

Each step takes one product, and O(n) work per basis vector for full reorthogonalisation.

A Krylov space holds only one vector of each eigenspace, so a run can miss copies of a repeated
eigenvalue. Converged pairs are therefore *locked*: later runs stay orthogonal to them. A cheap
probe from a new random vector then tests whether a better eigenvalue remains, and if one may, the
method runs again.

Every Ritz value has a rounding error proportional to the largest. So wanted values that are far
larger than the rest are locked first, and the rest are left to the next run.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from sparsekit.linalg.iterative.basis import lanczos_step, orthonormalise
from sparsekit.linalg.operators import Operator, random_vector
from sparsekit.linalg.reporting import Report
from sparsekit.storage.arrays import Array, require_memory
from sparsekit_kernels.cpu.solvers.vectors import axpby, gemv, norm
from sparsekit_kernels.runtime.buffers import empty

_MISS_CHANCE = 1e-5  # the accepted probability that the probe overlooks a repeated eigenvalue
_START_NOISE = 1e-2  # added to the user's v0, which may be orthogonal to a wanted eigenvector
_MIN_BASIS = 24
_MIN_STEPS = 16  # before the first convergence test, so that Ritz values span the spectrum
_POWER_STEPS = 2
_MAX_UNTHREADED_EIGH = 25  # rows, above which LAPACK divides and conquers with matrix products
_MAX_CUBE_PER_ITEM = 500  # of that size, for each item of a basis vector
_COPY_SPREAD = 1e-11  # how far the rounding in a factorisation may split a repeated eigenvalue
_PLAIN_RESTARTS = 3  # after which such copies are no longer told apart


@dataclass
class Search:
    """Which eigenpairs are wanted, and the limits of the search, as given to `eigsh`."""

    count: int
    which: str
    tolerance: float
    basis_size: int | None
    restarts: int
    start: Array | None
    rng: np.random.Generator
    may_be_inverse: bool = True  # so that tiny Ritz values may stand for huge eigenvalues

    def ranked(self, values: Array) -> Array:
        """Return the indices that sort ``values`` from the most wanted to the least."""
        sizes = np.abs(values) if self.which[1] == "M" else values
        return np.argsort(-sizes if self.which[0] == "L" else sizes, kind="stable")


def no_convergence(message: str, values: Array, vectors: Array) -> Exception:
    """Return SciPy's ``ArpackNoConvergence`` with our message and the pairs that converged."""
    error: Exception = scipy.sparse.linalg.ArpackNoConvergence(message, values, vectors)
    error.args = (message,)
    return error


def _small_eigh(lower: Array, length: int) -> tuple[Array, Array]:
    """Return the eigenpairs of a projected matrix, whose basis vectors have this length.

    NumPy's routine wakes BLAS's threads, which then spin on the cores that ours need. LAPACK's
    routine for bands only rotates, and its greater time is nothing beside that of long vectors.
    """
    size = len(lower)
    if size > _MAX_UNTHREADED_EIGH and size**3 < _MAX_CUBE_PER_ITEM * length:
        columns = np.arange(size)
        bands = lower[np.minimum(columns[:, None] + columns, size - 1), columns]
        values, vectors, failure = scipy.linalg.lapack.dsbev(bands, lower=1)
        if not failure:
            return values, vectors
    return np.linalg.eigh(lower)


def _gather_residual(
    values: Array, rotation: Array, order: Array, last: int
) -> tuple[Array, float]:
    """Mix the Ritz vectors of the copies of value ``last``, so that one has all their residual.

    If more copies exist than are wanted, rounding brings in ever new ones, which spoil those that
    have converged. Also return the spread of the copies, which is the residual of the others.
    """
    copies = order[np.abs(values[order] - values[last]) <= _COPY_SPREAD * abs(values[last])]
    if copies[-1] == last:
        return rotation, 0.0
    reflection = np.linalg.qr(rotation[-1, copies, None], "complete")[0]
    mixed = rotation.copy()
    mixed[:, copies] = rotation[:, copies] @ reflection[:, ::-1]
    return mixed, float(np.ptp(values[copies]))


class Lanczos:
    """A search on ``operator``, which is Hermitian in the inner product ``dot(x, metric(y))``.

    The search is for one end of the spectrum, among the vectors that are orthogonal to the rows of
    ``excluded``. After `run`, ``values`` and the rows of ``vectors`` are the pairs, best first.
    """

    def __init__(
        self,
        operator: Operator,
        metric: Operator | None,
        search: Search,
        report: Report,
        excluded: Array | None = None,
    ) -> None:
        self._operator, self._metric, self._search, self._report = operator, metric, search, report
        self._length, self._dtype = operator.shape[0], operator.dtype
        self._eps = float(np.finfo(self._dtype).eps)
        self._steps, self._norm = 0, 0.0  # the largest Ritz value of the latest run
        self._spread = 0.0  # of the values that were taken for copies of one
        self.values, self.vectors = np.empty(0), np.empty((0, self._length), self._dtype)
        self._excluded = self.vectors if excluded is None else excluded

    def run(self) -> bool:
        """Find the pairs, and return whether all of them converged."""
        search, start = self._search, self._search.start
        while True:
            known = self.values
            # One more copy of each better eigenvalue can displace at most half of the pairs.
            count = min(
                search.count - len(known) or max(search.count // 2, 1), self._free_dimensions
            )
            values, vectors, has_converged = self._iterate(count, start)
            start = None
            values = np.concatenate([known, values])
            best = search.ranked(values)[: search.count]
            self.values, self.vectors = values[best], np.vstack([self.vectors, vectors])[best]
            if not has_converged or not self._free_dimensions:
                return has_converged
            if len(known) == search.count and self._are_close(self.values, known).all():
                return True
            if len(self.values) == search.count and not self._may_miss_copies():
                return True

    def powered(self, vectors: Array, locked: Array) -> tuple[Array, Array]:
        """Take one step of subspace iteration, keeping ``vectors`` orthogonal to ``locked``.

        This damps their components along eigenvectors of smaller magnitude. Return the new
        orthonormal vectors, and their norms before normalisation.
        """
        rows, lengths = np.vstack([locked, vectors]), []
        for row in range(len(locked), len(rows)):
            rows[row] = self._operator(rows[row])
            lengths.append(self._orthonormalise(rows[row], rows[:row]))
        return rows[len(locked) :], np.array(lengths)

    @property
    def _free_dimensions(self) -> int:
        """Return the dimension of the space orthogonal to the locked vectors."""
        return self._length - self._locked

    @property
    def _locked(self) -> int:
        """Return the number of locked and excluded vectors."""
        return len(self.values) + len(self._excluded)

    def _iterate(self, count: int, start: Array | None) -> tuple[Array, Array, bool]:
        """Run restarted Lanczos for up to ``count`` pairs orthogonal to the locked vectors.

        Return their values and vectors, and whether they converged within the limit on restarts.
        """
        search, locked = self._search, self._locked
        size = min(
            max(search.basis_size or max(2 * count + 8, _MIN_BASIS), count + 2),
            self._free_dimensions,
        )
        require_memory((locked + size + 1) * self._length * self._dtype.itemsize, "the basis")
        rows = empty((locked + size + 1, self._length), self._dtype)
        np.concatenate([self.vectors, self._excluded], out=rows[:locked])
        basis, projected = rows[locked:], np.zeros((size + 1, size + 1))
        self._randomise(rows, locked, start)
        kept, first_check, between_checks = 0, max(count + 1, _MIN_STEPS), 2 + count // 5
        for restart in range(search.restarts):
            for step in range(kept, size):
                projected[step, step], coupling = self._extend(rows, locked + step, projected[step])
                projected[step + 1, step], filled = coupling, step + 1
                if filled < size and (filled < first_check or (size - filled) % between_checks):
                    continue
                values, rotation = _small_eigh(projected[:filled, :filled], self._length)
                order = search.ranked(values)
                wanted = self._resolved(values, order[:count])
                mixed, spread = rotation, 0.0
                if restart >= _PLAIN_RESTARTS:
                    mixed, spread = _gather_residual(values, rotation, order, wanted[-1])
                is_done = self._has_converged(values, np.abs(coupling * mixed[-1]), wanted)
                if is_done.all():
                    self._spread = max(self._spread, spread)
                    vectors = self._ritz_vectors(basis, mixed[:, wanted])
                    return *self._purified(values, wanted, vectors, rows[:locked], count), True
            # Restart from the best Ritz vectors. Each is coupled to the newest vector alone.
            kept = min(count + (size - count) * 2 // 5, size - 1)
            chosen = order[:kept]
            basis[:kept], basis[kept] = self._ritz_vectors(basis, rotation[:, chosen]), basis[size]
            projected[:] = 0
            projected[range(kept), range(kept)] = values[chosen]
            projected[kept, :kept] = coupling * rotation[-1, chosen]
        is_done = self._has_converged(values, np.abs(coupling * rotation[-1]), wanted)
        return values[wanted][is_done], basis[: len(wanted)][is_done], False

    def _purified(
        self, values: Array, wanted: Array, vectors: Array, locked: Array, count: int
    ) -> tuple[Array, Array]:
        """Return converged pairs, cleaned of errors that huge eigenvalues would magnify."""
        found, sizes = values[wanted], np.abs(values)
        has_tiny = sizes.min() < self._eps ** (2 / 3) * sizes.max()
        has_gap = len(found) < count or (has_tiny and self._search.may_be_inverse)
        below = np.delete(sizes, wanted).max(initial=self._eps ** (1 / 3) * sizes.max())
        if has_gap and sizes[wanted].min() > below:
            powers = vectors
            for _ in range(_POWER_STEPS):
                powers, lengths = self.powered(powers, locked)
            # The inverse of a singular matrix is so inexact that it has spurious huge Ritz values.
            if (is_true := lengths > sizes[wanted] / 100).any():
                found, vectors = found[is_true], powers[is_true]
        for vector in vectors if len(locked) else ():
            self._orthonormalise(vector, locked)
        return found, vectors

    def _extend(self, rows: Array, last: int, couplings: Array) -> tuple[float, float]:
        """Compute the basis vector after row ``last``, and return its ``alpha`` and ``beta``."""
        vector, new, step = rows[last], rows[last + 1], last - self._locked
        self._operator.apply(vector, new)
        self._steps += 1
        beta, previous = couplings[step - 1] * (step > 0), rows[max(last - 1, 0)]
        diagonal = lanczos_step(new, self._weighted(vector), vector, beta, previous)
        if step > 1 and couplings[: step - 1].any():  # just after a restart
            gemv(new, -couplings[: step - 1], rows[last - step : last - 1], adds=True)
        coupling = self._orthonormalise(new, rows[: last + 1])
        if not np.isfinite(diagonal + coupling):
            raise np.linalg.LinAlgError("a product gave NaN or infinity; check or scale the matrix")
        if last + 1 == self._length:
            return diagonal, 0.0
        if not coupling:  # the Krylov space is invariant, so continue from a random vector
            self._randomise(rows, last + 1)
        return diagonal, coupling

    def _randomise(self, rows: Array, row: int, start: Array | None = None) -> None:
        """Set a row to a random vector, or a perturbed ``start``, orthonormal to earlier rows."""
        vector = rows[row]
        vector[:] = random_vector(self._search.rng, self._length, self._dtype)
        if start is not None:
            start = start.astype(self._dtype, copy=False)
            axpby(vector, 1 / norm(start), start, _START_NOISE / norm(vector), vector)
        if not self._orthonormalise(vector, rows[:row]):
            raise np.linalg.LinAlgError("M is not positive definite; check it, or lower k and ncv")

    def _orthonormalise(self, vector: Array, basis: Array) -> float:
        """Orthonormalise in the metric, and return the remainder's norm; 0 if there is none."""
        return orthonormalise(vector, basis, self._metric)[1]

    def _weighted(self, vector: Array) -> Array:
        """Return the product of the metric with ``vector``."""
        return self._metric(vector) if self._metric else vector

    def _ritz_vectors(self, basis: Array, rotation: Array) -> Array:
        """Return the Ritz vectors whose coordinates in ``basis`` are ``rotation``'s columns."""
        vectors = empty((rotation.shape[1], self._length), self._dtype)
        gemv(vectors, rotation.T, basis[: len(rotation)])
        return vectors

    def _has_converged(self, values: Array, errors: Array, wanted: Array) -> Array:
        """Return for each wanted value whether its estimated residual is small enough."""
        self._norm = largest = np.abs(values).max()
        floor = self._eps * largest
        if np.count_nonzero(np.abs(values) > largest * (1 - self._eps ** (1 / 3))) > 2:
            # In a tight cluster, rounding errors accumulate with the number of steps.
            floor *= np.where(np.abs(values[wanted]) > largest / 2, self._steps, 1)
        self._report(self._steps, errors[wanted].max() / (largest or 1))
        limits = np.maximum(self._search.tolerance * np.abs(values[wanted]), floor)
        is_done: Array = errors[wanted] <= limits
        return is_done

    def _resolved(self, values: Array, wanted: Array) -> Array:
        """Cut ``wanted`` off at the first value lost in the rounding error of an earlier one."""
        sizes = np.abs(values[wanted])
        is_lost = sizes < self._eps ** (1 / 3) * np.maximum.accumulate(sizes)
        return wanted[: np.argmax(is_lost)] if is_lost.any() else wanted

    def _are_close(self, values: Array, others: Array) -> Array:
        """Return for each pair of values whether they rank equally, within their errors."""
        sizes = np.abs(values)
        gaps = np.abs(sizes - np.abs(others) if self._search.which[1] == "M" else values - others)
        scale = np.maximum(sizes, self._norm)
        errors = self._search.tolerance * sizes + 100 * self._eps * scale + 2 * self._spread
        are_close: Array = gaps <= errors
        return are_close

    def _edge(self, values: Array) -> float | None:
        """Return the bound beyond which a missed eigenvalue would change the result, or None.

        It lies just short of the last value that is strictly better than the worst one.
        """
        better = values[~self._are_close(values, values[-1])] if len(values) else values
        return better[-1] + (values[-1] - better[-1]) / 10 if len(better) else None

    def _may_miss_copies(self) -> bool:
        """Return whether a copy of a repeated eigenvalue may be missing from the result."""
        which, values = self._search.which, self.values
        if which[1] == "A":
            bounds = [(self._edge(values), 1 if which == "LA" else -1)]
        elif (edge := self._edge(np.abs(values))) is None:
            bounds = []
        else:  # for "SM", the probe is conclusive only if no eigenvalue is negative
            bounds = [(edge, 1), (-edge, -1)] if which == "LM" else [(edge, -1)]
        bounds = [(edge, side) for edge, side in bounds if edge is not None]
        return bool(bounds) and not self._is_within(*map(np.array, zip(*bounds, strict=True)))

    def _is_within(self, edges: Array, sides: Array) -> bool:
        """Test that no unlocked eigenvalue lies above an edge of side 1, or below one of side -1.

        Each Lanczos vector is ``p(A) @ start`` for a polynomial ``p``, and has length 1. So the
        start's component along an eigenvector is at most ``1 / p(eigenvalue)``. Beyond an edge that
        no Ritz value has crossed, ``p`` only grows. Once it is large at the edge, an eigenvalue
        there would need a component that is improbably small for a random vector.
        """
        locked = self._locked
        rows = np.vstack([self.vectors, self._excluded, self.vectors[:1]])
        self._randomise(rows, locked)
        vector, previous, new = rows[locked], np.zeros_like(rows[0]), np.empty_like(rows[0])
        growth, former, coupling = np.ones(len(edges)), np.zeros(len(edges)), 0.0
        enough = np.sqrt(self._length) / _MISS_CHANCE
        for _ in range(2 * self._steps):
            self._operator.apply(vector, new)
            diagonal = lanczos_step(new, self._weighted(vector), vector, coupling, previous)
            growth, former = sides * (edges - diagonal) * growth - coupling * former, growth
            if not (growth > 0).all():
                return False
            coupling = self._orthonormalise(new, rows[:locked])
            if (growth >= enough * coupling).all():
                return True
            is_open = growth < enough * coupling
            edges, sides, former = edges[is_open], sides[is_open], former[is_open]
            growth = growth[is_open] / coupling
            previous, vector, new = vector, new, previous
        return False
