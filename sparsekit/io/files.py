"""`load` and `save`, which choose a format by a file's suffix."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io import binsparse, frostt, hdf5, npz
from sparsekit.io.checks import host_data
from sparsekit.io.matrix_market import reader as mtx_reader
from sparsekit.io.matrix_market import writer as mtx_writer
from sparsekit.io.single_cell import h5ad, tenx
from sparsekit.io.streams import reading, writing
from sparsekit.io.summary import Summary

T = TypeVar("T")


class Reader(NamedTuple):
    """How to read one format, and which of `load`'s options it takes."""

    read: Callable[..., Any]  # takes a stream, and its options by keyword
    peek: Callable[[IO[bytes]], Summary] | None = None  # without it, the whole file is read
    options: tuple[str, ...] = ()


class Format(NamedTuple):
    """A format that can be both read and written."""

    reader: Reader
    write: Callable[[IO[bytes], object], None]


_UNSUPPORTED_OPTIONS = {
    "key": "the file holds one tensor, so it takes no key",
    "mmap": npz.NOT_MAPPABLE,
}
_ZARR_SUFFIXES = (".zarr", ".zarr.zip")
_ZARR_MEMBERS = ("zarr.json", ".zgroup", ".zarray")


def _read_h5ad(stream: IO[bytes], key: str | None = None) -> Variable:
    with hdf5.open_file(stream) as file:
        return wrap(h5ad.find_matrix(file, key).whole())


def _read_hdf5(stream: IO[bytes], key: str | None = None) -> Variable:
    """Read Binsparse, AnnData or 10x Genomics, whichever the contents of the HDF5 file show."""
    with hdf5.open_file(stream) as file:
        if "binsparse" in file.attrs:
            if key is not None:
                raise ValueError(_UNSUPPORTED_OPTIONS["key"])
            return binsparse.read(file)
        if h5ad.is_anndata(file):
            return wrap(h5ad.find_matrix(file, key).whole())
        if tenx.groups(file):
            return tenx.read(file, key)
    raise ValueError(
        "the root group has no attribute 'binsparse', and neither AnnData's groups nor those of "
        "10x Genomics, so this HDF5 file is in none of the supported formats"
    )


_MATRIX_MARKET = Format(Reader(mtx_reader.read, mtx_reader.peek), mtx_writer.write)
_FROSTT = Format(Reader(frostt.read), frostt.write)
_HDF5 = Format(Reader(_read_hdf5, options=("key",)), binsparse.write)

FORMATS = {
    ".npz": Format(Reader(npz.read, npz.peek, ("key", "mmap")), npz.write),
    ".mtx": _MATRIX_MARKET,
    ".mtx.gz": _MATRIX_MARKET,
    ".mtx.bz2": _MATRIX_MARKET,
    ".tns": _FROSTT,
    ".tns.gz": _FROSTT,
    ".h5": _HDF5,
    ".hdf5": _HDF5,
}
_READERS = {suffix: one.reader for suffix, one in FORMATS.items()}
_READERS[h5ad.SUFFIX] = Reader(_read_h5ad, options=("key",))


