"""FROSTT's ``.tns`` text: on each line, indices that count from 1 and a value.

The format states neither a shape nor a count of entries, so we write both in a comment, and check a
file that has the comment against them. NumPy parses the numbers.
"""

import collections
import itertools
import operator
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io.checks import canonical_data
from sparsekit.io.text import bad_line, blocks, is_real, whole_number, with_e_exponents
from sparsekit.storage.arrays import MAX_LENGTH, MAX_RANK, Array, Shape, as_shape, require_memory
from sparsekit.storage.sparse import INT64, SparseBase, coo_of

_SUMMARY = re.compile(r"\s*#\s*sparsekit:\s*shape((?:\s+[0-9]+)+),\s*([0-9]+)\s+entries\s*", re.I)
_NO_ENTRIES = re.compile(rb"(?:\s++|#[^\r\n]*+)*+")
_EXACT_IN_FLOAT = 2**53
_LINES_AT_ONCE = 1 << 16
_LINES_THAT_VOTE = 100
_FIX = "fix the line, or start it with # to make it a comment"
_RULE = (
    f"each line holds 1 to {MAX_RANK} indices (whole numbers from 1 to 2**63 - 1) and a number "
    f"such as -1.5e3, in ASCII or UTF-8 text with spaces or tabs between them; {_FIX}"
)


class _Line(NamedTuple):
    number: int
    text: bytes

    @property
    def words(self) -> list[str]:
        """Return the words of the line before any comment."""
        return self.text.decode(errors="replace").partition("#")[0].split()

    def error(self, rule: str) -> ValueError:
        return bad_line(self.number, self.text, rule)


class _Block(NamedTuple):
    first: int  # the number of its first line
    lines: list[bytes]

    def entries(self) -> Iterator[_Line]:
        """Iterate over the lines that are neither blank nor comments."""
        return (line for line in map(_Line, itertools.count(self.first), self.lines) if line.words)


class _LineFormat(NamedTuple):
    """The number of indices on every line, and their bounds if the shape is known."""

    rank: int
    shape: Shape | None
    source: str  # where the rank comes from, for error messages


def read(stream: IO[bytes]) -> Variable:
    """Return the COO tensor of float64 in a FROSTT file."""
    shape, promised, body = _read_header(blocks(stream, b"#"))
    if shape and promised:
        require_memory(promised * 8 * (len(shape) + 1), f"a tensor of {promised:,} entries")
    if shape:
        form = _LineFormat(len(shape), shape, f"the opening comment's shape {shape}")
    else:
        form, body = _infer_format(body)
    coord_parts, value_parts, found = [np.empty((form.rank, 0), INT64)], [np.empty(0)], 0
    for block in body:
        coords, values = _parse_block(block, form)
        if promised is not None and found + len(values) > promised:
            raise next(itertools.islice(block.entries(), promised - found, None)).error(
                f"the {promised} entries that the opening comment promises have all come before "
                "it; if the file was edited on purpose, delete the comment"
            )
        coord_parts.append(coords)
        value_parts.append(values)
        found += len(values)
    if promised is not None and promised != found:
        raise ValueError(
            f"the opening comment promises {promised} entries, but {found} follow; "
            "if the file was edited on purpose, delete the comment"
        )
    coords, values = np.hstack(coord_parts), np.hstack(value_parts)
    del coord_parts, value_parts
    shape = shape or as_shape((coords.max(axis=1) + 1).tolist())
    return wrap(coo_of(shape, coords, values, np.float64(0), INT64))


def write(stream: IO[bytes], obj: object) -> None:
    """Write the entries of a real sparse tensor, after a comment with its shape and their count."""
    data = canonical_data(obj)
    if not isinstance(data, SparseBase):
        raise TypeError("FROSTT holds sparse tensors; convert with from_dense(), or save as .npz")
    data = data.flat
    data.require_zero_fill()
    values = _as_floats(data.values)
    shape = " ".join(map(str, data.shape))
    stream.write(f"# sparsekit: shape {shape}, {len(values)} entries\n".encode())
    line = "%d " * data.ndim + "%r\n"  # repr gives the fewest digits that read back exactly
    for start in range(0, len(values), _LINES_AT_ONCE):
        part = slice(start, start + _LINES_AT_ONCE)
        indices = data.coords[:, part].astype(np.int64) + 1
        entries = zip(*indices.tolist(), values[part].tolist(), strict=True)
        stream.write("".join(map(line.__mod__, entries)).encode())


def _read_header(texts: Iterator[bytes]) -> tuple[Shape | None, int | None, Iterator[_Block]]:
    """Return the shape and count in our opening comment, or Nones, and the blocks of entries."""
    shape = promised = None
    first = 1
    for text in texts:
        end = _first_entry_offset(text)
        for line in filter(None, text[:end].splitlines()):
            if summary := _SUMMARY.fullmatch(line.decode(errors="replace")):
                shape, promised = as_shape([*map(int, summary[1].split())]), int(summary[2])
        if end < len(text):
            return shape, promised, _numbered_blocks(itertools.chain([text], texts), first)
        first += len(text.splitlines())
    return shape, promised, iter([])


