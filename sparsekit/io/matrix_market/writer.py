"""Matrix Market text, printed by `scipy.io`."""

import io
from typing import IO, Any

import numpy as np
import scipy  # loads `scipy.io` on first use

from sparsekit.io.checks import canonical_data
from sparsekit.storage.arrays import Array
from sparsekit.storage.scipy_exchange import sparse_to_scipy
from sparsekit.storage.sparse import Sparse


def write(stream: IO[bytes], obj: object) -> None:
    """Write a coordinate file for a sparse matrix, or an array file for a dense one."""
    matrix: Any = canonical_data(obj)
    if matrix.ndim != 2:
        raise ValueError(f"Matrix Market holds two axes, not shape {matrix.shape}; reshape first")
    if isinstance(matrix, Sparse):
        matrix.require_zero_fill()
        values = _widened(matrix.values)
        matrix = sparse_to_scipy(matrix.with_values(values, values.dtype.type(0)), copy=False)
        form, sizes = "coordinate", (*matrix.shape, matrix.nnz)
    else:
        matrix = _widened(matrix)
        form, sizes = "array", matrix.shape
    if 0 in sizes:  # SciPy would call any dtype real, and before 1.17 hang on an array without rows
        field = {"i": "integer", "f": "real", "c": "complex"}[matrix.dtype.kind]
        size_line = " ".join(map(str, sizes))
        stream.write(f"%%MatrixMarket matrix {form} {field} general\n{size_line}\n".encode())
        return
    outlet = _GuardedStream(stream)
    with io.BufferedWriter(outlet, 1 << 18) as text:
        # SciPy's search for symmetry would drop stored zeros above the diagonal.
        scipy.io.mmwrite(text, matrix, symmetry="general")
    if outlet.error:
        raise outlet.error


class _GuardedStream(io.RawIOBase):
    """A stream that keeps its first error, which must not pass through SciPy's C++ threads."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.error: BaseException | None = None

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        try:
            if not self.error:
                self._stream.write(buffer)
        except BaseException as error:
            self.error = error
        return len(buffer)


def _widened(values: Array) -> Array:
    """Cast values to the dtype that loading gives, so that the printed digits are exact in it."""
    if values.dtype.kind in "fc":
        return values.astype(np.promote_types(values.dtype, np.float64), copy=False)
    # Few programs besides SciPy read the field "unsigned-integer", so it is a last resort.
    fits = int(values.max(initial=0)) <= np.iinfo(np.int64).max
    return values.astype(np.int64 if fits else np.uint64, copy=False)
