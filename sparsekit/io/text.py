"""What the text formats share: reading in blocks of lines, whole numbers, and naming a line."""

import codecs
import decimal
import itertools
import re
from collections.abc import Iterator
from typing import IO

MAX_LINE = 1 << 20
_FIRST_BLOCK, _BLOCK = 1 << 13, 1 << 18  # they grow, since a header may be all that is wanted

_DECIMAL = re.compile(rb"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eEdD][-+]?+[0-9]++)?+")
_NOT_FINITE = re.compile(rb"[-+]?(?:inf|infinity|nan)", re.I)
_MAX_DIGITS = 20  # of a 64-bit integer


def blocks(stream: IO[bytes], comment: bytes) -> Iterator[bytes]:
    """Yield the text in blocks of whole lines, with their line ends.

    They stay bytes, since decoding would take half as long as parsing. Only a line with the
    ``comment`` mark may be longer than `MAX_LINE`.
    """
    size = _FIRST_BLOCK
    rest, chunk = b"", stream.read(size).removeprefix(codecs.BOM_UTF8)
    while chunk:
        end = chunk.rfind(b"\n") + 1
        end = chunk.rfind(b"\r", end, -1) + 1 or end  # never inside a CRLF
        if end:
            yield b"".join([rest, memoryview(chunk)[:end]])
            rest = chunk[end:]
        elif rest.endswith(b"\r"):
            yield rest
            rest = chunk
        else:
            rest = _within_limit(rest + chunk, comment)
        size = min(2 * size, _BLOCK)
        chunk = stream.read(size)
    if rest:
        yield rest + b"\n"


def numbered_lines(stream: IO[bytes], comment: bytes) -> Iterator[tuple[int, bytes]]:
    """Rewind the stream, and iterate over its lines with their numbers, counted from 1."""
    stream.seek(0)
    lines = itertools.chain.from_iterable(map(bytes.splitlines, blocks(stream, comment)))
    return enumerate(lines, 1)


def _within_limit(unfinished: bytes, comment: bytes) -> bytes:
    """Return an unfinished line with any overlong comment cut short; refuse other long lines."""
    if len(unfinished) <= MAX_LINE:
        return unfinished
    if (start := unfinished.find(comment, 0, MAX_LINE)) < 0:
        raise ValueError(
            f"the line that starts with {_shown(unfinished[:40])} has more than {MAX_LINE:,} "
            "characters, which only a comment may"
        )
    return unfinished[: start + 1] + unfinished[-1:]  # the last may end the line


def with_e_exponents(text: bytes) -> bytes:
    """Replace Fortran's exponent letter, as in 1.5D3, by ``e``."""
    return text.replace(b"D", b"e").replace(b"d", b"e")


def is_real(word: bytes) -> bool:
    """Return whether a word is a decimal number, an infinity or NaN."""
    return bool(_DECIMAL.fullmatch(word) or _NOT_FINITE.fullmatch(word))


def whole_number(word: bytes) -> int | None:
    """Parse 1500, 1500.0 or 1.5e3 exactly. Return None for anything else, or beyond 20 digits."""
    if len(word) <= _MAX_DIGITS and word.isdigit():
        return int(word)
    if not _DECIMAL.fullmatch(word):
        return None
    try:
        number = decimal.Decimal(with_e_exponents(word).decode())
    except decimal.InvalidOperation:  # an exponent of 19 digits
        return None
    if not number.is_finite() or (number and number.adjusted() >= _MAX_DIGITS):
        return None
    return int(number) if number == int(number) else None


def bad_line(number: int, line: bytes, rule: str) -> ValueError:
    """Return the error that quotes a line and says which ``rule`` it breaks."""
    return ValueError(f"line {number} is {_shown(line)}, but {rule}")


def _shown(line: bytes) -> str:
    """Quote the start of a line for an error message."""
    return repr(line.strip()[:80].decode(errors="replace"))
