"""The small operations that every script is made of, each on fresh tensors beside SciPy."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import sparsekit as sk

from ..libraries import OURS, SCIPY
from ..matrices import dense, shifted
from ..table import Case, benchmark

_DENSE_SIDE = 1000  # of the corner that is converted, since a whole matrix would not fit


def _finished(result):
    """Read a tensor's indices, which does any work that was put off."""
    if isinstance(result, sk.SparseTensor):
        _ = result.indptr if result.layout == "csr" else result.coords
    return result


def everyday(name, ours, theirs=None, operands=lambda a: (a,), **options):
    """Enter a call, and SciPy's if it differs, on the ``operands`` that are made from a matrix."""

    def build(a):
        calls = {OURS: lambda *given: _finished(ours(*given)), SCIPY: theirs or ours}
        return Case(operands(a), calls, fresh=True, **options)

    build.__module__ = __name__
    benchmark(name, dtypes=("float64", "float32"))(build)


def _with_vector(axis, *columns):
    return lambda a: (a, dense((a.shape[axis], *columns), a.dtype))


def _with_picks(*axes, count=lambda length: length // 4):
    def operands(a):
        rng, lengths = np.random.default_rng(0), [a.shape[axis] for axis in axes]
        return a, *(rng.permutation(length)[: count(length) or 1] for length in lengths)

    return operands


def _sorted(a):
    a = a.tocsr()
    a.sort_indices()
    return a


def _corner(a):
    return (a[:_DENSE_SIDE, :_DENSE_SIDE],)


def _with_zeros(a):
    return (sp.csr_array((a.data * (np.arange(a.nnz) % 3 > 0), a.indices, a.indptr), a.shape),)


def _edited(edit):
    """Return a call of one of SciPy's methods that work in place, on a copy."""

    def call(a):
        edit(a := a.copy())
        return a

    return call


def _through_file(suffix, save, load):
    def call(a):
        with tempfile.TemporaryDirectory() as folder:
            save(path := Path(folder, f"matrix{suffix}"), a)
            return load(path)

    return call


everyday(
    "eye",
    lambda x: sk.eye(len(x), dtype=x.dtype, layout="csr"),
    lambda x: sp.eye_array(len(x), dtype=x.dtype, format="csr"),
    lambda a: (a.data,),
)
everyday(
    "diags",
    lambda x: sk.diags([x[1:], x, x[1:]], [-1, 0, 1], layout="csr"),
    lambda x: sp.diags_array([x[1:], x, x[1:]], offsets=[-1, 0, 1], format="csr"),
    lambda a: (a.data[: a.nnz // 3 + 2],),
)
everyday(
    "random",
    lambda a: sk.random(a.shape, a.nnz / np.prod(a.shape), layout="csr", seed=0),
    lambda a: sp.random_array(a.shape, density=a.nnz / np.prod(a.shape), format="csr", rng=0),
    checked=lambda result: np.array(result.shape),  # each library draws its own entries
)
everyday(
    "kron",
    sk.kron,
    lambda a, b: sp.kron(a, b, "csr"),
    lambda a: (a[: a.shape[0] // 10 + 1], sp.eye_array(10, dtype=a.dtype, format="csr")),
)
everyday(
    "block_array",
    lambda a: sk.block_array([[a, None], [None, a]]),
    lambda a: sp.block_array([[a, None], [None, a]], format="csr"),
)
everyday(
    "from_dense",
    lambda cells: sk.from_dense(cells, "csr"),
    sp.csr_array,
    lambda a: (_corner(a)[0].toarray(),),
)
everyday("to_dense", lambda a: a.toarray(), operands=_corner)
everyday("coo_to_csr", lambda a: a.to_sparse_csr(), lambda a: a.tocsr(), lambda a: (a.tocoo(),))
everyday("astype", lambda a: a.astype(np.float32))
everyday("pickle", lambda a: pickle.loads(pickle.dumps(a, 5)))
everyday(
    "npz_round_trip",
    _through_file(".npz", sk.save, sk.load),
    _through_file(".npz", lambda path, a: sp.save_npz(path, a, False), sp.load_npz),
)
everyday(
    "mtx_round_trip",
    _through_file(".mtx", sk.save, lambda path: sk.load(path).astype(np.float32)),
    _through_file(".mtx", scipy.io.mmwrite, lambda path: scipy.io.mmread(path).astype(np.float32)),
)

everyday("scale_columns", lambda a, x: a * x, operands=_with_vector(1))
everyday("divide_rows", lambda a, x: a / (x + 2), operands=_with_vector(0, 1))
everyday("above_scalar", lambda a: a > 0.5, checked=lambda result: result.astype(np.int8))
everyday(
    "not_equal",
    lambda a, b: a != b,
    operands=lambda a: (a, shifted(a)),
    checked=lambda result: result.astype(np.int8),
)
everyday("power", lambda a: a**1.7, operands=lambda a: (abs(a),))

for _axis, _of in enumerate(["column", "row"]):
    everyday(f"{_of}_means", lambda a, axis=_axis: a.mean(axis=axis))
    everyday(
        f"{_of}_counts",
        lambda a, axis=_axis: a.count_nonzero(axis=axis),
        checked=lambda counts: np.asarray(counts, np.int64),
    )
    everyday(
        f"{_of}_norms",
        lambda a, axis=_axis: a.norm(axis=axis),
        lambda a, axis=_axis: sla.norm(a, axis=axis),
    )
everyday("column_maxima", lambda a: a.max(axis=0), lambda a: a.max(axis=0).toarray())
everyday("norm", sk.norm, sla.norm)

everyday(
    "cells",
    lambda a, rows, columns: a[rows, columns].toarray(),
    lambda a, rows, columns: a[rows, columns],
    lambda a: (a, *(axis[::10].copy() for axis in a.tocoo().coords)),
)
everyday("row", lambda a: a[a.shape[0] // 2], checked=lambda row: row.toarray())
everyday("column", lambda a: a[:, a.shape[1] // 2], checked=lambda column: column.toarray())
everyday("row_mask", lambda a, mask: a[mask], operands=lambda a: (a, np.arange(a.shape[0]) % 3 > 0))
for _name, _count in [("submatrix", lambda n: n // 4), ("permutation", lambda n: n)]:
    everyday(
        _name,
        lambda a, rows, columns: a[rows][:, columns],
        lambda a, rows, columns: _sorted(a[rows][:, columns]),
        _with_picks(0, 1, count=_count),
    )
everyday("tril", sk.tril, lambda a: sp.tril(a, format="csr"))
everyday("set_diagonal", lambda a: sk.set_diagonal(a, 2.0), _edited(lambda a: a.setdiag(2.0)))
everyday(
    "reshape",
    lambda a: a.reshape(a.shape[0] // 2, -1),
    operands=lambda a: (a[: a.shape[0] & -2],),
)
everyday("prune", lambda a: a.prune(), _edited(lambda a: a.eliminate_zeros()), _with_zeros)

everyday("vector_by_sparse", lambda a, x: x @ a, operands=_with_vector(0))
everyday(
    "fortran_factor",
    lambda a, x: a @ x,
    operands=lambda a: (a, dense((8, a.shape[1]), a.dtype).T),
)
everyday("coo_by_vector", lambda a, x: a @ x, operands=lambda a: _with_vector(1)(a.tocoo()))
everyday(
    "gram",
    lambda a: a.T @ a,
    lambda a: _sorted(a.T @ a),
    lambda a: (a[: a.shape[0] // 10 + 1][np.diff(a.indptr)[: a.shape[0] // 10 + 1] < 1000],),
)
