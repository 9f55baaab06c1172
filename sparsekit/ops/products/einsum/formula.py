"""Parse an einsum formula into labels, and find the length of each."""

import string
from collections import Counter
from typing import Any

from sparsekit.storage.arrays import as_integer

Label = str | int  # a letter, or a place in the ellipsis counted from its end
Labels = tuple[Label, ...]


def from_sublists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Return the formula and the operands of a call such as ``einsum(a, [0, 1], v, [1], [0])``."""
    letters = string.ascii_uppercase + string.ascii_lowercase  # in the order in which they sort

    def letter(label: object) -> str:
        if label is Ellipsis:
            return "..."
        if not 0 <= (number := as_integer(label)) < len(letters):
            raise ValueError(f"einsum: a subscript must be from 0 to 51, not {label}")
        return letters[number]

    count = len(arguments) // 2
    formula = ",".join("".join(map(letter, labels)) for labels in arguments[1::2])
    if len(arguments) % 2:
        formula += "->" + "".join(map(letter, arguments[-1]))
    return formula, arguments[: 2 * count : 2]


def parse_formula(subscripts: str, ranks: list[int]) -> tuple[list[list[Label]], list[Label]]:
    """Return the labels of each operand, and those of the result."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(ranks):
        raise ValueError(f"{subscripts!r} is for {len(texts)} operands, not {len(ranks)}")
    inputs = [_labels(text, rank) for text, rank in zip(texts, ranks, strict=True)]
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(k for k in counts if isinstance(k, str) and counts[k] == 1))
    unnamed = sum(isinstance(label, int) for label in counts)
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    if len(counts.keys() & output) != len(output):
        raise ValueError(f"the output of {subscripts!r} must name axes of the inputs, each once")
    return inputs, output


def _labels(text: str, rank: int) -> list[Label]:
    """Return the labels of one operand of ``rank`` axes, with its ellipsis expanded."""
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"subscripts are letters and at most one '...', not {text!r}")
    unnamed = rank - len(before + after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise ValueError(f"the subscripts {text!r} do not fit {rank} axes")
    return [*before, *range(-unnamed, 0), *after]


def lengths_of(inputs: list[list[Label]], given: list[tuple[int, ...]]) -> dict[Label, int]:
    """Return the length of each label. Between operands, a length of 1 broadcasts."""
    lengths: dict[Label, int] = {}
    for labels, shape in zip(inputs, given, strict=True):
        own: dict[Label, int] = {}
        for label, length in zip(labels, shape, strict=True):
            known = lengths.get(label, 1)
            if own.setdefault(label, length) != length or len({known, length} - {1}) > 1:
                name = repr(label) if isinstance(label, str) else "'...'"
                raise ValueError(f"the lengths of {name} do not agree in shapes {given}")
            lengths[label] = length if known == 1 else known
    return lengths
