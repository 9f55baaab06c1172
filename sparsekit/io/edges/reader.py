"""`load_edges`. NumPy parses a file of plain numbers, and the csv module any quoted fields."""

import array
import collections
import itertools
import os
import re
from pathlib import Path
from typing import IO, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.dispatch.tape import wrap
from sparsekit.io.edges.table import (
    COMMENT,
    Table,
    choose_columns,
    detect_table,
    fields,
    is_number,
    lines,
)
from sparsekit.io.streams import reading
from sparsekit.io.text import bad_line, blocks, whole_number
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.positions import can_count
from sparsekit.storage.sparse import CSR, INT64, Sparse, coo_of
from sparsekit.tensor.sparse import CSRTensor
from sparsekit_kernels.cpu.structure.sort import group

_Columns = tuple[int, int, int | None]  # the positions of source, target and weight
_Edges = tuple[Array, Array, Array]

_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2}(,\d{3})+(\.|$)).*,")  # 1,500 may be thousands
# Postal codes and telephone numbers are text, since a number would lose how they start.
_CODES = (rb"0(?<![0-9.]0)(?<![eE][-+]0)[0-9]", rb"\+(?<![eE]\+)", rb"e[0-9]", rb"E[0-9]")
_STATEMENT = re.compile(
    r"^%+\s*matrixmarket.*\s(symmetric|general)|^%\s*(a?sym|bip)\b"
    r"|^[#%]+\s*((?:un)?directed)\b(?!\W*[:=])",
    re.M,
)
_HINT = r"undirected|directed\W*[:=]|bipartite|\bsymmetric|hermitian"


@public
def load_edges(
    path: str | os.PathLike[str],
    *,
    directed: bool | None = None,
    source: int | str | None = None,
    target: int | str | None = None,
    weight: int | str | None = "auto",
    delimiter: str | None = None,
    header: bool | int | None = None,
) -> tuple[CSRTensor, Array]:
    """Read a graph from a list of edges, as SNAP, KONECT and spreadsheets write them.

    Each line names two nodes, and may add a weight. Comments start with ``#`` or ``%``. An argument
    that is left out is taken from the file if that is unambiguous; otherwise an error names it.

    Parameters
    ----------
    path : str or path
        UTF-8 text of any suffix. ``.gz`` and ``.bz2`` are unpacked.
    directed : bool, optional
        False makes the graph symmetric. An edge may then be listed one way, or both ways with
        the same weight. The default is what the file says, as in ``% sym``, and otherwise True.
    source, target : int or str, optional
        The columns of the nodes, by name or by position from 0.
    weight : int, str or None
        The column of the weights. None gives each edge the weight 1.
    delimiter : str, optional
        The character between fields. ``" "`` stands for any run of spaces and tabs.
    header : bool or int, optional
        How many lines stand above the edges, not counting comments and blank lines. True is 1.

    Returns
    -------
    graph : CSRTensor of float64, shape (n, n)
        ``graph[i, j]`` is the weight of the edge from ``names[i]`` to ``names[j]``, or 1 if the
        file has no weights. Repeated edges add up.
    names : ndarray, shape (n,)
        The sorted names of the nodes: integers if all are whole numbers, and otherwise strings.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "roads.csv")
    ...     _ = path.write_text("from,to,km\\nYork,Hull,61")
    ...     graph, names = sk.load_edges(path)
    >>> names.tolist(), graph.to_numpy().tolist()
    (['Hull', 'York'], [[0.0, 0.0], [61.0, 0.0]])
    """
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one character, such as ',' or ' ', not {delimiter!r}")
    if header is not None and header < 0:
        raise ValueError(f"header must be True, False or a number of lines, not {header}")
    given = {} if weight == "auto" else {"weight": weight}
    given |= {at: one for at, one in (("source", source), ("target", target)) if one is not None}
    path = Path(path)
    with errors_named(str(path)), reading(path) as stream:
        table = detect_table(stream, [*given.values()], delimiter, header)
        columns = choose_columns(table, given)
        edges = _read_numeric(stream, table, columns) or _read_general(stream, table, columns)
        names, ends, weights = edges
        if header is None and names.dtype == object and _is_header_ambiguous(table, names, ends):
            raise ValueError("the first line may be a header or an edge; pass header=True or False")
        graph = coo_of((len(names),) * 2, ends, weights, np.float64(0), ends.dtype).coalesced
        if not _is_directed(stream, table, directed):
            graph = _symmetrise(graph, names, columns[2] is not None)
    return cast(CSRTensor, wrap(graph.as_layout(CSR))), names