@public
def load(path: str | os.PathLike[str], *, key: str | None = None, mmap: bool = False) -> Any:
    """Read a file in the format that its suffix names. No file can make this run code.

    Parameters
    ----------
    path : str or path
        ``.npz`` (ours, SciPy's or pydata/sparse's); Matrix Market ``.mtx``, ``.mtx.gz`` or
        ``.mtx.bz2``; FROSTT ``.tns`` or ``.tns.gz``; a folder from 10x Genomics; or, with h5py,
        AnnData's ``.h5ad``, and ``.h5`` or ``.hdf5`` of Binsparse or from 10x Genomics.
    key : str, optional
        Which matrix to read, where there are several: ``"layers/counts"`` in an ``.h5ad``, whose
        default is ``"X"``; a genome, feature type or sample from 10x; an item of a saved dict.
        The error for a wrong key lists the right ones.
    mmap : bool
        True maps the arrays of an ``.npz`` that `save` wrote, read-only, so that all processes
        which load it share one copy. Nothing may write to the file while they use it.

    Returns
    -------
    object
        From our own ``.npz``, whatever was saved. From any other file, a tensor. Counts from 10x
        Genomics come as cells by genes.

    Raises
    ------
    ValueError
        If the file is malformed, damaged, or of a newer version of its format.
    MemoryError
        If its header promises more than memory holds.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.mtx")
    ...     sk.save(path, [[1, 2]])
    ...     sk.load(path)
    DenseTensor([[1, 2]])
    """
    path = Path(path)
    options: dict[str, Any] = {} if key is None else {"key": key}
    if mmap:
        options["mmap"] = True
    with errors_named(str(path)):
        _refuse_zarr(path)
        if path.is_dir():
            _require_options(options, ("key",))
            return tenx.read_folder(path, key)
        reader = _reader_of(path)
        _require_options(options, reader.options)
        with reading(path) as stream:
            return reader.read(stream, **options)


@public
def save(path: str | os.PathLike[str], obj: object) -> None:
    """Write a file in the format that its suffix names, as listed for `load`.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    path : str or path
        Not ``.h5ad``, which is only read. ``.h5`` gives Binsparse.
    obj : object
        ``.npz`` takes tensors, arrays, SciPy sparse matrices, built-in layers, numbers, strings,
        bools and None, and nested dicts, lists and tuples of those. The other formats take one
        tensor, array or SciPy sparse matrix.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "run.npz")
    ...     sk.save(path, {"epoch": 3, "graph": sk.from_dense([[0.0, 0.1]])})
    ...     sk.load(path)["graph"].to_numpy()
    array([[0. , 0.1]])
    """
    path = Path(path)
    with errors_named(str(path)):
        if path.name.lower().endswith((h5ad.SUFFIX, *_ZARR_SUFFIXES)):
            raise ValueError(
                ".h5ad is read-only here, and zarr is not written either; write them with anndata, "
                "as in anndata.AnnData(x.to_scipy()).write_h5ad(path), or save as .npz or .h5"
            )
        file_format = _format_of(path, FORMATS)
        with writing(path) as stream:
            file_format.write(stream, obj)


def peek(path: Path, key: str | None = None) -> Summary:
    """Describe the tensor that `load` would give, from the header alone if the format allows."""
    with errors_named(str(path)):
        _refuse_zarr(path)
        if key is None and not path.is_dir() and (from_header := _reader_of(path).peek):
            with reading(path) as stream:
                return from_header(stream)
        x = load(path, key=key)
        if not isinstance(x, Variable):
            raise ValueError(f"{key!r} must be a tensor, not a {type(x).__name__}")
    data = host_data(x)
    return Summary(
        data.shape, data.dtype, getattr(data, "layout", "dense"), getattr(data, "fill", 0)
    )


def _refuse_zarr(path: Path) -> None:
    """Raise ValueError, with advice, if the path is a zarr store."""
    is_store = path.is_dir() and any((path / name).exists() for name in _ZARR_MEMBERS)
    if is_store or path.name.lower().endswith(_ZARR_SUFFIXES):
        raise ValueError(
            "a zarr store is not read; open it with zarr or anndata, as in "
            "from_scipy(anndata.read_zarr(path).X), or convert it to .h5ad"
        )


def _reader_of(path: Path) -> Reader:
    if not path.suffix:
        path.stat()  # a folder's name that is mistyped is a missing file, not an unknown format
    return _format_of(path, _READERS)


def _format_of(path: Path, by_suffix: Mapping[str, T]) -> T:
    """Return the item of ``by_suffix`` whose suffix ends the path's name."""
    for suffix, found in by_suffix.items():
        if path.name.lower().endswith(suffix):
            return found
    raise ValueError(f"the name must end in one of {', '.join(by_suffix)}")


def _require_options(given: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    """Raise ValueError for an option of `load` that the format does not take."""
    for name in given:
        if name not in allowed:
            raise ValueError(_UNSUPPORTED_OPTIONS[name])
