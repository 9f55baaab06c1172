"""The names that SciPy has and sparsekit lacks, each with its equivalent here.

They make the advice in an AttributeError, and ``make generate`` writes them into docs/scipy.md.
"""

import re
from collections.abc import Mapping

# Attributes of sparse arrays and matrices. A row applies to each ``a.name`` in its key.
ATTRIBUTES = {
    "`a.todense()`, `a.A`": "`a.toarray()`",
    "`a.format`, `a.getformat()`": "`a.layout`",
    "`a.asformat(format)`": "`a.to_sparse_csr()` or `a.to_sparse_coo()`",
    "`a.indptr` of COO": "`a.to_sparse_csr().indptr`",
    "`a.row`, `a.col`, `a.coords` of CSR": "the same of `a.to_sparse_coo()` or `a.tocoo()`",
    "`a.eliminate_zeros()`": "`a = a.prune()`",
    "`a.sum_duplicates()`, `a.sort_indices()`, `a.sorted_indices()`": "`a = a.coalesce()`",
    "`a.has_canonical_format`, `a.has_sorted_indices`": "`a.is_coalesced()`",
    "`a.check_format()`": "nothing: constructors such as `sk.sparse_csr_tensor` check every index",
    "`a.setdiag(v, k)`": "`a = sk.set_diagonal(a, v, k)`",
    "`a.resize(m, n)`": "`a = a[:m, :n]` to shrink, `np.pad(a, [(0, rows), (0, cols)])` to grow",
    "`a.nanmax(axis)`, `a.nanmin(axis)`": "`np.nanmax(a, axis)`, `np.nanmin(a, axis)`",
    "`a.rint()`": "`a.round()`",
    "`a.getrow(i)`, `a.getrowview(i)`, `a.getcol(j)`": "`a[[i]]`, `a[:, [j]]`",
    "`a.getnnz(axis)`": "`a.nnz`, or `a.with_values(1).sum(axis)`",
    "`a.getH()`, `a.H`, `a.conjtransp()`": "`a.conj().T`",
    "`a.get_shape()`, `a.set_shape(shape)`": "`a.shape`, `a = a.reshape(shape)`",
    "`a.asfptype()`": "`a.astype(float)`",
    "`a.maxprint`, `a.getmaxprint()`": "`a.to_scipy().maxprint`",
    "`a.tolil()`, `a.todok()`": "`a = a.at[i, j].set(v)` to edit, or the same of `a.to_scipy()`",
    "`a.tobsr()`, `a.todia()`": "the same of `a.to_scipy()`",
    "`a.blocksize`, `a.offsets`, `a.rows`": (
        "the same of `a.to_scipy()`, after `tobsr()`, `todia()` or `tolil()`"
    ),
    "`a.get()`, `a.keys()`, `a.items()` of DOK": "`a[i, j]`, `a.nonzero()`, `a.data`",
    "`a.update()`, `a.setdefault()`, `a.fromkeys()` of DOK": "`a = a.at[rows, cols].set(v)`",
    "`a.pop()`, `a.popitem()`, `a.clear()` of DOK": "`a = a.at[index].set(0)`",
}

# Functions of `scipy.sparse`. A row applies to each name that follows a backtick in its key.
FUNCTIONS = {
    "`coo_array((data, (row, col)), shape)`, `coo_matrix`": (
        "`sk.sparse_coo_tensor([row, col], data, shape)`; of a dense array, `sk.from_dense(x)`"
    ),
    "`csr_array((data, indices, indptr), shape)`, `csr_matrix`": (
        "`sk.sparse_csr_tensor(indptr, indices, data, shape)`; of a dense array, "
        '`sk.from_dense(x, "csr")`; of a shape, `sk.zeros(shape, layout="csr")`'
    ),
    "`csc_array((data, indices, indptr), (m, n))`, `csc_matrix`": (
        "`sk.sparse_csr_tensor(indptr, indices, data, (n, m)).T`"
    ),
    "`lil_array`, `lil_matrix`, `dok_array`, `dok_matrix`": (
        "`sk.sparse_coo_tensor([row, col], data, shape)`, of entries collected in lists"
    ),
    "`bsr_array`, `bsr_matrix`, `dia_array`, `dia_matrix`, `spdiags`": (
        "`sk.from_scipy` of SciPy's result"
    ),
    "`eye_array`, `identity`, `diags_array`": '`sk.eye`, `sk.diags`; COO unless `layout="csr"`',
    "`random_array(shape, density=d)`, `rand(m, n, d)`": "`sk.random(shape, d)`",
    "`hstack`, `vstack`, `swapaxes`, `permute_dims`": "NumPy's, such as `np.hstack`",
    "`bmat`": "`sk.block_array`",
    "`issparse(a)`, `isspmatrix(a)`, `sparray`, `spmatrix`": "`isinstance(a, sk.SparseTensor)`",
    "`isspmatrix_csr(a)`, `isspmatrix_coo(a)`": "`a.is_sparse_csr()`, `a.is_sparse_coo()`",
    "`find(a)`": "`row`, `col` and `data` of `a.prune().to_sparse_coo()`",
    "`save_npz`, `load_npz`, `mmwrite`, `mmread`": "`sk.save`, `sk.load`",
    "`csgraph`": "`scipy.sparse.csgraph` on `a.to_scipy()`",
}


def no_attribute(owner: object, name: str) -> AttributeError:
    """Return the error for a sparse tensor's missing attribute, with advice if it is SciPy's."""
    message = f"{type(owner).__name__!r} object has no attribute {name!r}"
    return AttributeError(message + _advice(ATTRIBUTES, "a.", name))


def no_function(name: str) -> AttributeError:
    """Return the error for a name that the package lacks, with advice if it is SciPy's."""
    message = f"module 'sparsekit' has no attribute {name!r}"
    return AttributeError(message + _advice(FUNCTIONS, "", name))


def _advice(table: Mapping[str, str], prefix: str, name: str) -> str:
    """Return the advice that ``table`` has for ``name``, or an empty string."""
    if name.startswith("_"):  # libraries probe for many protocols
        return ""
    code = re.compile(rf"`{re.escape(prefix + name)}[`(]")
    rows = (f"; for SciPy's {one}, use {ours}" for one, ours in table.items() if code.search(one))
    return next(rows, "")
