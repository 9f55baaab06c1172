"""Building sparse data from users' arrays. Kernels check no bounds, so all is checked here.

Index arrays are copied before they are checked, so the caller cannot change them in between.
With ``copy_indices=False`` they are taken over instead, and become read-only.
"""

import math
from typing import cast

import numpy as np

from sparsekit.storage.annotations import ShapeLike
from sparsekit.storage.arrays import SUPPORTED, Array, DType, Shape, as_array, as_fill, as_shape
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import COO, CSR, INT32, INT64, Sparse, SparseBase, Triplets
from sparsekit.storage.uncoalesced import UncoalescedPattern
from sparsekit_kernels.cpu.structure.checks import Check, coords_failure, first_failure
from sparsekit_kernels.csr import CsrMatrix


def validated_coo(
    indices: object,
    values: Array,
    shape: ShapeLike | None,
    fill_value: object,
    copy_indices: bool = True,
) -> SparseBase:
    """Check COO indices, and return their data. ``values`` is not copied; see `SparseBase`."""
    coords = _index_array("indices", indices, 2, copy_indices)
    sparse_dim, count = coords.shape
    if values.ndim == 0 or len(values) != count:
        raise ValueError(
            f"indices of shape {coords.shape} list {count} entries, but values has shape "
            f"{values.shape}; indices needs a row for each axis and a column for each value"
        )
    if sparse_dim == 0:
        raise ValueError(f"indices needs a row for at least one axis, but has shape {coords.shape}")
    if shape is None:
        shape = (*(_inferred_length(axis) for axis in coords), *values.shape[1:])
    shape = as_shape(shape)
    if len(shape) < sparse_dim or shape[sparse_dim:] != values.shape[1:]:
        raise ValueError(
            f"shape {shape} does not fit {sparse_dim} rows of indices and values of shape "
            f"{values.shape}; it needs {sparse_dim} lengths followed by {values.shape[1:]}"
        )
    leading = shape[:sparse_dim]
    failure = coords_failure(coords, leading)
    if failure is Check.RANGE:
        for axis, row in enumerate(coords):
            _check_range(row, f"indices[{axis}, {{}}]", shape, axis)
    fill, index_dtype = as_fill(fill_value, values.dtype), _accessor_dtype(coords, coords)
    if failure is None:
        return COO(Pattern.from_coords(leading, coords), values, fill, index_dtype)
    return Triplets(UncoalescedPattern(leading, coords), values, fill, index_dtype)


def validated_csr(
    crows: object,
    cols: object,
    values: Array,
    shape: ShapeLike | None,
    fill_value: object,
    copy_indices: bool = True,
) -> SparseBase:
    """Check CSR arrays, and return their data: `Triplets` if a row is unsorted or has repeats."""
    crows = _index_array("crows", crows, 1, copy_indices)
    cols = _index_array("cols", cols, 1, copy_indices)
    if values.shape != cols.shape:
        raise ValueError(f"cols has shape {cols.shape}, but values has shape {values.shape}")
    shape = as_shape(_inferred_csr_shape(crows, cols) if shape is None else shape)
    if len(shape) not in (2, 3):
        raise ValueError(f"CSR holds 2 or 3 axes, not shape {shape}; use sparse_coo_tensor")
    indptr = crows
    if shape[:-1] != (len(crows) - 1,) or crows.item(0) or crows.item(-1) != len(cols):
        indptr = _running_pointers(crows, shape, len(cols))
    failure = first_failure(CsrMatrix(indptr, cols, shape[-1]), Check.ORDER)
    if failure is not None and failure is not Check.ORDER:  # find the index at fault
        _running_pointers(crows, shape, len(cols))
        _check_range(cols, "cols[{}]", shape, len(shape) - 1)
    pattern = Pattern.from_rows(shape, indptr, cols)
    fill, index_dtype = as_fill(fill_value, values.dtype), _accessor_dtype(crows, cols)
    if failure is None:
        return CSR(pattern, values, fill, index_dtype)
    return Triplets(UncoalescedPattern(shape, pattern.coords), values, fill, index_dtype)


