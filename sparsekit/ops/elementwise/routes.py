"""The stored cells of an element-wise result whose operands do not share one pattern.

There are four algorithms, or *routes*, which give the same result; `route_for` picks the fastest.
Two compute the values inside the kernel that walks the patterns. The other two find the result's
pattern first, gather each operand onto it, and call the function on the arrays.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.operands import Number
from sparsekit.storage import merging
from sparsekit.storage.align import is_scalar, values_on, values_or_fill
from sparsekit.storage.arrays import Array, DType, Shape, padded
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import backend_for, converted, is_on_cpu
from sparsekit.storage.rearrange import broadcast
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index, combine_by_row, swapped
from sparsekit_kernels.runtime.buffers import empty

Function: TypeAlias = Callable[..., Any]  # a ufunc, or any function that acts like one
Value: TypeAlias = Data | np.generic | Number | None
Stored: TypeAlias = tuple[Pattern, Array]

MIN_FUSED_ENTRIES = 512  # below this, gathering first is nearly as fast and compiles nothing


def evaluate(function: Function, *operands: Any, out: Array | None = None) -> Array:
    """Apply ``function`` to arrays and numbers on their back end, without float warnings."""
    try:
        if isinstance(function, np.ufunc):
            return backend_for(operands).apply(function, *operands, out=out)
        with np.errstate(all="ignore"):
            result: Array = function(*operands)
    except TypeError as error:  # NumPy's refusals seldom say which dtypes they met
        given = ", ".join(str(getattr(one, "dtype", type(one).__name__)) for one in operands)
        raise TypeError(f"{error} (given {given})") from None
    return np.asarray(result) if np.isscalar(result) else result


def loop_dtypes(function: Function, x: Value, y: Value) -> tuple[DType, ...]:
    """Return the dtypes to which a binary ufunc converts its operands, and that of its result."""
    given: list[Any] = [getattr(one, "dtype", type(one)) for one in (x, y)]
    dtypes = [np.dtype(bool) if one is bool else one for one in given]
    return cast(np.ufunc, function).resolve_dtypes((*dtypes, None))


class Job:
    """A call ``function(*operands)``, whose sparse operands have the result's sparse axes and rank.

    The result stores the intersection of the patterns in ``zero_preserving``. If there are none, it
    stores the union of the patterns of all sparse operands.
    """

    def __init__(
        self,
        function: Function,
        operands: Sequence[Value],
        shape: Shape,
        dtype: DType,
        zero_preserving: list[Pattern],
    ) -> None:
        self.function, self.operands, self.shape, self.dtype = function, operands, shape, dtype
        self.zero_preserving = zero_preserving
        self.sparse = [one for one in operands if isinstance(one, Sparse)]


class _Formula(NamedTuple):
    """A binary ufunc as a function that kernels inline, and the dtype of its operands."""

    combine: Callable[..., Any]
    dtype: DType


def route_for(job: Job) -> Callable[[Job], Stored]:
    """Return the fastest function that can compute the pattern and values of ``job``."""
    sparse = job.sparse
    leading = job.shape[: sparse[0].sparse_dim]
    is_pair = len(sparse) == 2 and sparse[0].pattern.shape == sparse[1].pattern.shape == leading
    merges_two = is_pair and len(job.zero_preserving) != 1
    if formula := _formula_for(job):
        if merges_two:
            return functools.partial(_merge_in_one_pass, formula)
        if len(sparse) == 1 and _can_use_dense_as_is(job, formula.dtype):
            return functools.partial(_broadcast_in_one_pass, formula)
    return _merge_then_compute if merges_two else _gather_then_compute


def _formula_for(job: Job) -> _Formula | None:
    """Return the job's formula if a one-pass kernel can compute it, and is worth compiling.

    It must be a binary ufunc, with no scalar operand, and no sparse one that broadcasts or has
    dense blocks.
    """
    if not isinstance(job.function, np.ufunc) or len(job.operands) != 2:
        return None
    entries = 0
    for one in job.sparse:
        if one.pattern.shape != job.shape:
            return None
        entries += one.pattern.nnz
    x, y = cast(Sequence[Data], job.operands)
    if entries < MIN_FUSED_ENTRIES or is_scalar(x) or is_scalar(y):
        return None
    return _inlined(job.function, x.dtype, y.dtype) if is_on_cpu(job.sparse[0]) else None


@functools.cache
def _inlined(ufunc: np.ufunc, x: DType, y: DType) -> _Formula | None:
    """Return the formula of a ufunc for operands of these dtypes, if it has one."""
    working, other, _ = ufunc.resolve_dtypes((x, y, None))
    combine = scalar_function(ufunc, working) if working == other else None
    return None if combine is None else _Formula(combine, working)


def _dense_operand(job: Job) -> Array:
    """Return the dense operand of a job with one sparse and one dense operand."""
    return cast(Array, job.operands[isinstance(job.operands[0], Sparse)])


def _can_use_dense_as_is(job: Job, dtype: DType) -> bool:
    """Return whether the dense operand needs no conversion to ``dtype``, or only a cheap one."""
    dense = _dense_operand(job)
    is_small = dense.size <= job.sparse[0].pattern.nnz
    return is_small or bool(dense.flags.c_contiguous and dense.dtype == dtype)


def _merge_in_one_pass(formula: _Formula, job: Job) -> Stored:
    """Merge two sparse operands, computing each value during the merge."""
    (x, y), (combine, working), is_union = job.sparse, formula, not job.zero_preserving
    arrays = [converted(np.asarray(part), working) for part in (x.values, x.fill, y.values, y.fill)]
    return merging.merged_values(x.pattern, y.pattern, is_union, combine, tuple(arrays), job.dtype)


def _broadcast_in_one_pass(formula: _Formula, job: Job) -> Stored:
    """Combine each entry of a sparse operand with its item of a dense one, in one kernel."""
    (x,), dense, working = job.sparse, _dense_operand(job), formula.dtype
    combine = formula.combine if job.operands[0] is x else swapped(formula.combine)
    pattern, shape = x.pattern, padded(dense.shape, x.ndim)
    out = empty(pattern.nnz, job.dtype)
    arrays = converted(x.values, working), converted(dense, working), out
    if shape == (*x.shape[:-1], 1):
        combine_by_row(combine, pattern.indptr, *arrays)
    else:
        combine_by_index(combine, pattern.offsets(shape), *arrays)
    return pattern, out


def _merge_then_compute(job: Job) -> Stored:
    """Merge the patterns of two sparse operands, then gather and combine their values."""
    x, y = job.sparse
    pattern, *positions = merging.merged(x.pattern, y.pattern, is_union=not job.zero_preserving)
    arrays = [
        values_or_fill(one, positions.pop(0))
        if isinstance(one, Sparse)
        else values_on(one, pattern, len(job.shape))
        for one in job.operands
    ]
    return pattern, converted(evaluate(job.function, *arrays))


def _gather_then_compute(job: Job) -> Stored:
    """Find the result's pattern, then gather each operand onto it. This works for any job."""
    leading = job.shape[: job.sparse[0].sparse_dim]
    if job.zero_preserving:
        pattern = functools.reduce(merging.intersection, job.zero_preserving)
        if pattern.shape != leading:
            pattern = broadcast(pattern, leading).pattern
    else:
        pattern = functools.reduce(merging.union, [one.pattern for one in job.sparse])
    arrays = (values_on(one, pattern, len(job.shape)) for one in job.operands)
    return pattern, converted(evaluate(job.function, *arrays))
