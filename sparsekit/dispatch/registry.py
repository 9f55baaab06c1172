"""The registry of ops, with the options that each was declared with.

The exports, the methods and NumPy's protocols are built from this when the package is imported.
``make generate`` writes the type stubs and reference pages from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from sparsekit.dispatch.operands import Kind

Function: TypeAlias = Callable[..., Any]
Namespace: TypeAlias = Literal["sparsekit", "sparsekit.nn.functional"]


@dataclass(frozen=True)
class Declaration:
    """The arguments of `sparsekit.dispatch.op.op`, and the kind of each operand by name."""

    kinds: Mapping[str, Kind]
    numpy: tuple[Function, ...]
    aliases: tuple[str, ...]
    export: Namespace | None
    method: bool
    in_place: bool
    operator: str | None
    gpu: bool
    composite: bool

    @property
    def operands(self) -> tuple[str, ...]:
        """The parameters that the op reads, and to which a gradient may flow."""
        return tuple(name for name, kind in self.kinds.items() if not kind.is_written)


OPS: dict[Function, Declaration] = {}


def exported_by(namespace: Namespace) -> dict[str, Function]:
    """Return the ops that a namespace exports, under their names and their aliases."""
    ops = (op for op, declared in OPS.items() if declared.export == namespace)
    return {name: op for op in ops for name in (op.__name__, *OPS[op].aliases)}
