"""sparsekit and its peers, and how to convert to and from the types of each.

A peer is imported when its ``module`` is first used, so asv, which calls only sparsekit, needs none
of them. To add one, describe it here and list it in ``LIBRARIES``.
"""

import functools
import importlib
import importlib.util
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse

import sparsekit as sk

from .mkl_handle import Handle

# sparse_dot_mkl does not look where pip puts the library.
for _path in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
    os.environ.setdefault("MKL_RT", str(_path))


def unchanged(value):
    return value


@dataclass(eq=False)
class Library:
    """One column of the comparison. No conversion is timed, so ``from_scipy`` may also optimise."""

    name: str
    module_name: str
    from_scipy: Callable = unchanged  # a CSR or COO array, to the library's type
    from_numpy: Callable = unchanged
    export: Callable = unchanged  # a result, to a SciPy array or anything that NumPy converts
    version: Callable = lambda module: module.__version__
    uses_openmp: bool = False

    @functools.cached_property
    def module(self):
        return importlib.import_module(self.module_name)

    def convert(self, operand):
        return (self.from_scipy if scipy.sparse.issparse(operand) else self.from_numpy)(operand)


def _export_ours(result):
    return result.to_scipy() if isinstance(result, sk.SparseTensor) else result


def _to_torch(a):
    parts = map(TORCH.module.from_numpy, (a.indptr, a.indices, a.data))
    return TORCH.module.sparse_csr_tensor(*parts, a.shape)


def _export_torch(result):
    if isinstance(result, np.ndarray) or result.layout == TORCH.module.strided:
        return result
    entries = result.to_sparse_coo().coalesce()
    values, coords = entries.values().numpy(), tuple(entries.indices().numpy())
    return scipy.sparse.coo_array((values, coords), tuple(result.shape))


def _export_graphblas(result):
    if isinstance(result, GRAPHBLAS.module.Matrix):
        return GRAPHBLAS.module.io.to_scipy_sparse(result)
    return result.to_dense(fill_value=0) if isinstance(result, GRAPHBLAS.module.Vector) else result


def _to_pydata(a):
    if a.format == "csr":
        return PYDATA.module.GCXS.from_scipy_sparse(a)
    return PYDATA.module.COO(np.array(a.coords), a.data, a.shape)


def _export_pydata(result):
    if not isinstance(result, PYDATA.module.SparseArray):
        return result
    entries = result.asformat("coo")
    return scipy.sparse.coo_array((entries.data, tuple(entries.coords)), result.shape)


def _to_ours(a):
    """Share the arrays of one copy, so that a fresh tensor's are as warm as a peer's operand."""
    if id(a) not in _COPIES:
        _COPIES[id(a)] = a.copy()
        weakref.finalize(a, _COPIES.pop, id(a))
    return sk.from_scipy(_COPIES[id(a)], copy=False, copy_indices=False)


_COPIES = {}  # by the id of the original, whose arrays must stay writeable for the peers

OURS = Library("sparsekit", "sparsekit", _to_ours, export=_export_ours)
SCIPY = Library("SciPy", "scipy")
TORCH = Library(
    "PyTorch",
    "torch",
    _to_torch,
    lambda x: TORCH.module.from_numpy(x),
    _export_torch,
    uses_openmp=True,
)
MKL = Library(
    "MKL",
    "sparse_dot_mkl",
    version=lambda module: "{0}.{2}".format(*module.mkl_get_version()),  # year and update
    uses_openmp=True,
)
MKL_HANDLE = Library("MKL handle", "sparse_dot_mkl", Handle, version=MKL.version, uses_openmp=True)
GRAPHBLAS = Library(
    "GraphBLAS",
    "graphblas",
    lambda a: GRAPHBLAS.module.io.from_scipy_sparse(a),
    lambda x: GRAPHBLAS.module.Vector.from_dense(x),
    _export_graphblas,
    uses_openmp=True,
)
PYDATA = Library("pydata/sparse", "sparse", _to_pydata, export=_export_pydata)
TOPN = Library("sparse_dot_topn", "sparse_dot_topn", scipy.sparse.csr_matrix, uses_openmp=True)
PYAMG = Library("PyAMG", "pyamg")

LIBRARIES = [OURS, SCIPY, TORCH, MKL, MKL_HANDLE, GRAPHBLAS, PYDATA, TOPN, PYAMG]


@functools.cache
def installed():
    return [library for library in LIBRARIES if importlib.util.find_spec(library.module_name)]


def finished(expression):
    """Evaluate a GraphBLAS expression, with the work that it would put off, such as sorting."""
    return expression.new().wait()