def _read_numeric(stream: IO[bytes], table: Table, columns: _Columns) -> _Edges | None:
    """Read the edges quickly with NumPy, or return None unless all fields are plain numbers.

    The result is that of `_read_general`.
    """
    source, target, weight = columns
    end_parts, weight_parts = [np.empty((2, 0), INT64)], [np.empty(0)]
    to_skip, delimiter = table.start - 1, table.delimiter.strip(" ") or None
    stream.seek(0)
    for text in blocks(stream, b"#"):
        every = text.splitlines()
        rows, to_skip = every[to_skip:], max(to_skip - len(every), 0)
        if len(rows) < len(every) or b"#" in text or b"%" in text:
            rows = [row for row in rows if not COMMENT.match(row)]
            text = b"\n".join(rows)
        if not text.strip():
            continue
        try:
            cells = np.loadtxt(rows, comments=None, delimiter=delimiter, ndmin=2, encoding="ascii")
        except ValueError:
            return None
        if cells.shape[1] != len(table.columns) or any(re.search(one, text) for one in _CODES):
            return None
        ends = cells.T[[source, target]]
        if not ((np.abs(ends) < 2**53) & (ends == np.floor(ends))).all():  # exact as floats
            return None
        end_parts.append(ends.astype(INT64))
        weight_parts.append(np.ones(len(cells)) if weight is None else cells[:, weight].copy())
    ends, weights = np.hstack(end_parts), np.hstack(weight_parts)
    del end_parts, weight_parts
    return *_relabel(ends), weights


def _read_general(stream: IO[bytes], table: Table, columns: _Columns) -> _Edges:
    """Read the edges line by line, and return the node names, the ends and the weights.

    The ends are a (2, edges) array of positions among the names.
    """
    (source, target, weight), width = columns, len(table.columns)
    codes: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    ends, weights, tags = array.array("q"), array.array("d"), {}
    has_commas = weight is not None and any(map(_DECIMAL_COMMA.match, table.columns[weight]))
    is_padded = table.names and table.delimiter != " "  # so empty last fields shift no others
    least = max(source, target, weight or 0) + 1 if is_padded else width
    for number, line in lines(stream):
        if COMMENT.match(line):
            if re.match(rb"[#%]\S", line):
                tags[chr(line[0])] = number, line
        elif number >= table.start:
            row = fields(number, line, table.delimiter)
            if row == table.names:
                raise bad_line(number, line, "that repeats the header; delete it")
            if not (least <= len(row) <= width and row[source] and row[target]):
                rule = f"an edge has {width} fields like the others, with the names of two nodes"
                raise bad_line(number, line, f"{rule}; fix it, or pass delimiter= or header=")
            ends.extend((codes[row[source]], codes[row[target]]))
            weights.append(
                1 if weight is None else _parse_weight(number, line, row[weight], has_commas)
            )
    if tag := next((tags[name[0]] for name in codes if name[0] in tags), None):
        raise bad_line(*tag, "it may be a comment or an edge; add a space after # or %, or quotes")
    names, positions = _relabel(_parse_names([*codes]))
    return names, positions[np.frombuffer(ends, INT64).reshape(-1, 2).T], np.array(weights)


