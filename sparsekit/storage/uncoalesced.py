"""Coordinates as a user gave them: in any order, and possibly with duplicates."""

import numpy as np

from sparsekit.storage.arrays import Array, Shape, frozen
from sparsekit.storage.cache import SORT_ORDER, SUM_PLAN, UPLOADED, Cache
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import backend_of
from sparsekit_kernels.cpu.structure.compress import runs_of_members
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.csr import CsrMatrix


class UncoalescedPattern:
    """Unsorted coordinates. They are sorted once, and the order is reused for all values."""

    def __init__(self, shape: Shape, coords: Array) -> None:
        """Take ownership of unchecked coordinates, of shape (axes, entries)."""
        self.shape, self.cache = shape, Cache()
        self.coords = frozen(np.asarray(coords, coordinate_dtype(shape), "C"))

    def _sort(self) -> tuple[Pattern, CsrMatrix]:
        coords, order, starts = group(self.coords, self.shape)
        return Pattern.from_coords(self.shape, coords), CsrMatrix(starts, order, len(order))

    @property
    def pattern(self) -> Pattern:
        """The sorted pattern without duplicates."""
        return self.cache.fetch(SORT_ORDER, self._sort)[0]

    @property
    def runs(self) -> CsrMatrix:
        """Row ``i`` lists our entries that lie in entry ``i`` of `pattern`."""
        return self.cache.fetch(SORT_ORDER, self._sort)[1]

    def summed(self, values: Array) -> Array:
        """Return the entries' values, summed over the duplicates of each cell."""
        backend = backend_of(values)
        plan = self.cache.fetch(SUM_PLAN, lambda: backend.plan_sums(self.runs), backend)
        return plan.sum(values)

    def spread(self, values: Array) -> Array:
        """Repeat each cell's value for each of its duplicates: the adjoint of `summed`."""
        backend = backend_of(values)
        cells = self.cache.fetch(
            UPLOADED, lambda: backend.upload(runs_of_members(self.runs)), backend
        )
        return backend.gather(values, cells)

    def averaged(self, values: Array) -> Array:
        """Return the entries' values, averaged over the duplicates of each cell."""
        backend = backend_of(values)
        counts = np.diff(self.runs.indptr).reshape(-1, *[1] * (values.ndim - 1))
        means = backend.apply(np.divide, self.summed(values), backend.upload(counts))
        return backend.contiguous(means, values.dtype)