def restarting_pointers(data: Sparse) -> Array:
    """Return Paddle's ``crows``: row pointers that restart from 0 for each matrix of a batch."""
    indptr = data.pattern.indptr
    if data.ndim == 2:
        return indptr
    batches, height, _ = data.shape
    per_batch = indptr[np.arange(batches)[:, None] * height + np.arange(height + 1)]
    return cast(Array, (per_batch - per_batch[:, :1]).ravel())


def _index_array(name: str, given: object, ndim: int, copy: bool) -> Array:
    """Return an argument as a contiguous array of integers with ``ndim`` axes."""
    array = given if type(given) is np.ndarray and given.dtype in SUPPORTED else as_array(given)
    if array.dtype.kind not in "iu":
        if array.size:
            raise TypeError(f"{name} must be integers, not {array.dtype}")
        array = array.astype(np.int64)  # NumPy makes floats of an empty list
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-D, but has shape {array.shape}")
    return converted(
        array, SUPPORTED[array.dtype], copy=copy and not isinstance(given, list | tuple)
    )


def _accessor_dtype(first: Array, last: Array) -> DType:
    """Return int32 if the user gave every index array as int32, and otherwise int64."""
    return INT32 if first.dtype == last.dtype == INT32 else INT64


def _inferred_length(indices: Array) -> int:
    """Return the length of the shortest axis that holds these indices."""
    return max(int(indices.max()) + 1, 0) if indices.size else 0


def _check_range(indices: Array, label: str, shape: Shape, axis: int) -> None:
    """Raise for the first index outside ``axis``. ``label`` is a template for its position."""
    # Seen as unsigned, a negative index is huge, so one pass finds both kinds of fault.
    limit = min(shape[axis], 1 << 8 * indices.itemsize - (indices.dtype.kind == "i"))
    unsigned = indices.view(f"u{indices.itemsize}")
    if indices.size and int(unsigned.max()) >= limit:
        at = int(np.argmax(unsigned >= limit))
        allowed = f"0 to {shape[axis] - 1}" if shape[axis] else "no index"
        raise ValueError(
            f"{label.format(at)} is {indices[at]}, but axis {axis} of shape {shape} allows "
            f"{allowed}; fix the index or pass a larger shape"
        )


def _inferred_csr_shape(crows: Array, cols: Array) -> Shape:
    """Infer the shape of a CSR tensor from the points at which its row pointers restart.

    An empty matrix leaves no such point, so this takes the fewest matrices that make ``crows``
    valid.
    """
    width, length = _inferred_length(cols), len(crows)
    drops = np.flatnonzero(crows[1:] < crows[:-1]) + 1
    if not drops.size:
        return max(length - 1, 0), width
    period = int(np.gcd.reduce(np.append(drops, length)))
    return length // period, period - 1, width


def _running_pointers(crows: Array, shape: Shape, count: int) -> Array:
    """Check Paddle's ``crows``, and return row pointers that run on through the whole batch."""
    batches, height = math.prod(shape[:-2]), shape[-2]
    if len(crows) != batches * (height + 1):
        raise ValueError(
            f"shape {shape} needs {batches * (height + 1)} row pointers, {height + 1} for each "
            f"matrix, but crows has {len(crows)}"
        )
    per_batch = crows.reshape(batches, height + 1)
    faults = np.empty(per_batch.shape, bool)
    np.not_equal(per_batch[:, 0], 0, out=faults[:, 0])
    np.less(per_batch[:, 1:], per_batch[:, :-1], out=faults[:, 1:])
    if faults.any():
        at = int(faults.argmax())
        raise ValueError(
            f"crows[{at}] is {crows[at]}, but the row pointers of each matrix must start at 0 "
            "and never decrease"
        )
    sizes = per_batch[:, -1].tolist()
    if sum(sizes) != count:
        raise ValueError(f"crows accounts for {sum(sizes)} entries, but cols has {count}")
    if batches == 1:
        return crows
    firsts = np.cumsum([0, *sizes])
    return np.append(per_batch[:, :-1].astype(np.int64) + firsts[:-1, None], count)
