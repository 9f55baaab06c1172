"""Read Matrix Market text: we check each block of lines, and `scipy.io` parses its numbers.

The check is a table look-up for each byte. Converting numbers is left to SciPy, whose C++ parser is
correctly rounded and runs on its own threads.
"""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import scipy  # loads `scipy.io` on first use

from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io.checks import check_mirrored_values
from sparsekit.io.matrix_market.entries import checked_entries
from sparsekit.io.matrix_market.header import Header, split_header
from sparsekit.io.summary import Summary
from sparsekit.io.text import bad_line, blocks, numbered_lines
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import coo_of

_SCIPYS_ERROR = re.compile(r"Line ([0-9]+): (.*)")
_BLOCKS_OF_SHORT_FILE = 8


def read(stream: IO[bytes]) -> Variable:
    """Return a COO tensor for a coordinate file, or a dense tensor for an array file."""
    header, body = split_header(blocks(stream, b"%"))
    matrix = _parse_with_scipy(stream, header, checked_entries(body, header))
    if isinstance(matrix, np.ndarray):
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
    """Describe the matrix from the header alone."""
    header, _ = split_header(blocks(stream, b"%"))
    layout = "coo" if header.format == "coordinate" else "dense"
    return Summary(header.shape, np.dtype(header.field.dtype), layout)


class _BlockStream(io.RawIOBase):
    """A stream that reads from an iterator of blocks.

    An error ends the stream and is kept in ``errors``, since it must not pass through SciPy's C++
    threads.
    """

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


def _parse_with_scipy(
    stream: IO[bytes], header: Header, entries: Iterator[bytes]
) -> "scipy.sparse.coo_array | Array":
    """Pass the checked entries to `scipy.io.mmread`, and return its matrix or array."""
    if header.format == "array" and not header.listed:  # SciPy would divide by zero rows
        for _ in entries:
            pass
        return np.zeros(header.shape, header.field.dtype)
    _require_memory(header, entries)
    pipe = _BlockStream(itertools.chain([header.plain_text()], entries))
    try:
        matrix = scipy.io.mmread(io.BufferedReader(pipe, 1 << 16), spmatrix=False)
    except (OverflowError, ValueError) as error:
        if not pipe.errors:
            raise _quote_line(error, stream, header) from None
    if pipe.errors:
        # The traceback holds SciPy's C++ reader, which holds the pipe. If the pipe kept the error,
        # that would be a cycle which the garbage collector cannot see.
        raise pipe.errors.pop()
    return matrix


def _require_memory(header: Header, entries: Iterator[bytes]) -> None:
    """Raise MemoryError if the promised entries do not fit, or ValueError if few follow."""
    entry_bytes = np.dtype(header.field.dtype).itemsize + 4 * header.indices
    count = header.listed * (1 if header.symmetry == "general" else 2)
    try:
        require_memory(count * entry_bytes, f"a matrix of {header.listed:,} entries")
    except MemoryError:
        for _ in itertools.islice(entries, _BLOCKS_OF_SHORT_FILE):  # a short file raises here
            pass
        raise


def _quote_line(error: Exception, stream: IO[bytes], header: Header) -> Exception:
    """Reword SciPy's error for a number out of range, so that it quotes the file's own line."""
    found = _SCIPYS_ERROR.match(str(error))
    if not found:
        return error
    number = int(found[1]) - header.plain_text().count(b"\n") + header.lines
    line = next((line for at, line in numbered_lines(stream, b"%") if at == number), b"")
    rules = [f"rows count from 1 to {header.shape[0]} and columns from 1 to {header.shape[1]}"]
    rules = rules * bool(header.indices)
    rules += [f"values must fit in {header.field.dtype}"] * header.field.integers
    rule = f"a number in it is out of range: {', and '.join(rules)}" if rules else found[2]
    return bad_line(number, line, rule)


def _check_triangle(header: Header, *whole: Array) -> None:
    """Raise ValueError if a symmetric file lists both triangles, or contradicts its symmetry."""
    rows, cols, values = (part[: header.listed] for part in whole)
    if (rows < cols).any() and (rows > cols).any():
        raise ValueError(
            f"a {header.symmetry} file lists one triangle, but this one has entries in both; "
            "if it lists the whole matrix, change the header to 'general'"
        )
    check_mirrored_values(header.symmetry, values, values[rows == cols])
