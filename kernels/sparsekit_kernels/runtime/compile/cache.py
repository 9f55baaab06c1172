"""The disk cache of compiled kernels: Numba's files and folders under a stricter key.

Numba's own key misses edits to other source files, and its one index per function lets two
processes file different code under the same number. Here each specialisation has files of its own,
which hold the full key and a checksum. A cache that is absent, stale, damaged or unwritable only
costs a compilation.
"""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config, types
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

SOURCES = next(folder for folder in Path(__file__).parents if folder.name == "sparsekit_kernels")


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def _sources_digest() -> str:
    """Return a hash of all kernel sources, so that any edit invalidates the cache."""
    try:
        return _digest(b"".join(path.read_bytes() for path in sorted(SOURCES.rglob("[!.]*.py"))))
    except OSError:
        return _digest(os.urandom(16))  # unknown sources match no other process's files


# Taken on import: after an edit or an upgrade, the files no longer describe the code that runs.
_SOURCES_DIGEST = _sources_digest()


def _described(given: object) -> object:
    """Describe a Numba type in full. Its own repr leaves out the fields of a NamedTuple."""
    if isinstance(given, types.BaseTuple):
        return repr(given), getattr(given, "fields", None), [_described(item) for item in given]
    return repr(given)


class Entry:
    """The cache files of one function, compiled for one tuple of argument types."""

    def __init__(self, function: Callable[..., Any], argument_types: tuple[Any, ...]) -> None:
        self._function = function
        machine = cpu_target.target_context.codegen().magic_tuple()
        options = config.BOUNDSCHECK, config.OPT
        arguments = [_described(one) for one in argument_types]
        identity = function.__module__, function.__qualname__, arguments, machine, options
        self._key = _digest(repr(identity).encode())

    def _open(self) -> tuple[Any, Any]:
        """Return Numba's serialiser of compiled code, and its handle on this entry's files."""
        codec = caching.CompileResultCacheImpl(self._function)
        name = codec.get_filename_base(f"{self._function.__name__}.{self._key}", "")
        stamp = _SOURCES_DIGEST, codec.locator.get_source_stamp()
        return codec, caching.IndexDataCacheFile(codec.locator.get_cache_path(), name, stamp)

    def _checksum(self, code: bytes) -> str:
        return _digest(f"{self._key}{_SOURCES_DIGEST}".encode() + code)

    def load(self) -> CompileResult | None:
        """Return the cached compile result, or None if it is missing, stale or damaged."""
        with contextlib.suppress(Exception):
            codec, files = self._open()
            checksum, code = files.load(self._key)
            if checksum == self._checksum(code):
                return codec.rebuild(cpu_target.target_context, pickle.loads(code))
        return None

    def save(self, compiled: CompileResult) -> None:
        """Store a compile result. Any failure to do so is ignored."""
        with contextlib.suppress(Exception):
            codec, files = self._open()
            if codec.check_cachable(compiled):
                code = serialize.dumps(codec.reduce(compiled))
                files.flush()  # a damaged index would fail the save
                files.save(self._key, (self._checksum(code), code))
