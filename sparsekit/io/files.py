"""`load` and `save`, which choose a format and a compression by a file's suffix."""

import bz2
import functools
import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sparsekit.autograd.operands import to_record
from sparsekit.autograd.tape import wrap
from sparsekit.io import matrix_market
from sparsekit.storage.places import CPU, place_of


class Format(NamedTuple):
    open: Callable[..., Any]
    decode: Callable[[bytes], Any]  # gives a record or an ndarray
    encode: Callable[[Any], bytes]


# Level 9, the default, takes several times as long and saves next to nothing.
_open_gzip = functools.partial(gzip.open, compresslevel=6)

FORMATS = {
    ".mtx": Format(open, matrix_market.decode, matrix_market.encode),
    ".mtx.gz": Format(_open_gzip, matrix_market.decode, matrix_market.encode),
    ".mtx.bz2": Format(bz2.open, matrix_market.decode, matrix_market.encode),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a tensor from a Matrix Market file: ``.mtx``, ``.mtx.gz`` or ``.mtx.bz2``.

    Returns
    -------
    COOTensor or DenseTensor
        A coordinate file gives its entries as listed, followed by the mirror images that its
        symmetry implies. An array file gives a dense tensor.

    Raises
    ------
    ValueError
        If the file is malformed or damaged.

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
    try:
        file_format = _format_of(path)
        with file_format.open(path, "rb") as stream:
            return wrap(file_format.decode(_contents(stream)))
    except ValueError as error:
        raise ValueError(f"load: {path}: {error}") from None


def save(path: str | os.PathLike[str], obj: Any) -> None:
    """Write a matrix as Matrix Market: ``.mtx``, ``.mtx.gz`` or ``.mtx.bz2``.

    `load` gives back the same values, widened to 64 bits. An existing file is replaced only once
    the new one is complete.

    Parameters
    ----------
    path : str or path
    obj : tensor, array_like or SciPy sparse matrix
        It must have two axes and, if sparse, a fill value of zero.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.mtx.gz")
    ...     sk.save(path, sk.from_dense([[0.0, 0.1]]))
    ...     sk.load(path).to_numpy()
    array([[0. , 0.1]])
    """
    path = Path(path)
    try:
        file_format = _format_of(path)
        contents = file_format.encode(_on_host(to_record(obj)))
    except ValueError as error:
        raise ValueError(f"save: {path}: {error}") from None
    except TypeError as error:
        raise TypeError(f"save: {path}: {error}") from None
    target = path.parent.resolve(strict=True).joinpath(path.name).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with file_format.open(draft, "wb") as stream:
            stream.write(contents)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _format_of(path: Path) -> Format:
    for suffix, file_format in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return file_format
    raise ValueError(f"the name must end in one of {', '.join(FORMATS)}")


def _contents(stream: Any) -> bytes:
    try:
        return bytes(stream.read())
    except (EOFError, OSError, zlib.error) as error:
        if getattr(error, "errno", None):  # the system failed, not the decompressor
            raise
        raise ValueError(f"the archive is damaged, or is not what its name says: {error}") from None


def _on_host(record: Any) -> Any:
    if place_of(record) != CPU:
        raise TypeError(f"the tensor is on the {place_of(record)}; call cpu() first")
    return record
