"""Detect the delimiter, header and columns of an edge list from its opening lines."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from sparsekit.io.text import bad_line, is_real, numbered_lines

Column = int | str | None  # as the caller chose it: by position, by name, or none

COMMENT = re.compile(rb'\s*[#%]|"?sep=.[",;]*$', re.I)  # the second is Excel's
_OPENING_LINES = 100

# Names of columns, in lower case and without punctuation.
_SOURCE = r"(node)?(source|src|from|origin|sender)(node|vertex)?(id|name)?"
_TARGET = r"(node)?(target|tgt|dst|dest|destination|to|receiver)(node|vertex)?(id|name)?"
_WEIGHT = r"(edge)?weights?|w|value|count|cost|distance|length|km|miles|score|rating|strength|sign"
_LABEL = r"|(edge)?(id|index|key)|(unix)?(ts|time|timestamp)|date|datetime|year"  # or no name
_NO_WEIGHT = _LABEL + r"|createdat|layer(id)?|relation|type|label"

# A Unix time, 20240131 or 2024-01-31.
_TIME = re.compile(r"\d{8,}([.,]\d*)?|\d\.\d+[eE]\+?(0?[89]|1\d)|\d{4}-\d\d-\d\d([ T].*)?")
_BLANKS = re.compile(rb"[-+.\deE]+\s+[-+.\deE]+(\s.*)?|([^\s,;]+\s+){2}-?\d+,\d+")  # or a b 0,5
_REMARK = re.compile(r"(^[^\t,;]*?|\d)\s+#(\s.*)?$")  # where it can hardly be part of a name


class Table(NamedTuple):
    """The layout of an edge list, and a sample of its fields."""

    notes: str  # the comments above the table and its header, in lower case
    start: int  # the number of the first edge's line
    delimiter: str
    names: list[str]  # of the columns, if the file has any
    columns: list[list[str]]  # as far as the opening lines go


def lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield numbered lines, apart from blank ones, which a spreadsheet fills with delimiters."""
    return (line for line in numbered_lines(stream, b"#") if line[1].strip(b' \t,;"'))


def fields(number: int, line: bytes, delimiter: str) -> list[str]:
    """Split a line, and drop padding, quotes, a closing comment and empty last fields."""
    try:
        if '"' in (text := line.decode()):
            text = text.expandtabs(1).strip() if delimiter == " " else text.rstrip()
            (row,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True)
        else:  # a reader for each line is slow
            text = _REMARK.sub(r"\1", text) if "#" in text else text
            row = text.split(None if delimiter == " " else delimiter)
    except (UnicodeError, csv.Error):
        rule = "it must be UTF-8 text, in which a quote ends on its line, right before a delimiter"
        raise bad_line(number, line, rule) from None
    while row and not row[-1].strip():
        row.pop()
    return [*map(str.strip, row)]


def detect_table(
    stream: IO[bytes], chosen: Sequence[Column], delimiter: str | None, header: int | None
) -> Table:
    """Detect the delimiter and the header, unless the caller gave them.

    ``chosen`` lists the caller's columns. Any names among them help to recognise the header.
    """
    uncommented = (line for line in lines(stream) if not COMMENT.match(line[1]))
    opening = [*itertools.islice(uncommented, _OPENING_LINES + (header or 0))]
    if len(opening) < (header or 1):
        raise ValueError("the file has no edges, only blank lines, comments and any header")
    above = itertools.takewhile(lambda line: line < opening[0], lines(stream))
    notes = "\n".join(line.decode(errors="replace").strip() for _, line in above).lower()
    delimiter = delimiter or _detect_delimiter(notes, [line for _, line in opening])
    rows = [fields(*line, delimiter) for line in opening]
    count = _count_header_lines(notes, rows, chosen) if header is None else header
    edges, start = rows[count:], opening[count][0] if rows[count:] else opening[-1][0] + 1
    if (width := max(statistics.multimode(map(len, edges or rows[-1:])))) < 2:
        raise bad_line(*opening[-1], "an edge has two fields or more; pass the right delimiter=")
    headings = [row for row in rows[:count] if row[1:] and not all(map(is_number, row))]
    names = max(headings, key=lambda row: (_is_header(row, chosen), len(row)), default=[])
    comment = _last_comment(notes)
    if not names and header is not False and len(comment) == width and _is_header(comment, chosen):
        names = comment
    if len(names) == width - 1 and all(line.startswith(b'"') for _, line in opening):
        names = ["", *names]  # R's write.table has no name above its quoted names of rows
    if names and (len(names) < width or (len(names) > width and delimiter == " ")):
        if header is None and not chosen:
            rule = f"edges have {width} fields; pass header=1, or source=, target= and weight="
            raise bad_line(*opening[count - 1], f"{rule} by position")
        names = []
    columns = [[row[at] for row in edges if row[at:]] for at in range(len(names) or width)]
    notes = "\n".join([notes, *map(" ".join, rows[:count])]).lower()
    return Table(notes, start, delimiter, names, columns)


def _last_comment(notes: str) -> list[str]:
    """Return the words of the last comment, where SNAP and ``np.savetxt`` name the columns."""
    return re.findall(r'[^\s#%",;|]+', notes.rpartition("\n")[2])


def _detect_delimiter(notes: str, opening: list[bytes]) -> str:
    """Return the delimiter that Excel states, or the first usual one that most lines have."""
    if stated := re.match(r'"?sep=(.)', notes + "\t"):
        return stated[1]
    texts = [re.sub(rb'"[^"]*"', b"name", line).strip() for line in opening]
    blanks = [text for text in texts if _BLANKS.fullmatch(text)]
    if 2 * len(blanks) >= len(texts) and b" " in b"".join(blanks):
        return " "
    return next(
        (one for one in "\t;, |" if _is_majority([ord(one) in text for text in texts])), " "
    )


