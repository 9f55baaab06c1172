"""The members of a ZIP archive of ``.npy`` arrays, read without trusting their headers."""

import math
import struct
import tokenize
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sparsekit.storage.arrays import Array, DType, Shape, require_memory

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
_DIRECTORY_ENTRY = b"PK\x01\x02"  # how each one starts
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the name and the extra fields
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HHH")  # its id, its length and the alignment, and then zeros
_PADDING_ID = 0xD935
_ALIGNMENT = 64  # of .npy data within its member too
_CHECKED_BYTES_AT_ONCE = 1 << 18


class Archive:
    """A reader of the members of an open ZIP file.

    Each member can be taken only once, so the arrays together never need more memory than the sizes
    that the archive's directory lists.
    """

    def __init__(self, file: zipfile.ZipFile, mapping: Array | None = None) -> None:
        """Check that the members fit in memory. With a ``mapping`` of the file, arrays view it."""
        self._file, self._mapping = file, mapping
        self._members = {member.filename: member for member in file.infolist()}
        read = (one for one in file.infolist() if mapping is None or not _is_uncompressed(one))
        require_memory(sum(member.file_size for member in read), "the archive")

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def check_directory(self) -> None:
        """Raise BadZipFile if the archive's directory is damaged.

        The directory has no checksum, but each member repeats its name, which zipfile compares.
        """
        for member in self._file.infolist():
            self._file.open(member).close()
            if _DIRECTORY_ENTRY in member.comment:
                raise zipfile.BadZipFile(f"the directory breaks off after {member.filename!r}")

    def take_bytes(self, name: str) -> bytes:
        """Return the contents of a member."""
        return self._file.read(self._take(name))

    def take_array(self, name: str) -> Array:
        """Return the array in a member: a copy, or a view of the mapping if there is one."""
        member = self._take(name)
        with self._file.open(member) as stream:
            shape, is_fortran, dtype = _validated_header(member, stream)
            if self._mapping is None:
                stream.seek(0)
                return npy.read_array(stream, allow_pickle=False)
            contents = _mapped_bytes(member, self._mapping)[stream.tell() :]
            while stream.read(_CHECKED_BYTES_AT_ONCE):  # at the end, zipfile compares the checksum
                pass
        return contents.view(dtype).reshape(shape, order="F" if is_fortran else "C")

    def take_header(self, name: str) -> tuple[Shape, DType]:
        """Return the shape and dtype of the array in a member, without reading its data."""
        member = self._take(name)
        with self._file.open(member) as stream:
            shape, _, dtype = _validated_header(member, stream)
        return shape, dtype

    def _take(self, name: str) -> zipfile.ZipInfo:
        """Remove a member from those still available, and return its directory entry."""
        if name not in self._members:
            raise ValueError(f"the archive lacks the member {name!r}, or uses it twice")
        member = self._members.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"the member {name!r} must be stored or deflated, as NumPy does it")
        return member


def _is_uncompressed(member: zipfile.ZipInfo) -> bool:
    return member.compress_type == zipfile.ZIP_STORED and member.compress_size == member.file_size


def _mapped_bytes(member: zipfile.ZipInfo, mapping: Array) -> Array:
    """Return the bytes of an uncompressed member, as a view of the mapped file."""
    if not _is_uncompressed(member):
        raise ValueError(
            f"the member {member.filename!r} is compressed, so it cannot be mapped; load the file "
            "without mmap and save it again"
        )
    lengths = _LOCAL_HEADER.unpack_from(mapping.data, member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return mapping[start : start + member.file_size]


def _validated_header(member: zipfile.ZipInfo, stream: IO[bytes]) -> tuple[Shape, bool, DType]:
    """Read a ``.npy`` header, check it against the member's size, and return its three fields.

    They are the shape, whether the order is Fortran's, and the dtype.
    """
    name = member.filename
    try:
        shape, is_fortran, dtype = _HEADER_READERS[npy.read_magic(stream)](stream)
    except (KeyError, SyntaxError, ValueError, tokenize.TokenError):
        raise ValueError(f"{name!r} is not a .npy array of version 1 or 2") from None
    if dtype.hasobject:
        raise ValueError(f"{name!r} holds pickled objects, which are never loaded")
    promised, found = math.prod(shape) * dtype.itemsize, member.file_size - stream.tell()
    if promised != found:
        raise ValueError(
            f"the header of {name!r} promises {promised:,} bytes for shape {shape}, "
            f"but {found:,} follow"
        )
    return shape, is_fortran, dtype


def write_archive(stream: IO[bytes], members: dict[str, Array | bytes]) -> None:
    """Write arrays and byte strings as an uncompressed ZIP file that can be memory-mapped."""
    with zipfile.ZipFile(stream, "w") as file:
        for name, contents in members.items():
            with file.open(_aligned_member(name, stream.tell()), "w", force_zip64=True) as member:
                if isinstance(contents, np.ndarray):
                    npy.write_array(member, contents, allow_pickle=False)
                else:
                    member.write(contents)


def _aligned_member(name: str, offset: int) -> zipfile.ZipInfo:
    """Return a ZIP entry for file position ``offset``, padded so that its data is aligned."""
    header = _LOCAL_HEADER.size + len(name.encode()) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
    zeros = -(offset + header) % _ALIGNMENT
    member = zipfile.ZipInfo(name)
    member.extra = _PADDING_FIELD.pack(_PADDING_ID, 2 + zeros, _ALIGNMENT) + bytes(zeros)
    return member
