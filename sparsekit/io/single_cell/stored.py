"""Matrices in an HDF5 file, which are read whole or in blocks of rows."""

from collections.abc import Iterator

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.io import hdf5
from sparsekit.io.checks import as_indices, run_lengths
from sparsekit.storage.arrays import Array, DType, Shape, allocate, as_dtype, as_shape
from sparsekit.storage.sparse import CSR, Data, Sparse
from sparsekit.storage.validation import validated_coo, validated_csr

ENTRIES_PER_READ = 1 << 22


class StoredMatrix:
    """A matrix in an open file, whose entries are read on request."""

    shape: Shape
    dtype: DType

    def whole(self) -> Data:
        """Read the whole matrix."""
        return self.rows(0, self.shape[0])

    def rows(self, start: int, stop: int) -> Data:
        """Read rows ``start:stop``, in memory proportional to their entries."""
        raise NotImplementedError

    def row_pointers(self) -> Array:
        """Return the row pointers that the matrix has, or would have, in CSR."""
        raise NotImplementedError


class StoredDense(StoredMatrix):
    """A dense matrix: one 2-D dataset."""

    def __init__(self, dataset: hdf5.Dataset) -> None:
        hdf5.require_filters(dataset)
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, as_dtype(dataset.dtype)

    def rows(self, start: int, stop: int) -> Array:
        return hdf5.read_rows(self._dataset, start, stop)

    def row_pointers(self) -> Array:
        pointers = allocate((self.shape[0] + 1,), np.int64(self.shape[1]))
        pointers[0] = 0
        return np.cumsum(pointers)


class StoredCSR(StoredMatrix):
    """A CSR matrix: a group of the datasets ``data``, ``indices`` and ``indptr``."""

    def __init__(self, group: hdf5.Group, shape: object) -> None:
        self._name, self.shape = group.name, matrix_shape(group, shape)
        self.values, self.indices = (
            hdf5.vector_dataset(group, "data"),
            hdf5.vector_dataset(group, "indices"),
        )
        self.dtype, indptr = as_dtype(self.values.dtype), hdf5.vector_dataset(group, "indptr")
        if self.values.shape != self.indices.shape or indptr.size != self.shape[0] + 1:
            raise ValueError(
                f"{group.name!r} must have {self.shape[0] + 1} pointers, and as many indices as "
                f"values, but has {indptr.size}, {self.indices.size} and {self.values.size}"
            )
        as_indices(self.indices.name, self.indices)
        self._indptr: hdf5.Dataset = as_indices(indptr.name, indptr)

    def rows(self, start: int, stop: int) -> Sparse:
        indptr = self._pointers(start, stop)
        first, last = int(indptr[0]), int(indptr[-1])
        cols, values = (hdf5.read_rows(one, first, last) for one in (self.indices, self.values))
        shape = stop - start, self.shape[1]
        with errors_named(self._name):
            data = validated_csr(indptr - first, cols, values, shape, 0, copy_indices=False)
        return data.coalesced.as_layout(CSR)

    def row_pointers(self) -> Array:
        return self._pointers(0, self.shape[0]).astype(np.int64)

    def _pointers(self, start: int, stop: int) -> Array:
        """Read and validate ``indptr[start : stop + 1]``."""
        some = hdf5.read_rows(self._indptr, start, stop + 1)
        with_ends = np.r_[int(self._indptr[0]), some.astype(np.int64), int(self._indptr[-1])]
        run_lengths(self._indptr.name, with_ends, self.values.size)
        return some


class StoredCSC(StoredMatrix):
    """A CSC matrix. Reading any block of rows takes a pass over all the entries."""

    def __init__(self, group: hdf5.Group, shape: object) -> None:
        self.shape = matrix_shape(group, shape)
        self._transpose = StoredCSR(group, self.shape[::-1])
        self.dtype = self._transpose.dtype

    def whole(self) -> Sparse:
        return self._transpose.rows(0, self.shape[1]).mT

    def rows(self, start: int, stop: int) -> Sparse:
        indptr = self._transpose.row_pointers()
        coords, values = [np.empty((2, 0), np.int64)], [np.empty(0, self.dtype)]
        for first, rows in self._rows_of_entries():
            inside = np.flatnonzero((rows >= start) & (rows < stop))
            cols = indptr.searchsorted(inside + first, "right") - 1
            coords.append(np.stack([rows[inside].astype(np.int64) - start, cols]))
            values.append(hdf5.read_rows(self._transpose.values, first, first + len(rows))[inside])
        shape = stop - start, self.shape[1]
        data = validated_coo(np.hstack(coords), np.hstack(values), shape, 0, copy_indices=False)
        return data.coalesced.as_layout(CSR)

    def row_pointers(self) -> Array:
        counts = allocate((self.shape[0] + 1,), np.int64(0))
        for _, rows in self._rows_of_entries():
            counts[1:] += np.bincount(rows.astype(np.int64), minlength=self.shape[0])
        return np.cumsum(counts)

    def _rows_of_entries(self) -> Iterator[tuple[int, Array]]:
        """Yield the row indices in pieces, each with the position of its first entry."""
        indices = self._transpose.indices
        for first in range(0, indices.size, ENTRIES_PER_READ):
            rows = hdf5.read_rows(indices, first, min(first + ENTRIES_PER_READ, indices.size))
            if rows.min() < 0 or int(rows.max()) >= self.shape[0]:
                raise ValueError(
                    f"{indices.name!r} holds rows from {rows.min()} to {rows.max()}, but the "
                    f"shape is {self.shape}"
                )
            yield first, rows


def matrix_shape(group: hdf5.Group, lengths: object) -> Shape:
    """Return the shape that a group states, which must have two lengths."""
    if np.asarray(lengths).shape != (2,):
        raise ValueError(f"the shape of {group.name!r} must be two lengths, not {lengths!r}")
    return as_shape(np.asarray(lengths).tolist())
