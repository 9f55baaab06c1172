"""Check the lines after the size line, and normalise their spelling before SciPy parses them.

SciPy's parser reads as much of a number as it can and skips the rest of the line, so that ``1,5``
is 1. It also pads a truncated symmetric array with zeros, and crashes on some last lines. So it is
only given lines that match the header, and no more of them than that promises.
"""

import re
from collections.abc import Iterator

from sparsekit.io.matrix_market.header import Header
from sparsekit.io.matrix_market.scan import scan_block
from sparsekit.io.text import bad_line, is_real, whole_number, with_e_exponents

_COMMENT = re.compile(rb"%(?<!\S%)[^\n]*+")  # but 5% is no number


def checked_entries(blocks: Iterator[bytes], header: Header) -> Iterator[bytes]:
    """Yield the blocks with every line as a blank or as an entry that SciPy parses correctly.

    Lines keep their positions, so SciPy's line numbers stay valid. Raise ValueError for a malformed
    line, or for more or fewer entries than the header promises.
    """
    number, found = header.lines, 0
    for block in filter(None, blocks):
        text, lines, entries = _check_block(block, number, header)
        if found + entries > header.listed:
            filled = [at for at, line in enumerate(text.splitlines()) if line.strip()]
            at = filled[header.listed - found]
            raise bad_line(
                number + at + 1,
                block.splitlines()[at],
                f"the {header.listed} entries that the size line promises have all come before it",
            )
        if found < header.listed:  # SciPy needs no blank lines after the last entry
            yield text
        number, found = number + lines, found + entries
    if found < header.listed:
        raise ValueError(f"the header promises {header.listed} entries, but {found} follow")


def _check_block(block: bytes, number: int, header: Header) -> tuple[bytes, int, int]:
    """Check the block after line ``number``; return its text, and its line and entry counts."""
    scan = scan_block(block, header) if block.endswith(b"\n") else None
    if scan and not scan.irregular_ends:
        return scan.text, scan.lines, scan.entries
    block = _COMMENT.sub(b"", block.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    text, lines, entries, irregular_ends = scan_block(block, header)
    pieces: list[bytes] = []
    done = 0
    for end in irregular_ends:
        start = block.rfind(b"\n", 0, end) + 1
        entry = _normalise_line(block[start:end].split(), header)
        if entry is None:
            raise bad_line(
                number + block.count(b"\n", 0, start) + 1,
                block[start:end],
                f"after the size line of this {header.field.name} file each line holds "
                f"{'a row, a column and ' if header.indices else ''}{header.field.description}; "
                "fix the line or the header",
            )
        pieces += text[done:start], entry
        done, entries = end, entries + bool(entry)
    return b"".join([*pieces, text[done:]]), lines, entries


def _normalise_line(words: list[bytes], header: Header) -> bytes | None:
    """Rewrite an entry of a rare form in the usual one, or return None if it is malformed."""
    wholes = header.indices + header.field.integers
    if len(words) not in (0, wholes + header.field.reals):
        return None
    numbers = []
    for word in words[:wholes]:
        if (whole := whole_number(word)) is None:
            return None
        numbers.append(b"%d" % whole)
    for word in words[wholes:]:
        if not is_real(word):
            return None
        numbers.append(with_e_exponents(word.removeprefix(b"+")))
    return b" ".join(numbers)
