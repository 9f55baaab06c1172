"""Choose a kernel for each product of a sparse matrix with a dense factor.

The first product does no preparation. After repeated products with vectors, the plan *tunes* the
matrix: it converts a copy to the interleaved format. Results stay bit-identical throughout.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsekit_kernels.backend import Update
from sparsekit_kernels.cpu.products import locality, long_rows
from sparsekit_kernels.cpu.products.interleave import interleave
from sparsekit_kernels.cpu.products.interleaved_spmv import interleaved_spmv_kernel
from sparsekit_kernels.cpu.products.spmm import spmm_kernel
from sparsekit_kernels.cpu.products.spmv import spmv_kernel
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import EQUAL_WEIGHTS, Array, Kernel, launch
from sparsekit_kernels.runtime.buffers import empty, is_mapped
from sparsekit_kernels.runtime.threads.team import Prepared, relaunch

USES_BEFORE_TUNING = 16  # tuning takes about as long as ten products
MIN_TUNED_ENTRIES = 8192
MIN_UNCONVERTED_VALUES = 4096  # fewer are cast first, to avoid compiling for mixed dtypes
MIN_STREAMED_ENTRIES = 1 << 21  # fewer are likely to be in a cache, where prefetching only costs

# The scales and the addend of a product that has none.
UNSCALED = {np.dtype(code): (np.empty(0, code),) * 2 for code in "?bBhHiIqQfdFD"}

Scaling: TypeAlias = tuple[Array, ...]


class Finish(NamedTuple):
    """A second pass, in which ``call`` adds up ``rows`` rows of partial sums into the product."""

    rows: int
    call: Callable[[Array, Array, Scaling], None]


# A kernel, its items, their work and offsets, and its arguments after the scales and the addend.
Launch: TypeAlias = tuple[Kernel, int, int, Array, tuple[Any, ...]]
Choice: TypeAlias = tuple[Launch, Finish | None]


class Plan:
    """The base of the CPU's product plans; see `sparsekit_kernels.backend.ProductPlan`.

    It needs no lock: threads that race here store equivalent values.
    """

    matrix: CsrMatrix
    tuned: Launch | None = None  # for vectors, on the interleaved copy
    _settled: tuple[object, Choice, Prepared] | None = None  # for one form of dense factor

    def multiply(self, dense: Array, out: Array, update: Update[Array] | None) -> None:
        """Set ``out`` to the product with ``dense``, scaled by ``update`` if that is given."""
        form, settled = (dense.shape, dense.strides, dense.dtype), self._settled
        if settled is not None and settled[0] == form:
            (_, choice, prepared), is_final = settled, True
        else:
            (choice, is_final), prepared = self._choose(dense), None
        (kernel, items, work, offsets, args), finish = choice
        scaling = UNSCALED[out.dtype] if update is None else _scaling_of(update, out)
        if finish is None:
            args = (dense, out) + scaling + args  # noqa: RUF005
        else:
            sums = empty((finish.rows, *dense.shape[1:]), out.dtype)
            args = (dense, sums) + UNSCALED[out.dtype] + args
        if prepared is None or not relaunch(prepared, args):
            prepared = launch(kernel, items, work, args, offsets)
            if is_final:
                self._settled = form, choice, prepared
        if finish is not None:
            finish.call(sums, out, scaling)

    def _choose(self, dense: Array) -> tuple[Choice, bool]:
        """Return the launch for this factor and any second pass, and whether that is final."""
        raise NotImplementedError


def _scaling_of(update: Update[Array], out: Array) -> Scaling:
    """Return the scales and the addend of an update, as the kernels take them."""
    return np.array([update.alpha, update.beta], out.dtype), update.addend


def values_for(values: Array, dense: Array) -> Array:
    """Return the values for a kernel, cast to the dtype of ``dense`` only if they are few."""
    is_kept = values.dtype is dense.dtype or len(values) >= MIN_UNCONVERTED_VALUES
    return values if is_kept else values.astype(dense.dtype)


def may_copy(values: Array) -> bool:
    """Return False for memory-mapped values, which processes are meant to share."""
    return not is_mapped(values)


def is_vector(dense: Array) -> bool:
    return dense.ndim == 1 or dense.shape[1] == 1


def interleaved_launch(matrix: CsrMatrix, in_order: bool) -> Launch | None:
    """Build the interleaved format and return its launch, or None if it would not be faster."""
    copy = interleave(matrix, in_order)
    if copy is None:
        return None
    windows, work = len(copy.starts) - 1, matrix.height + matrix.nnz
    return interleaved_spmv_kernel(in_order), windows, work, EQUAL_WEIGHTS, tuple(copy)


def spmm_launch(matrix: CsrMatrix, dense: Array, scattered: bool, in_order: bool) -> Launch:
    """Return the launch for a dense factor of several columns."""
    (indptr, indices, _, values), width = matrix, dense.shape[1]
    height, row_bytes = len(indptr) - 1, width * dense.itemsize
    kernel = spmm_kernel(width, dense.itemsize, scattered, in_order)
    work = (height + len(indices)) * (1 + row_bytes // 64)
    return kernel, height, work, indptr, (indptr, indices, values_for(values, dense), width)


class RowPlan(Plan):
    """The plan for a CSR matrix, each row of which gathers from the dense factor."""

    _uses = 0
    _finish: Finish | None = None

    def __init__(self, matrix: CsrMatrix) -> None:
        if len(matrix.indices) >= long_rows.MIN_SPLIT_ENTRIES:
            indptr, join = long_rows.split(matrix.indptr)
            if join:
                matrix, self._finish = matrix._replace(indptr=indptr), Finish(len(indptr) - 1, join)
        self.matrix = matrix

    @functools.cached_property
    def _is_scattered(self) -> bool:
        return locality.is_scattered(self.matrix.indices)

    def _choose(self, dense: Array) -> tuple[Choice, bool]:
        """Return the SpMV or SpMM launch, and tune the matrix when that is due."""
        if dense.ndim > 1 and dense.shape[1] != 1:
            scattered = not locality.fits_near_cache(dense.nbytes) and self._is_scattered
            return (spmm_launch(self.matrix, dense, scattered, in_order=False), self._finish), True
        indptr, indices, _, values = self.matrix
        height, entries = len(indptr) - 1, len(indices)
        self._uses = uses = self._uses + 1
        if uses == USES_BEFORE_TUNING and entries >= MIN_TUNED_ENTRIES and may_copy(values):
            self.tuned = interleaved_launch(self.matrix, in_order=False)
        kernel = spmv_kernel(entries >= MIN_STREAMED_ENTRIES, height > 2 * entries)
        args = indptr, indices, values_for(values, dense)
        choice = self.tuned or (kernel, height, height + entries, indptr, args), self._finish
        return choice, uses >= USES_BEFORE_TUNING or entries < MIN_TUNED_ENTRIES
