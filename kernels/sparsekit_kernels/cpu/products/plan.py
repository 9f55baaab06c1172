"""Choose a kernel for each product of a sparse matrix with a dense factor.

The first product does no preparation. After repeated products with vectors, the plan *tunes* the
matrix: it converts a copy to the interleaved format. When a factor has the shape, strides and dtype
of the one before, a *shortcut* repeats the same launch. Results stay bit-identical throughout.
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
from sparsekit_kernels.runtime import Array, Kernel, buffers, prepared, run
from sparsekit_kernels.runtime.buffers import empty, is_mapped

USES_BEFORE_TUNING = 16  # tuning takes about as long as ten products
# The first tuning in a process also loads or compiles its kernels, which a short script would not
# recoup. So it waits until products have taken about as long as the loading: some 50 ms.
WORK_BEFORE_FIRST_TUNING = 1 << 27
MAX_USES_BEFORE_FIRST_TUNING = 1024  # the Python around small products takes as long
MIN_TUNED_ENTRIES = 8192
MIN_UNCONVERTED_VALUES = 4096  # fewer are cast first, to avoid compiling for mixed dtypes
MIN_STREAMED_ENTRIES = 1 << 17

EQUAL_WEIGHTS = np.empty(0, np.int32)  # as offsets for `run`: every item is as much work

_MIN_WORK_PER_USE = WORK_BEFORE_FIRST_TUNING // MAX_USES_BEFORE_FIRST_TUNING
_work_so_far = 0

# The scales and the addend of a product that has none.
UNSCALED = {np.dtype(code): (np.empty(0, code),) * 2 for code in "?bBhHiIqQfdFD"}

Scaling: TypeAlias = tuple[Array, ...]


class Finish(NamedTuple):
    """A second pass, in which ``call`` adds up ``rows`` rows of partial sums into the product."""

    rows: int
    call: Callable[[Array, Array, Scaling], None]


# A kernel, its items, their work and offsets, and the arguments after the factor and the result.
Launch: TypeAlias = tuple[Kernel, int, int, Array, tuple[Any, ...]]


class Plan:
    """The base of the CPU's product plans; see `sparsekit_kernels.backend.ProductPlan`.

    It needs no lock: threads that race here store equivalent values.
    """

    matrix: CsrMatrix
    shortcut: Callable[[Array], Array | None] | None = None
    _last_signature: tuple[Any, ...] = ()
    _shortcut_signature: tuple[Any, ...] = ()

    def multiply(self, dense: Array, out: Array, update: Update[Array] | None) -> None:
        """Set ``out`` to the product, and make a shortcut if the factor is like the last one."""
        scaling: Scaling = UNSCALED[out.dtype]
        if update is not None:
            scaling = np.array([update.alpha, update.beta], out.dtype), update.addend
        launch, finish = self._choose(dense, scaling)
        kernel, items, work, offsets, args = launch
        sums = out if finish is None else empty((finish.rows, *dense.shape[1:]), out.dtype)
        run(kernel, items, work, dense, sums, *args, offsets=offsets)
        if finish is not None:
            finish.call(sums, out, scaling)
        signature = dense.shape, dense.strides, dense.dtype
        is_new = signature == self._last_signature != self._shortcut_signature
        if is_new and update is None and self._is_settled(dense):
            self.shortcut = _make_shortcut(launch, finish, dense, out.size)
            self._shortcut_signature = signature
        self._last_signature = signature

    def _choose(self, dense: Array, scaling: Scaling) -> tuple[Launch, Finish | None]:
        """Return the launch for this factor, and the second pass if it needs one."""
        raise NotImplementedError

    def _is_settled(self, dense: Array) -> bool:
        """Return whether further products with such a factor would all use the same launch."""
        raise NotImplementedError


def record_use(uses: int, due: int, entries: int) -> int:
    """Record one product, and return the plan's new count of ``uses``.

    The count stays below ``due``, at which tuning happens, until the process has done enough work
    to repay loading the tuning kernels.
    """
    global _work_so_far
    _work_so_far += max(entries, _MIN_WORK_PER_USE)
    return uses + 1 if _work_so_far >= WORK_BEFORE_FIRST_TUNING else min(uses + 1, due - 1)


def values_for(values: Array, dense: Array) -> Array:
    """Return the values for a kernel, cast to the dtype of ``dense`` only if they are few."""
    is_kept = values.dtype is dense.dtype or len(values) >= MIN_UNCONVERTED_VALUES
    return values if is_kept else values.astype(dense.dtype)


def may_copy(values: Array) -> bool:
    """Return False for memory-mapped values, which processes are meant to share."""
    return not is_mapped(values)


def _make_shortcut(
    launch: Launch, finish: Finish | None, dense: Array, size: int
) -> Callable[[Array], Array | None]:
    """Return a function that repeats this launch on factors like ``dense``.

    The function returns None for a factor of another shape, strides or dtype.
    """
    kernel, items, work, offsets, args = launch
    shape, strides, dtype, scaling = dense.shape, dense.strides, dense.dtype, UNSCALED[dense.dtype]
    out_shape = (size // shape[1], shape[1]) if dense.ndim > 1 else (size,)
    is_small = size * dtype.itemsize < buffers.MIN_RECYCLED_BYTES
    new = functools.partial(np.empty if is_small else empty, out_shape, dtype)
    call = prepared(kernel, items, work, (dense, dense, *args), offsets)

    def product(dense: Array) -> Array | None:
        if dense.shape != shape or dense.strides != strides or dense.dtype != dtype:
            return None
        out: Array = new()
        if finish is None:
            call((dense, out) + args)  # noqa: RUF005  (quicker than unpacking)
        else:
            sums = empty((finish.rows, *shape[1:]), dtype)
            call((dense, sums, *args))
            finish.call(sums, out, scaling)
        return out

    return product


def is_vector(dense: Array) -> bool:
    return dense.ndim == 1 or dense.shape[1] == 1


def interleaved_launch(matrix: CsrMatrix, in_order: bool) -> Launch | None:
    """Build the interleaved format and return its launch, or None if it would not be faster.

    The launch still needs `with_scaling`.
    """
    copy = interleave(matrix, in_order)
    if copy is None:
        return None
    windows, work = len(copy.starts) - 1, matrix.height + matrix.nnz
    return interleaved_spmv_kernel(in_order), windows, work, EQUAL_WEIGHTS, tuple(copy)


def spmm_launch(matrix: CsrMatrix, dense: Array, scattered: bool, in_order: bool) -> Launch:
    """Return the launch for a dense factor of several columns. It still needs `with_scaling`."""
    (indptr, indices, _, values), width = matrix, dense.shape[1]
    height, row_bytes = len(indptr) - 1, width * dense.itemsize
    kernel = spmm_kernel(width, dense.itemsize, scattered, in_order)
    work = (height + len(indices)) * (1 + row_bytes // 64)
    return kernel, height, work, indptr, (indptr, indices, values_for(values, dense), width)


def with_scaling(launch: Launch, scaling: Scaling) -> Launch:
    """Return the launch with the scales and the addend put before its other arguments."""
    return *launch[:4], scaling + launch[4]


class RowPlan(Plan):
    """The plan for a CSR matrix, each row of which gathers from the dense factor."""

    tuned: Launch | None = None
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

    def _is_settled(self, dense: Array) -> bool:
        is_small = self.matrix.nnz < MIN_TUNED_ENTRIES
        return is_small or self._uses >= USES_BEFORE_TUNING or not is_vector(dense)

    def _choose(self, dense: Array, scaling: Scaling) -> tuple[Launch, Finish | None]:
        """Return the SpMV or SpMM launch, and tune the matrix when that is due."""
        (indptr, indices, _, values), finish = self.matrix, self._finish
        if finish:
            scaling = UNSCALED[dense.dtype]
        if is_vector(dense):
            height, entries = len(indptr) - 1, len(indices)
            self._uses = uses = record_use(self._uses, USES_BEFORE_TUNING, entries)
            if uses == USES_BEFORE_TUNING and entries >= MIN_TUNED_ENTRIES and may_copy(values):
                self.tuned = interleaved_launch(self.matrix, in_order=False)
            if (launch := self.tuned) is None:
                kernel = spmv_kernel(entries >= MIN_STREAMED_ENTRIES, height > 2 * entries)
                args = *scaling, indptr, indices, values_for(values, dense)
                return (kernel, height, height + entries, indptr, args), finish
        else:
            scattered = not locality.fits_near_cache(dense.nbytes) and self._is_scattered
            launch = spmm_launch(self.matrix, dense, scattered, in_order=False)
        return with_scaling(launch, scaling), finish
