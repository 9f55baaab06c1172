"""AnnData's HDF5 files. A matrix is a 2-D dataset, or a group with the arrays of CSR or CSC."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sparsekit.io import hdf5
from sparsekit.io.checks import choose_key
from sparsekit.io.single_cell.stored import StoredCSC, StoredCSR, StoredDense, StoredMatrix
from sparsekit.io.streams import reading

SUFFIX = ".h5ad"

_GROUPS = ("layers", "obsp", "obsm", "varp", "varm", "raw")
_ALIASES = {"raw": "raw/X", "raw.X": "raw/X"}  # the second is the name before anndata 0.7
_ENCODINGS = {"csr": StoredCSR, "csc": StoredCSC}


def is_anndata(file: hdf5.Group) -> bool:
    return "obs" in file and "var" in file


@contextlib.contextmanager
def open_matrix(path: Path, key: str | None) -> Iterator[StoredMatrix]:
    """Open a file, and yield its matrix ``key`` without reading any entries."""
    with reading(path) as stream, hdf5.open_file(stream) as file:
        yield find_matrix(file, key)


def find_matrix(file: hdf5.Group, key: str | None) -> StoredMatrix:
    """Return the matrix that ``key`` names, by default ``X``, without reading any entries."""
    found = _matrices(file)
    key = "X" if key is None else _ALIASES.get(key, key)
    member = found[choose_key(found, key)]
    if not hdf5.is_group(member):
        return StoredDense(member)
    shape = member.attrs.get("shape", member.attrs.get("h5sparse_shape"))
    return _ENCODINGS[_encoding(member)](member, shape)


def _matrices(file: hdf5.Group) -> dict[str, Any]:
    """Return the group or dataset of every matrix in the file, by its key."""
    top = hdf5.members(file)
    found = {_ALIASES.get(name, name): top[name] for name in ("X", "raw.X") if name in top}
    for group in _GROUPS:
        if hdf5.is_group(top.get(group)):
            found |= {f"{group}/{name}": one for name, one in hdf5.members(top[group]).items()}
    return {key: member for key, member in found.items() if _is_matrix(member)}


def _is_matrix(member: "hdf5.Group | hdf5.Dataset") -> bool:
    if hdf5.is_group(member):
        return _encoding(member) in _ENCODINGS
    return bool(member.ndim == 2 and member.dtype.kind in "biufc")


def _encoding(group: hdf5.Group) -> str:
    """Return the sparse format that a group states, in AnnData's new or old attribute."""
    stated = group.attrs.get("encoding-type", group.attrs.get("h5sparse_format"))
    return hdf5.as_text(stated).removesuffix("_matrix")
