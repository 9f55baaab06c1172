"""The archives of pydata/sparse's `save_npz`, which resemble SciPy's but have a fill value."""

import math

import numpy as np

from sparsekit.io.archive import Archive
from sparsekit.io.checks import as_indices, run_lengths
from sparsekit.io.summary import Summary
from sparsekit.storage.arrays import Array, Shape, as_dtype, as_fill, as_shape
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import CSR, INT32, INT64, SparseBase
from sparsekit.storage.validation import validated_coo

MARK = "fill_value.npy"


def read(archive: Archive) -> SparseBase | Array:
    """Return the tensor in a COO or GCXS archive; one without axes comes as a 0-d array."""
    shape, data = _read_shape(archive), archive.take_array("data.npy")
    values = converted(data, as_dtype(data.dtype))
    fill = as_fill(archive.take_array(MARK), values.dtype)
    if values.ndim != 1 or (not shape and len(values) > 1):
        raise ValueError(f"data of shape {values.shape} does not fit a tensor of shape {shape}")
    if not shape:
        return np.asarray(values[0] if len(values) else fill)
    if "coords.npy" in archive:
        return validated_coo(_read_indices(archive, "coords"), values, shape, fill)
    if len(shape) == 1:
        return validated_coo([_read_indices(archive, "indices")], values, shape, fill)
    entries = validated_coo(_gcxs_coordinates(archive, shape), values, shape, fill).coalesced
    return entries.as_layout(CSR) if len(shape) == 2 else entries


def peek(archive: Archive) -> Summary:
    """Describe the tensor without reading its entries."""
    shape, dtype = _read_shape(archive), as_dtype(archive.take_header("data.npy")[1])
    if not shape:
        return Summary(shape, dtype, "dense")
    layout = "csr" if len(shape) == 2 and "coords.npy" not in archive else "coo"
    return Summary(shape, dtype, layout, as_fill(archive.take_array(MARK), dtype))


def _read_shape(archive: Archive) -> Shape:
    return as_shape(archive.take_array("shape.npy").tolist())


def _read_indices(archive: Archive, name: str) -> Array:
    """Read a member of integers as int32 or int64."""
    array = archive.take_array(f"{name}.npy")
    if array.size:  # NumPy makes floats of an empty list
        as_indices(name, array)
    return array.astype(INT32 if np.can_cast(array.dtype, INT32) else INT64, copy=False)


def _gcxs_coordinates(archive: Archive, shape: Shape) -> list[Array]:
    """Return the coordinates of the entries of a GCXS tensor.

    GCXS is a CSR matrix with some axes in its rows and the rest in columns.
    """
    row_axes = _read_indices(archive, "compressed_axes").ravel().tolist()
    col_axes = [axis for axis in range(len(shape)) if axis not in row_axes]
    if not (row_axes and col_axes) or len(row_axes) + len(col_axes) != len(shape):
        raise ValueError(f"compressed_axes is {row_axes}, but must be some axes of shape {shape}")
    height, width = (math.prod(shape[axis] for axis in axes) for axes in (row_axes, col_axes))
    cols, pointers = _read_indices(archive, "indices"), _read_indices(archive, "indptr")
    if cols.ndim != 1 or pointers.shape != (height + 1,):
        raise ValueError(
            f"indices of shape {cols.shape} and indptr of shape {pointers.shape} do not make a "
            f"tensor of shape {shape} whose axes {row_axes} are compressed"
        )
    if cols.size and not 0 <= int(cols.min()) <= int(cols.max()) < width:
        raise ValueError(
            f"indices runs from {cols.min()} to {cols.max()}, but shape {shape} with the axes "
            f"{row_axes} compressed allows 0 to {width - 1}"
        )
    rows = np.repeat(np.arange(height), run_lengths("indptr", pointers, len(cols)))
    coords: dict[int, Array] = {}
    for flat, axes in ((rows, row_axes), (cols, col_axes)):
        for axis in reversed(axes[1:]):
            flat, coords[axis] = np.divmod(flat, np.int64(shape[axis]))
        coords[axes[0]] = flat
    dtype = cols.dtype if max(shape) < 2**31 else INT64
    return [coords[axis].astype(dtype, copy=False) for axis in range(len(shape))]