def _first_entry_offset(text: bytes) -> int:
    """Return the offset of the first line that holds an entry, or the length of the text."""
    match = _NO_ENTRIES.match(text)
    return match.end() if match else 0


def _numbered_blocks(texts: Iterator[bytes], first: int) -> Iterator[_Block]:
    """Yield the blocks that have entries. ``first`` is the number of the first line."""
    for text in texts:
        block = _Block(first, text.splitlines())
        if _first_entry_offset(text) < len(text) and any(block.entries()):
            yield block
        first += len(block.lines)


def _infer_format(body: Iterator[_Block]) -> tuple[_LineFormat, Iterator[_Block]]:
    """Infer the rank from most of the opening lines, since the first may be the faulty one.

    Return the format, and the blocks again from their start.
    """
    opening = [*itertools.islice(body, 2)]
    entries = itertools.chain.from_iterable(block.entries() for block in opening)
    lines = [*itertools.islice(entries, _LINES_THAT_VOTE)]
    if not lines:
        raise ValueError("the file has no entries, so its shape is unknown")
    if _opens_with_sizes([line.words for line in lines]):
        raise lines[0].error(
            "a FROSTT file has no lines for its rank, count or lengths; delete them, or start "
            "them with #"
        )
    votes = collections.Counter(len(line.words) for line in lines)
    width = max(votes, key=lambda one: (votes[one], one))  # in a tie, assume a lost word
    model = next(line for line in lines if len(line.words) == width)
    if not 2 <= width <= MAX_RANK + 1:
        raise model.error(_RULE)
    form = _LineFormat(width - 1, None, f"the others, such as line {model.number}")
    return form, itertools.chain(opening, body)


def _opens_with_sizes(lines: list[list[str]]) -> bool:
    """Return whether the file opens with its rank and shape, as some variants of FROSTT do."""
    rank, widths = whole_number(lines[0][0].encode()), [*map(len, lines)]
    if widths[0] > 2 or rank != widths[-1] - 1 or not all(map(str.isdigit, lines[0])):
        return False
    return (widths[-1] - 1, widths[-1]) in itertools.pairwise(widths[1:4])


def _parse_block(block: _Block, form: _LineFormat) -> tuple[Array, Array]:
    """Return the coordinates, from 0, and the values of a block's entries.

    Indices are parsed as floats, since `numpy.savetxt` prints them so. A block in which that fails
    or could round is parsed again line by line.
    """
    text = with_e_exponents(b"\n".join(block.lines)).decode(errors="replace")
    columns = [("indices", float, (form.rank,)), ("value", float)]
    try:
        table = np.loadtxt(text.split("\n"), columns, ndmin=1)
    except ValueError:
        return _parse_line_by_line(block, form)
    indices = table["indices"].T
    limits = np.minimum(form.shape or [MAX_LENGTH], _EXACT_IN_FLOAT - 1)[:, None]
    if not ((indices >= 1) & (indices <= limits) & (indices == np.floor(indices))).all():
        return _parse_line_by_line(block, form)
    return indices.astype(INT64, order="C") - 1, table["value"].copy()


def _parse_line_by_line(block: _Block, form: _LineFormat) -> tuple[Array, Array]:
    """Parse a block slowly, but exactly for large indices, and name any line that is at fault."""
    coords, values = [], []
    for line in block.entries():
        *words, value = (word.encode() for word in line.words)
        if len(words) != form.rank:
            raise line.error(
                f"that does not fit {form.source}: it must hold {form.rank + 1} numbers, the "
                f"indices and then a value, with spaces or tabs between them; {_FIX}"
            )
        indices = [whole_number(word) or 0 for word in words]
        if not (is_real(value) and all(1 <= index <= MAX_LENGTH for index in indices)):
            raise line.error(_RULE)
        if form.shape and any(map(operator.gt, indices, form.shape)):
            raise line.error(f"{form.source} allows no such index")
        coords.append(indices)
        values.append(float(with_e_exponents(value)))
    return np.array(coords, INT64).T - 1, np.array(values)


def _as_floats(values: Array) -> Array:
    """Convert values to float64, and refuse complex ones and integers that could be rounded."""
    if values.dtype.kind == "c":
        raise TypeError(f"FROSTT holds real numbers, not {values.dtype}; save as .npz")
    if values.dtype.kind in "iu":
        extreme = max(int(values.min(initial=0)), int(values.max(initial=0)), key=abs)
        if abs(extreme) > _EXACT_IN_FLOAT:
            raise ValueError(
                f"FROSTT values are read as float64, which may round {extreme}; save as .npz, "
                "or cast to float64 first"
            )
    return values.astype(np.float64, copy=False)