def _parse_weight(number: int, line: bytes, word: str, has_commas: bool) -> float:
    """Convert a field to a weight, or raise the error that names its line."""
    digits = word.replace(".", "?").replace(",", ".") if has_commas else word
    try:
        return float(digits.replace("_", "?"))  # Python alone reads 1_0 as 10
    except ValueError:
        rule = f"the weight {word!r} must be a number like the others, with no mark for thousands"
        advice = "fix it, or pass weight=None, or choose columns with source=, target= and weight="
        raise bad_line(number, line, f"{rule}; {advice}") from None


def _is_header_ambiguous(table: Table, names: Array, ends: Array) -> bool:
    """Return whether the first line could be either a header or an edge.

    It could if a supposed header's words recur as nodes, or if a supposed first edge joins two
    words that appear nowhere else.
    """
    if table.names:
        return any(word in names for word in table.names[:2])
    is_alone = ends.size > 2 and not any(node in ends[:, 1:] for node in ends[:, 0])
    first = [column[0] for column in table.columns]
    is_numbering = first == [*map(str, range(len(first)))]  # as pandas heads unnamed columns
    return is_alone and (is_numbering or not any(map(is_number, first)))


def _parse_names(words: list[str]) -> Array:
    """Return the node names as integers if all are whole numbers, and otherwise as strings."""
    numbers = []
    for word in map(str.encode, words):
        is_plain = re.fullmatch(rb"-?[1-9][0-9]{0,99}", word)
        number = int(word) if is_plain else whole_number(word)
        if number is None or (not is_plain and any(re.search(one, word) for one in _CODES)):
            return np.array(words, object)
        numbers.append(number)
    return np.array(numbers, INT64 if all(-(2**63) <= one < 2**63 for one in numbers) else object)


def _relabel(nodes: Array) -> tuple[Array, Array]:
    """Return the distinct items of an array in order, and each item's position among them."""
    if nodes.dtype == INT64 and nodes.size and nodes.min() >= 0:
        length = int(nodes.max()) + 1
        if can_count(length, nodes.size, bytes_each=8):
            is_used = np.zeros(length, bool)
            is_used[nodes] = True
            positions = np.cumsum(is_used, dtype=coordinate_dtype((length,))) - 1
            return np.flatnonzero(is_used), positions[nodes]
    names, positions = np.unique(nodes, return_inverse=True)
    return names, positions.astype(coordinate_dtype(names.shape))


def _is_directed(stream: IO[bytes], table: Table, directed: bool | None) -> bool:
    """Return ``directed`` if it is given, and otherwise what the file says, or else True."""
    stated = "".join(next(iter(_STATEMENT.findall(table.notes)), ()))
    if stated == "bip" and not directed:
        fault = "the graph is bipartite, so its two columns number different nodes"
        raise ValueError(f"{fault}; pass directed=True to give one side the rows, one the columns")
    if directed is None and not stated:
        is_typed = "type" in map(str.lower, table.names)  # Gephi states each edge's direction
        is_hinted = is_typed and any(b"undirected" in line.lower() for _, line in lines(stream))
        if is_hinted or re.search(_HINT, table.notes):
            raise ValueError("the file only hints at a direction; pass directed=True or False")
    return stated not in ("undirected", "sym", "symmetric") if directed is None else directed


def _symmetrise(graph: Sparse, names: Array, is_weighted: bool) -> Sparse:
    """Store each edge in both directions, and check that weights listed both ways agree."""
    coords, order, starts = group(np.hstack([graph.coords, graph.coords[::-1]]), graph.shape)
    one_way, other_way = (
        graph.values[order[at] % len(graph.values)] for at in (starts[:-1], starts[1:] - 1)
    )
    agree = (one_way == other_way) | (np.isnan(one_way) & np.isnan(other_way))
    if is_weighted and not agree.all():
        at = int(agree.argmin())
        raise ValueError(
            f"the edge between the nodes {names[coords[:, at]].tolist()} weighs {one_way[at]:g} "
            f"one way and {other_way[at]:g} the other; pass directed=True, and combine the two, "
            "as with graph + graph.T"
        )
    return graph.like(Pattern.from_coords(graph.shape, coords), np.maximum(one_way, other_way))
