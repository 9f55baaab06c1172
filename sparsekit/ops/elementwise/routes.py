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
from sparsekit.storage.places import backend_for, converted
from sparsekit.storage.rearrange import broadcast
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index, combine_by_row, swapped

Function: TypeAlias = Callable[..., Any]  # a ufunc, or any function that acts like one
Value: TypeAlias = Data | np.generic | Number | None
Stored: TypeAlias = tuple[Pattern, Array]

MIN_FUSED_ENTRIES = 2048  # below this, gathering first is as fast and compiles nothing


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


class Job(NamedTuple):
    """A call ``function(*operands)``, whose sparse operands have the result's sparse axes and rank.

    The result stores the intersection of the patterns in ``zero_preserving``. If there are none, it
    stores the union of the patterns of all sparse operands.
    """

    function: Function
    operands: Sequence[Value]
    shape: Shape
    dtype: DType
    zero_preserving: list[Pattern]

    @property
    def sparse(self) -> list[Sparse]:
        return [one for one in self.operands if isinstance(one, Sparse)]


def route_for(job: Job) -> Callable[[Job], Stored]:
    """Return the fastest function that can compute the pattern and values of ``job``."""
    sparse = job.sparse
    leading = job.shape[: sparse[0].sparse_dim]
    is_pair = [one.pattern.shape for one in sparse] == [leading] * 2
    merges_two = is_pair and len(job.zero_preserving) != 1
    if _has_kernel(job):
        if merges_two:
            return _merge_in_one_pass
        if len(sparse) == 1 and _can_use_dense_as_is(job):
            return _broadcast_in_one_pass
    return _merge_then_compute if merges_two else _gather_then_compute


def _loop_dtypes(job: Job) -> tuple[DType, ...]:
    """Return the dtypes to which NumPy converts the two operands of the job's ufunc."""
    x, y = cast(Sequence[Data], job.operands)
    return cast(np.ufunc, job.function).resolve_dtypes((x.dtype, y.dtype, None))[:2]


def _scalar_function(job: Job, dtype: DType) -> Any:
    """Return the job's ufunc as a function that kernels can inline, or None."""
    return job.sparse[0].backend.scalar_function(cast(np.ufunc, job.function), dtype)


def _has_kernel(job: Job) -> bool:
    """Return whether a one-pass kernel can compute the job, and is worth compiling.

    It must be a binary ufunc, with no scalar operand, and no sparse one that broadcasts or has
    dense blocks.
    """
    sparse, operands = job.sparse, job.operands
    if sum(one.pattern.nnz for one in sparse) < MIN_FUSED_ENTRIES:
        return False
    if not isinstance(job.function, np.ufunc) or len(operands) != 2:
        return False
    if any(map(is_scalar, operands)) or any(one.pattern.shape != job.shape for one in sparse):
        return False
    working, other = _loop_dtypes(job)
    return working == other and _scalar_function(job, working) is not None


def _dense_operand(job: Job) -> Array:
    """Return the dense operand of a job with one sparse and one dense operand."""
    return cast(Array, job.operands[isinstance(job.operands[0], Sparse)])


def _can_use_dense_as_is(job: Job) -> bool:
    """Return whether the dense operand needs no conversion, or only a cheap one."""
    dense = _dense_operand(job)
    is_small = dense.size <= job.sparse[0].pattern.nnz
    return is_small or bool(dense.flags.c_contiguous and dense.dtype == _loop_dtypes(job)[0])


def _merge_in_one_pass(job: Job) -> Stored:
    """Merge two sparse operands, computing each value during the merge."""
    (x, y), (working, _) = job.sparse, _loop_dtypes(job)
    arrays = [converted(np.asarray(part), working) for z in (x, y) for part in (z.values, z.fill)]
    combine, is_union = _scalar_function(job, working), not job.zero_preserving
    return merging.merged_values(x.pattern, y.pattern, is_union, combine, tuple(arrays), job.dtype)


def _broadcast_in_one_pass(job: Job) -> Stored:
    """Combine each entry of a sparse operand with its item of a dense one, in one kernel."""
    (x,), dense, (working, _) = job.sparse, _dense_operand(job), _loop_dtypes(job)
    formula = _scalar_function(job, working)
    combine = formula if job.operands[0] is x else swapped(formula)
    pattern, shape = x.pattern, padded(dense.shape, x.ndim)
    out = np.empty(pattern.nnz, job.dtype)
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
