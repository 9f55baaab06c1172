"""The one form in which a sparse matrix reaches the kernels of any back end."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsekit_kernels.runtime import Array

CsrArrays: TypeAlias = tuple[Array, Array, Array]
# Inside a compiled kernel: a number or a SIMD vector, whose type follows the dtype of the values.
Numeric: TypeAlias = Any

_NO_VALUES = np.empty(0)


class CsrMatrix(NamedTuple):
    """A matrix in compressed sparse row form. A bare pattern has no ``values``.

    Row ``i`` has the columns ``indices[indptr[i]:indptr[i + 1]]``, all below ``width``.
    """

    indptr: Array
    indices: Array
    width: int
    values: Array = _NO_VALUES

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def arrays(self) -> CsrArrays:
        """The row pointers, indices and values, as one argument for a kernel."""
        return self.indptr, self.indices, self.values


def balanced_cuts(indptr: Array, parts: int) -> Array:
    """Return the bounds of ``parts`` ranges of rows that have about equally many entries."""
    if parts == 1:
        return np.array([0, len(indptr) - 1])
    count = indptr.item(-1)
    shares = [count * part // parts for part in range(parts + 1)]
    cuts = indptr.searchsorted(np.array(shares, indptr.dtype))
    cuts[-1] = len(indptr) - 1
    return cuts


def starts_of(lengths: Array) -> Array:
    """Return the running sum of ``lengths`` from 0: the pointers of rows of these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts
