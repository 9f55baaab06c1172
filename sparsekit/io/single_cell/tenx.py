"""Cell Ranger's counts, in HDF5 or as a folder of text. Both store features by cells.

Besides genes, features may be antibodies, guides and more. As in scanpy, only genes are kept by
default.
"""

import re
from pathlib import Path

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io import hdf5
from sparsekit.io.checks import choose_key, host_data
from sparsekit.io.matrix_market import reader as matrix_market
from sparsekit.io.single_cell.stored import StoredCSR, matrix_shape
from sparsekit.io.streams import reading
from sparsekit.io.text import bad_line, numbered_lines
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import CSR, Sparse, SparseBase, coo_of

_GENES = "Gene Expression"
_ALL_FEATURES = "matrix"  # which is also the one group of the files of Cell Ranger 3 and later
_MATRIX_FILE = re.compile(r"(.*)matrix\.mtx(?:\.gz)?", re.I)
_FEATURE_FILES = ("features.tsv", "genes.tsv", "peaks.bed", "motifs.tsv")
_BARCODE_FILE = "barcodes.tsv"
_COORDINATE = re.compile(rb"[0-9]+|chr[0-9XYM].*|.*[0-9][-_][0-9]+.*")  # 5000, chr1 or 1:20-90


def groups(file: hdf5.Group) -> dict[str, hdf5.Group]:
    """Return the groups that hold a matrix. Before Cell Ranger 3, each genome has one."""
    found = hdf5.members(file).items()
    return {name: one for name, one in found if hdf5.is_group(one) and "barcodes" in one}


def read(file: hdf5.Group, key: str | None) -> Variable:
    """Return the counts in an HDF5 file, for the genome or feature type that ``key`` names."""
    found = groups(file)
    if _ALL_FEATURES not in found:
        return wrap(_read_counts(found[choose_key(found, key)]))
    counts = _read_counts(found[_ALL_FEATURES])
    types = _stored_types(found[_ALL_FEATURES], counts.shape[1])
    selected: Variable = wrap(counts)[:, _feature_columns(types, key)]
    return selected


def read_folder(folder: Path, key: str | None) -> Variable:
    """Return the counts in a folder. If it has several samples, ``key`` starts with one's name."""
    samples = _find_samples(folder)
    name, _, rest = (key or "").partition("/")
    if len(samples) > 1 or (key and name in samples):
        path, key = samples[choose_key(samples, name or None)], rest or None
    else:
        (path,) = samples.values()
    features, barcodes = _features_and_barcodes(path, folder)
    types, cells = _listed_types(features), len(_read_lines(barcodes))
    columns = _feature_columns(types, key)
    with errors_named(path.name), reading(path) as stream:
        data = host_data(matrix_market.read(stream))
        if not isinstance(data, SparseBase) or data.shape != (len(types), cells):
            raise ValueError(
                f"this must be a coordinate matrix of {len(types)} features by {cells} barcodes, "
                f"as the files beside it list them without a header, but its shape is {data.shape}"
            )
        # Entries are listed cell by cell, so swapping their indices mostly leaves them sorted.
        by_cells = coo_of(
            (cells, len(types)), data.coords[::-1], data.values, data.fill, data.index_dtype
        )
        selected: Variable = wrap(by_cells.coalesced.as_layout(CSR))[:, columns]
        return selected


def _feature_columns(types: list[str], key: str | None) -> slice | Array:
    """Return the index that selects the features of the type ``key``, by default the genes."""
    kinds = dict.fromkeys(types or [_GENES])
    if key is None:
        key = _GENES if _GENES in kinds else types[0] if len(kinds) == 1 else None
    key = choose_key([*kinds, _ALL_FEATURES], key)
    if key == _ALL_FEATURES or len(kinds) == 1:
        return slice(None)
    return np.flatnonzero([one == key for one in types])


def _read_counts(group: hdf5.Group) -> Sparse:
    """Read a group's CSC matrix of features by cells, as CSR of cells by features."""
    shape = matrix_shape(group, hdf5.read_rows(hdf5.vector_dataset(group, "shape")))
    return StoredCSR(group, shape[::-1]).rows(0, shape[1])


