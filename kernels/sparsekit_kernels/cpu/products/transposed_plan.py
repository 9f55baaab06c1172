"""The product plan of a lazy transpose.

The first products scatter the rows of the source, in parts with a partial result each. After
repeated products, each part is transposed, and the transposes are stacked into one CSR matrix,
whose rows gather the same terms in the same order. The number of parts depends only on the sizes,
so results are bit-identical whatever the threads or the earlier products.
"""

import itertools

from sparsekit_kernels.cpu.products import locality, plan, scatter
from sparsekit_kernels.cpu.products.plan import Choice, Finish, Launch, Scaling
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix, balanced_cuts
from sparsekit_kernels.runtime import EQUAL_WEIGHTS, Array, index_dtype, run, threads_for

MIN_WORK_PER_PART = 1 << 17
USES_BEFORE_TRANSPOSING = 8  # fewer will do where each takes longer

_MAX_PARTS = 16
_ENTRIES_PER_SUM = 16  # below this, adding up the parts costs too large a share
_LONG_ROWS = 8  # entries, on average
_BYTES_PER_USE = 32  # a dense row of this size takes as long to scatter as a number


class TransposedPlan(plan.Plan):
    """The plan for products with the transpose of ``matrix``."""

    stacked: tuple[CsrMatrix, bool] | None = None  # for matrices, and whether it is scattered
    _vector_uses = _matrix_uses = 0

    def __init__(self, matrix: CsrMatrix) -> None:
        self.matrix = matrix

    def _choose(self, dense: Array) -> tuple[Choice, bool]:
        """Return the launch on the transposed copy if there is one, or else a scattering launch."""
        indptr, indices, width, values = self.matrix
        is_vector, is_small = plan.is_vector(dense), len(indices) < plan.MIN_TUNED_ENTRIES
        parts = 1 if is_small else self._count_parts(dense)
        finish = Finish(parts * width, _add_up) if parts > 1 else None
        is_final = is_small or parts * width > 2 * len(indices)  # a copy would be mostly pointers
        if not is_final:
            launch = self._for_vector(parts) if is_vector else self._for_matrix(parts, dense)
            if launch is not None:
                return (launch, finish), True
            is_final = is_vector and self._vector_uses >= USES_BEFORE_TRANSPOSING  # it was declined
        args = balanced_cuts(indptr, parts), indptr, indices, plan.values_for(values, dense)
        work = len(indptr) + len(indices) + parts * width
        if is_vector:
            kernel = scatter.vector_kernel(len(indices) >= _LONG_ROWS * len(indptr))
            return ((kernel, parts, work, EQUAL_WEIGHTS, args), finish), is_final
        kernel, tiles = scatter.matrix_kernel(dense.shape[1], dense.itemsize)
        work, sizes = work * _uses_per_product(dense), (dense.shape[1], tiles)
        return ((kernel, parts, work, EQUAL_WEIGHTS, args + sizes), finish), is_final

    def _count_parts(self, dense: Array) -> int:
        """Return the number of parts: a power of two, which threads share evenly."""
        entries, width = self.matrix.nnz, self.matrix.width
        affordable = entries // (_ENTRIES_PER_SUM * width or 1)
        if plan.is_vector(dense):  # a second part pays sooner, since its sums stay in the cache
            affordable = max(affordable, 2 if entries >= 4 * width else 1)
        else:
            entries *= 4
        parts = min(affordable, entries // MIN_WORK_PER_PART, _MAX_PARTS) or 1
        return 1 << parts.bit_length() - 1

    def _for_vector(self, parts: int) -> Launch | None:
        """Count a product with a vector, and return the interleaved launch once there is one."""
        self._vector_uses = uses = self._vector_uses + 1
        if uses == USES_BEFORE_TRANSPOSING and plan.may_copy(self.matrix.values):
            self.tuned = plan.interleaved_launch(self._stack_transposes(parts), in_order=True)
        return self.tuned

    def _for_matrix(self, parts: int, dense: Array) -> Launch | None:
        """Count a product with a matrix, and return the launch on the stack if it is faster.

        A product counts for more if the factor is wide, or the parts are too few for the threads.
        """
        cost, threads = _uses_per_product(dense), threads_for(self.matrix.nnz)
        self._matrix_uses += cost * max(threads // parts, 1)
        # Sums that stay in the cache are as quick to scatter into, if each gets many terms.
        width, nbytes = self.matrix.width, self.matrix.width * dense.shape[1] * dense.itemsize
        is_dense = self.matrix.nnz >= 2 * _ENTRIES_PER_SUM * width
        is_quicker = parts < threads or not (is_dense and locality.fits_near_cache(nbytes))
        if not is_quicker:
            return None
        stacked, is_due = self.stacked, self._matrix_uses > 2 * USES_BEFORE_TRANSPOSING
        if stacked is None and is_due and plan.may_copy(self.matrix.values):
            matrix = self._stack_transposes(parts)
            self.stacked = stacked = matrix, locality.is_scattered(matrix.indices)
        if stacked is None:
            return None
        scattered = stacked[1] and not locality.fits_near_cache(dense.nbytes)
        return plan.spmm_launch(stacked[0], dense, scattered, in_order=True)

    def _stack_transposes(self, parts: int) -> CsrMatrix:
        """Return the transposes of the parts, one below the other, by one shifted transpose."""
        indptr, indices, width, values = self.matrix
        if parts > 1:
            indices = indices.astype(index_dtype(parts * width))
            for part, (first, end) in enumerate(
                itertools.pairwise(indptr[balanced_cuts(indptr, parts)])
            ):
                indices[first:end] += part * width
        return transpose(CsrMatrix(indptr, indices, parts * width, values))


def _uses_per_product(dense: Array) -> int:
    """Return how many products with a vector cost as much as one with this matrix."""
    return -(-int(dense.shape[1]) * dense.itemsize // _BYTES_PER_USE)


def _add_up(sums: Array, out: Array, scaling: Scaling) -> None:
    """Set ``out`` to the scaled sum of the parts' results."""
    run(scatter.add_parts, out.size, sums.size // 4, sums, out, *scaling)
