"""The description of a fused expression from which kernels are generated. It holds no data."""

from collections.abc import Iterable
from typing import NamedTuple


class Gate(NamedTuple):
    """A set of cells: the union (``|``) or the intersection (``&``) of earlier sets.

    Sets are numbered from 0: first the operands' distinct patterns, and then the gates.
    """

    operator: str
    sets: tuple[int, ...]


class Step(NamedTuple):
    """One value of the expression, of the dtype named ``dtype``.

    ``operation`` is "operand", "dense" or "constant", which ``arguments[0]`` then numbers; or
    "astype" or the name of a formula, of earlier steps. An operand holds its fill outside the set
    ``within``, and any other step that has such a set is zero outside it.
    """

    operation: str
    dtype: str
    arguments: tuple[int, ...]
    within: int | None = None


class Program(NamedTuple):
    """An expression: the value of the last step, computed in the cells of the set ``stored``."""

    patterns: int
    gates: tuple[Gate, ...]
    stored: int
    steps: tuple[Step, ...]


def gate_lines(patterns: int, gates: Iterable[Gate]) -> list[str]:
    """Return statements that compute each gate's flag ``in<n>``: whether a cell is in set n."""
    return [
        f"in{number} = " + f" {gate.operator} ".join(f"in{one}" for one in gate.sets)
        for number, gate in enumerate(gates, patterns)
    ]
