"""The archives of `scipy.sparse.save_npz`."""

import numpy as np
import scipy.sparse

from sparsekit.io.archive import Archive
from sparsekit.io.checks import as_indices
from sparsekit.io.summary import Summary
from sparsekit.storage.arrays import Array, Shape, as_dtype, as_shape, require_memory
from sparsekit.storage.scipy_exchange import sparse_from_scipy
from sparsekit.storage.sparse import SparseBase

MARK = "format.npy"

# Our name for each array, and the member in which SciPy keeps it.
NAMES = {
    "values": "data.npy",
    "crows": "indptr.npy",
    "cols": "indices.npy",
    "indices_0": "row.npy",
    "indices_1": "col.npy",
}

_COMPRESSED = {
    "csr": scipy.sparse.csr_array,
    "csc": scipy.sparse.csc_array,
    "bsr": scipy.sparse.bsr_array,
}


def is_plain(data: SparseBase) -> bool:
    """Return whether SciPy can read the data's arrays as they are, as the same matrix."""
    return data.ndim == data.sparse_dim == 2 and not data.fill and data.dtype != np.float16


def description(data: SparseBase) -> dict[str, Array]:
    """Return the members that `scipy.sparse.load_npz` needs besides those in `NAMES`."""
    return {
        MARK: np.array(data.layout.encode()),
        "shape.npy": np.array(data.shape, np.int64),
        "_is_array.npy": np.array(True),
    }


def read(archive: Archive) -> SparseBase:
    """Return the matrix in an archive of any format that SciPy saves."""

    def indices(name: str) -> Array:
        return as_indices(name, archive.take_array(f"{name}.npy"))

    kind = archive.take_array(MARK).astype(str).item()
    shape, data = as_shape(indices("shape").tolist()), archive.take_array("data.npy")
    if kind == "coo":
        coords = indices("coords") if "coords.npy" in archive else (indices("row"), indices("col"))
        matrix = scipy.sparse.coo_array((data, tuple(coords)), shape=shape)
    elif kind == "dia":
        matrix = _dia_matrix(data, indices("offsets"), shape)
    elif kind in _COMPRESSED:
        matrix = _COMPRESSED[kind]((data, indices("indices"), indices("indptr")), shape=shape)
    else:
        raise ValueError(f"SciPy saves no format {kind!r}, only coo, csr, csc, bsr and dia")
    if kind in ("bsr", "dia"):  # their conversion makes row pointers, whatever the file's size
        require_memory(8 * shape[0], f"a CSR matrix of shape {shape}")
    return sparse_from_scipy(matrix, copy=False)


def peek(archive: Archive) -> Summary:
    """Describe the matrix without reading its entries."""
    shape = as_shape(as_indices("shape", archive.take_array("shape.npy")).tolist())
    is_coo = archive.take_array(MARK).astype(str).item() == "coo" or len(shape) != 2
    return Summary(shape, as_dtype(archive.take_header("data.npy")[1]), "coo" if is_coo else "csr")


def _dia_matrix(data: Array, offsets: Array, shape: Shape) -> scipy.sparse.dia_array:
    """Build SciPy's DIA matrix from checked arrays, without diagonals that lie outside it."""
    if len(shape) != 2 or data.ndim != 2 or offsets.shape != data.shape[:1]:
        raise ValueError(
            f"diagonals of shape {data.shape} and offsets of shape {offsets.shape} do not make a "
            f"matrix of shape {shape}"
        )
    inside = (-shape[0] < offsets) & (offsets < shape[1])  # SciPy would wrap others to 32 bits
    return scipy.sparse.dia_array((data[inside], offsets[inside]), shape=shape)
