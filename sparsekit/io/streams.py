"""Opening files: compression, progress, safe replacement, and one kind of error for damage."""

import bz2
import contextlib
import errno
import functools
import gzip
import io
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from sparsekit.io.permissions import copy_permissions
from sparsekit.support.progress import Update, progress_bar

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

# What gzip, bz2, zipfile and h5py raise for bytes that they cannot make sense of.
_DAMAGE = (EOFError, KeyError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, with decompression, a progress bar, and ValueError for damage."""
    with (
        progress_bar(f"Loading {path.name}", path.stat().st_size) as update,
        io.BufferedReader(_ProgressFile(update, path, "r")) as file,
        _through_compression(file, path.name) as stream,
        _damage_as_value_error(),
    ):
        yield stream


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Open a stream, compressed as the name says, that replaces ``path`` if the block succeeds."""
    with (
        progress_bar(f"Saving {path.name}", None) as update,
        _atomic_replacement(path, update) as draft,
        _through_compression(draft, path.name) as stream,
    ):
        yield stream


class _ProgressFile(io.FileIO):
    """A file that updates a progress bar with the bytes read or written, for every format."""

    def __init__(self, update: Update, path: Path, mode: str, permissions: int = 0o666) -> None:
        super().__init__(str(path), mode, opener=functools.partial(os.open, mode=permissions))
        self._update, self._passed = update, 0

    def readinto(self, buffer: "WriteableBuffer") -> int:
        count = super().readinto(buffer) or 0
        self._passed += count
        self._update(self._passed)
        return count

    def write(self, buffer: "ReadableBuffer") -> int:
        count = super().write(buffer)
        self._passed += count
        self._update(status=f"{self._passed / 1e6:,.0f} MB")
        return count


def _through_compression(file: IO[bytes], name: str) -> AbstractContextManager[Any]:
    """Wrap a file in gzip or bzip2 if ``name`` ends in their suffix. The file is left open."""
    mode: Literal["rb", "wb"] = "wb" if file.writable() else "rb"
    if name.lower().endswith(".gz"):
        # Level 9, the default, takes several times as long and saves next to nothing.
        return gzip.GzipFile(name, mode, compresslevel=6, fileobj=file)
    if name.lower().endswith(".bz2"):
        return bz2.BZ2File(file, mode)
    return contextlib.nullcontext(file)


@contextlib.contextmanager
def _atomic_replacement(path: Path, update: Update) -> Iterator[IO[bytes]]:
    """Yield a new file that is renamed to ``path`` if the block succeeds, and deleted otherwise.

    It is created beside ``path``: on Windows, a file from a temporary folder would keep that
    folder's owner-only access.
    """
    target = path.parent.resolve(strict=True).joinpath(path.name).resolve()
    permissions = 0o666
    if target.exists():
        target.open("r+b").close()  # a rename would ignore the file's write protection
        permissions = 0o600  # until it has the old group and access list
    # 48 characters of any script leave the name within 255 bytes.
    draft = target.with_name(f"{target.name[:48]}.{secrets.token_hex(6)}.unfinished")
    try:
        with io.BufferedWriter(_ProgressFile(update, draft, "x", permissions)) as file:
            yield file
            file.flush()
            if target.exists():
                copy_permissions(target, file.fileno())
            os.fsync(file)  # or a crash could keep the new name and lose the contents
        draft.replace(target)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


@contextlib.contextmanager
def _damage_as_value_error() -> Iterator[None]:
    """Turn any error caused by a file's contents into a plain ValueError."""
    try:
        yield
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(str(error)) from None
    except _DAMAGE as error:
        # The system failed, unless a damaged offset made it seek before the start.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise ValueError(
            f"the file is truncated or damaged, or is not what its name says: {error}"
        ) from None