def _stored_types(group: hdf5.Group, count: int) -> list[str]:
    """Return the type of each feature in an HDF5 group, or genes alone if it lists none."""
    features: hdf5.Group = hdf5.members(group).get("features")
    if not hdf5.is_group(features) or "feature_type" not in features:
        return [_GENES]
    types = hdf5.vector_dataset(features, "feature_type")
    if types.size != count:
        raise ValueError(f"{types.name!r} lists {types.size} features, but the matrix has {count}")
    require_memory(count * types.dtype.itemsize, types.name)
    return [*map(hdf5.as_text, types[()])]


def _find_samples(folder: Path) -> dict[str, Path]:
    """Return each sample's matrix file, named by GEO's prefix or else by its subfolder."""
    found = {}
    for pattern in ("*", "*/*"):
        for path in sorted(folder.glob(pattern), reverse=True):  # so a plain file outranks its .gz
            if (match := _MATRIX_FILE.fullmatch(path.name)) and not path.name.startswith("."):
                words = *path.relative_to(folder).parts[:-1], match[1].rstrip("_-.")
                found["_".join(filter(None, words)) or "matrix.mtx"] = path
        if found:
            return dict(sorted(found.items()))
    raise ValueError(
        "a folder must hold 10x Genomics' matrix.mtx, features.tsv or genes.tsv, and barcodes.tsv, "
        "each plain or gzipped, but this one has no matrix.mtx"
    )


def _find_lists(folder: Path, *names: str) -> dict[str, Path]:
    """Find the files whose names end in one of ``names``, by their prefix in lower case.

    Of several with one prefix, the earlier name is taken, and a plain file before its ``.gz``.
    """
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    found: dict[str, Path] = {}
    for ending in (name + suffix for name in names for suffix in ("", ".gz")):
        for path in paths:
            if path.name.lower().endswith(ending):
                found.setdefault(path.name.lower().removesuffix(ending), path)
    return found


def _features_and_barcodes(matrix: Path, folder: Path) -> tuple[Path, Path]:
    """Find the lists of a matrix's rows and columns. Samples in ``folder`` may share the first."""
    prefix = _MATRIX_FILE.sub(r"\1", matrix.name)
    features = _find_lists(matrix.parent, *_FEATURE_FILES).get(prefix.lower())
    barcodes = _find_lists(matrix.parent, _BARCODE_FILE).get(prefix.lower())
    if not features:
        samples = _find_lists(folder, _BARCODE_FILE, "matrix.mtx")
        shared = [
            one for at, one in _find_lists(folder, *_FEATURE_FILES).items() if at not in samples
        ]
        named = [one for one in shared if prefix.startswith(one.name.rpartition("_")[0] + "_")]
        if len(shared := named or shared) == 1:
            (features,) = shared
    if features and barcodes:
        return features, barcodes
    missing = [_BARCODE_FILE] if features else _FEATURE_FILES
    raise ValueError(
        f"there is no {' or '.join(prefix + name for name in missing)} beside {matrix.name}; "
        "load that file itself to get the matrix as it is stored"
    )


def _read_lines(path: Path) -> list[tuple[int, bytes]]:
    """Return the lines of a file that are not blank, with their numbers."""
    with errors_named(path.name), reading(path) as stream:
        return [(number, line) for number, line in numbered_lines(stream, b"#") if line.strip()]


def _listed_types(path: Path) -> list[str]:
    """Return the type of each feature: the third column, unless that is absent or a coordinate."""
    lines = _read_lines(path)
    if path.name.lower().endswith((".bed", ".bed.gz")):
        return ["Peaks" for _, line in lines if not line.startswith((b"#", b"track ", b"browser "))]
    types = [b"".join(line.split(b"\t")[2:3]).strip().strip(b'"') for _, line in lines]
    kinds = set(types)
    if not any(kinds) or (_GENES.encode() not in kinds and any(map(_COORDINATE.fullmatch, kinds))):
        return [_GENES] * len(lines)
    if not all(types):
        with errors_named(path.name):
            raise bad_line(*lines[types.index(b"")], "it lacks a feature type after its second tab")
    return [*map(hdf5.as_text, types)]
