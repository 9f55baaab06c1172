"""Parse the banner and the size line of a Matrix Market file."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sparsekit.io.text import bad_line, whole_number
from sparsekit.storage.arrays import MAX_LENGTH


class Field(NamedTuple):
    """A kind of value that a banner can name, and how many integers and reals make one."""

    name: str  # that SciPy knows it by
    integers: int
    reals: int
    dtype: str
    description: str


_REAL = Field("real", 0, 1, "float64", "one number, such as -1.5e3")
_FIELDS = {
    "real": _REAL,
    "double": _REAL,
    "float": _REAL,
    "complex": Field("complex", 0, 2, "complex128", "two numbers, such as -1.5e3 2"),
    "integer": Field("integer", 1, 0, "int64", "one integer, such as -15"),
    "unsigned-integer": Field("unsigned-integer", 1, 0, "uint64", "one integer, such as 15"),
    "pattern": Field("pattern", 0, 0, "float64", "no value"),
}
_CHOICES = {
    "format": ("coordinate", "array"),
    "field": tuple(_FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_NOT_BLANK = re.compile(rb"\s*+([^\r\n]++)(?:\r\n?|\n)")
_NOT_COMMENT = re.compile(rb"(?:\s++|%[^\r\n]*+)*+([^\r\n]++)(?:\r\n?|\n)")


class Header(NamedTuple):
    """What the banner and the size line say."""

    format: str
    field: Field
    symmetry: str
    shape: tuple[int, int]
    listed: int  # the number of entry lines that must follow
    lines: int  # up to and including the size line

    @property
    def indices(self) -> int:
        """Return how many indices each entry line starts with."""
        return 2 if self.format == "coordinate" else 0

    def plain_text(self) -> bytes:
        """Return the header as two lines, in the spelling that SciPy accepts."""
        sizes = " ".join(map(str, (*self.shape, self.listed) if self.indices else self.shape))
        kind = f"{self.format} {self.field.name} {self.symmetry}"
        return f"%%MatrixMarket matrix {kind}\n{sizes}\n".encode()


def split_header(blocks: Iterator[bytes]) -> tuple[Header, Iterator[bytes]]:
    """Parse the header, and return it with the blocks of lines that follow it."""
    number, banner, blocks = _next_line(_NOT_BLANK, blocks, 0, "its %%MatrixMarket banner")
    form, field, symmetry = _banner_words(number, banner)
    number, line, blocks = _next_line(_NOT_COMMENT, blocks, number, "its size line")
    rows, cols, *entries = _sizes(number, line, form)
    if symmetry != "general" and rows != cols:
        raise bad_line(number, line, f"a {symmetry} matrix cannot be {rows} x {cols}")
    if form == "coordinate":
        listed = entries[0]
    elif symmetry == "general":
        listed = rows * cols
    else:
        listed = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    return Header(form, _FIELDS[field], symmetry, (rows, cols), listed, number), blocks


def _next_line(
    wanted: re.Pattern[bytes], blocks: Iterator[bytes], number: int, what: str
) -> tuple[int, bytes, Iterator[bytes]]:
    """Return the number and text of the next line that is ``wanted``, and the remaining blocks."""
    for block in blocks:
        if found := wanted.match(block):
            number += len(found[0].splitlines())
            return number, found[1], itertools.chain([block[found.end() :]], blocks)
        number += len(block.splitlines())
    raise ValueError(
        f"the file ends after line {number}, before {what}" if number else "the file is empty"
    )


def _banner_words(number: int, line: bytes) -> list[str]:
    """Check the banner, and return its format, field and symmetry."""
    words = line.decode(errors="replace").lower().split()
    if words[1:2] == ["vector"]:
        raise bad_line(number, line, "vector files are not supported; write an n x 1 matrix")
    if len(words) < 5 or words[0].lstrip("%") != "matrixmarket" or words[1] != "matrix":
        raise bad_line(
            number,
            line,
            "the file must be ASCII or UTF-8 text that opens with a banner such as "
            "'%%MatrixMarket matrix coordinate real general'",
        )
    form, field, symmetry = chosen = words[2:5]
    for (part, choices), word in zip(_CHOICES.items(), chosen, strict=True):
        if word not in choices:
            raise bad_line(number, line, f"the banner's {part} must be one of {', '.join(choices)}")
    if (form, field) == ("array", "pattern"):
        raise bad_line(number, line, "an array file lists values, so it cannot be a pattern")
    if (field, symmetry) == ("unsigned-integer", "skew-symmetric"):
        raise bad_line(number, line, "a skew-symmetric matrix needs signed values")
    return chosen


def _sizes(number: int, line: bytes, form: str) -> list[int]:
    """Parse the size line: rows, columns and, in a coordinate file, entries."""
    words = line.partition(b"%")[0].split()
    sizes = [n for n in map(whole_number, words) if n is not None and 0 <= n <= MAX_LENGTH]
    names = ["rows", "columns", "entries"] if form == "coordinate" else ["rows", "columns"]
    if not len(names) == len(words) == len(sizes):
        raise bad_line(
            number,
            line,
            f"the size line of this {form} file must come here: {len(names)} whole numbers "
            f"({', '.join(names)}) from 0 to 2**63 - 1, with spaces between them",
        )
    return sizes
