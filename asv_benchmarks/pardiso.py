"""MKL's PARDISO for real matrices, with the methods of our `Factorization`."""

import ctypes
import os

import numpy as np

_TYPES = {"definite": 2, "symmetric": -2, "general": 11}
_ANALYSE_AND_FACTORISE, _FACTORISE, _SOLVE, _RELEASE = 12, 22, 33, -1


class Pardiso:
    """The factors of a canonical CSR matrix that stores its whole diagonal."""

    def __init__(self, a, kind):
        self._mkl, self._type = ctypes.CDLL(os.environ["MKL_RT"]), np.array(_TYPES[kind], np.int32)
        self._handle, self._options = np.zeros(64, np.int64), np.zeros(64, np.int32)
        self._mkl.pardisoinit(*_pointers(self._handle, self._type, self._options))
        self._options[[0, 1, 34]] = 1, 3, 1  # use these options; threaded METIS; indices from 0
        self._options[[10, 12]] = kind != "definite"  # scaling and matching
        rows = np.repeat(np.arange(a.shape[0]), np.diff(a.indptr))
        self._kept = np.flatnonzero((a.indices >= rows) | (kind == "general"))
        indptr = np.searchsorted(self._kept, a.indptr).astype(np.int32)
        self._matrix = a.data[self._kept], indptr, a.indices[self._kept].astype(np.int32)
        self._run(_ANALYSE_AND_FACTORISE)

    def refactor(self, a):
        self._matrix[0][:] = a.data[self._kept]
        self._run(_FACTORISE)
        return self

    def solve(self, b):
        return self._run(_SOLVE, b)

    def __del__(self):
        self._run(_RELEASE)

    def _run(self, phase, b=None):
        size = len(self._matrix[1]) - 1
        b, x = np.zeros(size) if b is None else b, np.empty(size)
        one, step, n, unused, silent, error = np.array([[1, phase, size, 0, 0, 0]], np.int32).T
        head = self._handle, one, one, self._type, step, n, *self._matrix
        self._mkl.pardiso(*_pointers(*head, unused, one, self._options, silent, b, x, error))
        if error[0]:
            raise RuntimeError(f"PARDISO failed with error {error[0]}")
        return x


def _pointers(*arrays):
    return [ctypes.c_void_p(one.ctypes.data) for one in arrays]