def _count_header_lines(notes: str, rows: list[list[str]], chosen: Sequence[Column]) -> int:
    """Return how many of the opening rows are a header, or raise ValueError if it is unclear.

    A header ends with Matrix Market's size line, with a row that names the source and the target,
    or with a row of words above rows of numbers.
    """
    if re.match(r"%+\s*matrixmarket\s", notes):
        is_sized = len(rows[0]) == 3 and not re.search(r"^%+\s*\d+\s+\d+\s+\d+$", notes, re.M)
        if is_sized and (notes.startswith("%%") or rows[0][0] != rows[0][1]):
            raise ValueError("this is a matrix; read it with load(), or pass header=1")
        return int(is_sized)
    later = rows[(len(rows) + 1) // 2 :] or [[]]
    numeric = [at for at in range(3) if all(row[at:] and is_number(row[at]) for row in later)]
    nodes = {word for row in later for word in row[:2] if not is_number(word)}

    def is_heading(row: list[str]) -> bool:
        is_edge = all(map(is_number, row[:2])) or nodes.intersection(row[:2])
        return not (is_edge or (row[1:] and all(row[at:] and is_number(row[at]) for at in numeric)))

    named = next((at for at, row in enumerate(rows, 1) if _is_header(row, chosen)), 0)
    named = named or int(rows[0][:1] == [""])  # pandas has no name above its numbers of rows
    count = named + len([*itertools.takewhile(is_heading, rows[named:-1])])
    is_titled = count == named and all(len(row) == 1 for row in rows[: count - 1])
    if (count > 1 and not is_titled) or (count > named and any(map(is_number, rows[0]))):
        raise ValueError(f"{rows[count - 1]} may end a header; pass header={count} or header=False")
    return count


def _is_header(row: list[str], chosen: Sequence[Column]) -> bool:
    """Tell whether a row has the names that the caller chose, or the usual ones for both ends."""
    found = [_matching(_normalised(one), row) for one in chosen if isinstance(one, str)]
    return all(found or [False]) or bool(_matching(_SOURCE, row) and _matching(_TARGET, row))


def choose_columns(table: Table, given: Mapping[str, Column]) -> tuple[int, int, int | None]:
    """Return the positions of the source, target and weight columns, guessing any not ``given``."""
    names, every = table.names, range(len(table.columns))
    found = {role: _position(role, one, names, len(every)) for role, one in given.items()}
    is_time = [_is_majority([*map(_TIME.fullmatch, column)]) for column in table.columns]
    weights, sure = _matching(_WEIGHT, names), _matching("weight", names)
    labels = _matching(_LABEL, names) + _matching("x", names[:1])  # R's name for numbers of rows
    if _is_header(names, []):
        ends = _matching(_SOURCE, names) + _matching(_TARGET, names)
    elif names:
        ends = [at for at in every if names[at] and at not in (found.get("weight"), *sure)]
        is_pair = re.fullmatch(r"(.*)[1a] \1[2b]|u v", " ".join(names[at] for at in ends[:2]), re.I)
        if is_pair or [at for at in ends if at not in weights + labels] == ends[:2]:
            ends = ends[:2]
    else:
        ends = [] if is_time[:3] == [True, False, False] else [0, 1]
    found = dict(zip(("source", "target"), ends if len(ends) == 2 else [], strict=False)) | found
    source, target = found.get("source"), found.get("target")
    if source is None or target is None:
        fault = f"it is unclear which of the columns {names or [*every]} hold the nodes"
        raise ValueError(f"{fault}; pass source= and target=, and weight= a column or None")
    rest = [at for at in every if at not in [source, target, *labels]]
    if names:  # a column of words is a label
        numeric = [at for at in rest if any(re.match(r"\W*\d", one) for one in table.columns[at])]
        rest = sure or [at for at in rest if at in weights + numeric]
    elif rest == [2, 3] and (is_time[3] or table.notes.startswith("%")):  # KONECT's times
        rest = [2]
    is_plain = len(rest) == 1 and (rest[0] in weights if names else rest == [2] and not is_time[2])
    if not names and len(comment := _last_comment(table.notes)) == len(every):
        is_plain = is_plain and not _matching(_NO_WEIGHT, comment[2:3])  # it may be only prose
    if rest and not is_plain and "weight" not in found:
        shown = " or ".join(f"weight={names[at] if names else at!r}" for at in rest)
        raise ValueError(f"it is unclear if a column holds weights; pass {shown}, or weight=None")
    weight = found.get("weight", rest[0] if rest else None)
    if len({source, target, weight}) < 3:
        raise ValueError("source=, target= and weight= must be three different columns")
    return source, target, weight


def _position(role: str, column: Column, names: list[str], width: int) -> int | None:
    """Return the position of a column that the caller chose by name or by position."""
    if isinstance(column, str):
        found = [at for at, name in enumerate(names) if name == column]
        if len(found := found or _matching(_normalised(column), names)) == 1:
            return found[0]
    elif column is None or column in range(-width, width):
        return None if column is None else int(column) % width
    raise ValueError(f"{role}={column!r} must be a position below {width}, or one of {names}")


def _normalised(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _matching(pattern: str, names: list[str]) -> list[int]:
    """Return the positions of the names that match a regular expression once normalised."""
    return [at for at, name in enumerate(names) if re.fullmatch(pattern, _normalised(name))]


def is_number(word: str) -> bool:
    """Return whether a field is a number, with a decimal point or a decimal comma."""
    return is_real(word.replace(",", ".").encode())


def _is_majority(votes: Sequence[object]) -> bool:
    """Return whether there are votes, and at least half of them are true."""
    return 2 * sum(map(bool, votes)) >= len(votes) > 0
