"""Validate and count the entry lines of a block, ten times as fast as a regex would.

A finite automaton accepts the usual spellings of an entry, in one table look-up for each byte. The
states that it visits count the lines, and mark the bytes that SciPy needs replaced, such as a
leading plus. Any other line is *irregular*, and is left to slower code.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsekit.io.matrix_market.header import Header
from sparsekit_kernels.cpu.text.automaton import replace_marked_bytes, sum_state_weights

# The newline of a blank line, that of an entry, and the rest of a line that is neither.
_BLANK, _ENTRY, _IRREGULAR = range(3)
_FIRST_RARE = 128  # from here on, states mark bytes to be replaced, and the ends of irregular lines
_IRREGULAR_END = _FIRST_RARE

_DIGITS, _BLANKS = b"0123456789", b" \t"


# What a state adds to a sum_state_weights: three counts in one number.
_LINE_WEIGHT, _ENTRY_WEIGHT, _RARE_WEIGHT = 1, 1 << 20, 1 << 40
_WEIGHTS = np.zeros(256, np.int64)
_WEIGHTS[_FIRST_RARE:] = _RARE_WEIGHT
_WEIGHTS[_ENTRY] = _ENTRY_WEIGHT
_WEIGHTS[[_BLANK, _ENTRY, _IRREGULAR_END]] += _LINE_WEIGHT


class Scanned(NamedTuple):
    """What the automaton found in a block."""

    text: bytes  # of the same length, with the usual lines spelled as SciPy wants them
    lines: int
    entries: int  # lines of the usual forms
    irregular_ends: list[int]  # the newline of each line that is neither such an entry nor blank


def scan_block(block: bytes, header: Header) -> Scanned:
    """Run the automaton over a block of fewer than 2**20 lines."""
    automaton = _automaton(header.indices, header.field.integers, header.field.reals)
    codes = np.frombuffer(block, np.uint8)
    cuts = tuple(block.rfind(b"\n", 0, len(block) * part // 4) + 1 for part in (1, 2, 3))
    rare, counts = divmod(sum_state_weights(codes, automaton.table, _WEIGHTS, cuts), _RARE_WEIGHT)
    entries, lines = divmod(counts, _ENTRY_WEIGHT)
    if not rare:
        return Scanned(block, lines, entries, [])
    states, replaced = np.empty_like(codes), np.empty_like(codes)
    replace_marked_bytes(
        codes, automaton.table, automaton.replacements, _FIRST_RARE, states, replaced
    )
    return Scanned(
        replaced.tobytes(), lines, entries, np.flatnonzero(states == _IRREGULAR_END).tolist()
    )


class _Automaton:
    """The transition table for lines of ``indices`` indices, then ``integers`` or ``reals``.

    Each method that builds it takes the states ``at`` which a token may start, and returns the
    states in which that token may end.
    """

    def __init__(self, indices: int, integers: int, reals: int) -> None:
        self.table = np.full((256, 256), _IRREGULAR, np.uint8)
        self.table[:, ord("\n")] = _IRREGULAR_END
        self.replacements = np.full(256, ord("\n"), np.uint8)
        self._usual, self._rare = (
            iter(range(_IRREGULAR + 1, _FIRST_RARE)),
            iter(range(_IRREGULAR_END + 1, 256)),
        )
        at = [_BLANK, _ENTRY, _IRREGULAR_END]
        at += self._one_or_more(at, _BLANKS)
        self._end_line(at, _BLANK)
        columns = [self._index] * indices + [self._integer] * integers + [self._real] * reals
        for column, number in enumerate(columns):
            at = number(self._one_or_more(at, _BLANKS) if column else at)
        self._end_line(at + self._one_or_more(at, _BLANKS), _ENTRY)

    def _index(self, at: list[int]) -> list[int]:
        """Accept an integer, and blank out any fraction and exponent, which SciPy would misread."""
        return self._integer(at, replacement=" ")

    def _integer(self, at: list[int], replacement: str = "") -> list[int]:
        """Accept 15, and also 15.00 and 15e+00, whose tails are overwritten by ``replacement``."""
        digits = self._one_or_more(self._signed(at), _DIGITS)
        point = self._one_of(digits, b".", replacement)
        self._link(point, b"0", point[0])
        letter = self._one_of(digits + point, b"eEdD", replacement)
        sign = self._one_of(letter, b"+-", replacement)
        return digits + point + self._one_or_more(letter + sign, b"0", replacement)

    def _real(self, at: list[int]) -> list[int]:
        """Accept a decimal number with an optional exponent, or nan or inf."""
        at = self._signed(at)
        digits = self._one_or_more(at, _DIGITS)
        point = self._one_of(digits, b".")
        mantissa = digits + point + self._one_or_more(point + self._one_of(at, b"."), _DIGITS)
        letter = self._one_of(mantissa, b"eE") + self._one_of(mantissa, b"dD", replacement="e")
        exponent = self._one_or_more(letter + self._one_of(letter, b"+-"), _DIGITS)
        return mantissa + exponent + self._word(at, "nan") + self._word(at, "inf")

    def _signed(self, at: list[int]) -> list[int]:
        """Accept an optional sign, and blank out a plus."""
        return at + self._one_of(at, b"-") + self._one_of(at, b"+", replacement=" ")

    def _word(self, at: list[int], word: str) -> list[int]:
        """Accept a word in any case."""
        for letter in word:
            at = self._one_of(at, (letter + letter.upper()).encode())
        return at

    def _end_line(self, at: list[int], label: int) -> None:
        """Accept LF or CRLF, and go to the state ``label``."""
        self._link(at + self._one_of(at, b"\r"), b"\n", label)

    def _one_or_more(self, at: list[int], characters: bytes, replacement: str = "") -> list[int]:
        """Accept one or more of the characters."""
        inside = self._one_of(at, characters, replacement)
        self._link(inside, characters, inside[0])
        return inside

    def _one_of(self, at: list[int], characters: bytes, replacement: str = "") -> list[int]:
        """Accept one of the characters, in a new state that marks it if there is a replacement."""
        state = next(self._rare if replacement else self._usual)
        if replacement:
            self.replacements[state] = ord(replacement)
        self._link(at, characters, state)
        return [state]

    def _link(self, sources: list[int], characters: bytes, target: int) -> None:
        """Add a transition from each source to ``target`` on each of the characters."""
        self.table[np.ix_(sources, [*characters])] = target


_automaton = functools.cache(_Automaton)
