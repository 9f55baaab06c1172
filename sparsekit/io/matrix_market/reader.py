"""Matrix Market text, parsed by `scipy.io` as it streams in."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import scipy  # loads `scipy.io` on first use

from sparsekit.dispatch.tape import wrap
from sparsekit.io.checks import check_mirrored_values
from sparsekit.io.matrix_market.entries import checked_entries
from sparsekit.io.matrix_market.header import Header, split_header
from sparsekit.io.summary import Summary
from sparsekit.io.text import bad_line, blocks
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import coo_of

_SCIPYS_ERROR = re.compile(r"Line ([0-9]+): (.*)")
_BLOCKS_OF_SHORT_FILE = 8


def read(stream: IO[bytes]) -> Any:
    """The entries of a coordinate file as a COO tensor, or the dense tensor of an array file."""
    header, body = split_header(blocks(stream, b"%"))
    matrix = _parsed(stream, header, checked_entries(body, header))
    if header.format == "array":
        if header.symmetry != "general":
            check_mirrored_values(header.symmetry, matrix, matrix.diagonal())
        return wrap(matrix)
    (rows, cols), values = matrix.coords, matrix.data
    del matrix
    if header.symmetry != "general":
        _check_triangle(header, rows, cols, values)
    # The rows grow into the coordinates: stacking would hold both twice. SciPy has checked them.
    coords = np.require(rows, requirements="O")
    del rows
    coords.resize((2, len(cols)), refcheck=False)
    coords[1] = cols
    del cols
    return wrap(coo_of(header.shape, coords, values, values.dtype.type(0), coords.dtype))


def peek(stream: IO[bytes]) -> Summary:
    header, _ = split_header(blocks(stream, b"%"))
    layout = "coo" if header.format == "coordinate" else "dense"
    return Summary(header.shape, np.dtype(header.field.dtype), layout)


class _Pipe(io.RawIOBase):
    """Blocks as a stream. An error ends it, and is kept rather than thrown through C++ threads."""

    def __init__(self, source: Iterator[bytes]) -> None:
        self._source, self._block = source, io.BytesIO()
        self.errors: list[Exception] = []

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while not (count := self._block.readinto(buffer)):
                self._block = io.BytesIO(next(self._source))
        except StopIteration:
            return 0
        except Exception as error:
            self.errors.append(error)
            return 0
        return count


def _parsed(stream: IO[bytes], header: Header, entries: Iterator[bytes]) -> Any:
    if header.format == "array" and not header.listed:  # SciPy would divide by zero rows
        for _ in entries:
            pass
        return np.zeros(header.shape, header.field.dtype)
    _require_room(header, entries)
    pipe = _Pipe(itertools.chain([header.plain_text()], entries))
    try:
        matrix = scipy.io.mmread(io.BufferedReader(pipe, 1 << 16), spmatrix=False)
    except (OverflowError, ValueError) as error:
        if not pipe.errors:
            raise _with_its_line(error, stream, header) from None
    if pipe.errors:
        # The traceback holds SciPy's C++ reader, which holds the pipe. If the pipe kept the error,
        # that would be a cycle which the garbage collector cannot see.
        raise pipe.errors.pop()
    return matrix


def _require_room(header: Header, entries: Iterator[bytes]) -> None:
    entry_bytes = np.dtype(header.field.dtype).itemsize + 4 * header.indices
    count = header.listed * (1 if header.symmetry == "general" else 2)
    try:
        require_memory(count * entry_bytes, f"a matrix of {header.listed:,} entries")
    except MemoryError:
        for _ in itertools.islice(entries, _BLOCKS_OF_SHORT_FILE):  # whose count says more
            pass
        raise


def _with_its_line(error: Exception, stream: IO[bytes], header: Header) -> Exception:
    """SciPy finds the numbers that are out of range, and counts lines from our own header."""
    found = _SCIPYS_ERROR.match(str(error))
    if not found:
        return error
    number = int(found[1]) - header.plain_text().count(b"\n") + header.lines
    stream.seek(0)
    lines = itertools.chain.from_iterable(map(bytes.splitlines, blocks(stream, b"%")))
    rules = [f"rows count from 1 to {header.shape[0]} and columns from 1 to {header.shape[1]}"]
    rules = rules * bool(header.indices)
    rules += [f"values must fit in {header.field.dtype}"] * header.field.integers
    rule = f"a number in it is out of range: {', and '.join(rules)}" if rules else found[2]
    return bad_line(number, next(itertools.islice(lines, number - 1, None), b""), rule)


def _check_triangle(header: Header, *whole: Array) -> None:
    """Refuse listed entries that mirroring would double, or that contradict the symmetry."""
    rows, cols, values = (part[: header.listed] for part in whole)
    if (rows < cols).any() and (rows > cols).any():
        raise ValueError(
            f"a {header.symmetry} file lists one triangle, but this one has entries in both; "
            "if it lists the whole matrix, change the header to 'general'"
        )
    check_mirrored_values(header.symmetry, values, values[rows == cols])
