"""The typed signatures of an op: as a function, a method or an operator."""

import ast
import copy
import functools
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tools.generate import overloads
from tools.generate.declarations import HEADER, Op
from tools.generate.overloads import ANY_SPARSE, COO, CSR, DENSE, OWN, SPARSE, TENSOR

PREAMBLE = f"""{HEADER}\
# mypy: disable-error-code="misc, overload-cannot-match, overload-overlap, override"

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np

from sparsekit.storage.arrays import Array
from sparsekit.tensor.likes import ArrayLike, Number, SciPySparse, TensorLike
"""
CLASSES = """from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.sparse import COOTensor, CSRTensor, SparseTensor
"""
VARIABLES = """
T = TypeVar("T", bound=Tensor)
SparseT = TypeVar("SparseT", bound=SparseTensor)
OutT = TypeVar("OutT", bound=DenseTensor | Array)
"""

_IN_PREAMBLE = {"Any", "Literal", "Sequence", "np"}
_TENSORS = {OWN, "SparseT", TENSOR, DENSE, SPARSE, COO, CSR}
_SCALES = {"alpha", "beta", "value", "weight"}  # operands that do not decide the result's type


class Signature(NamedTuple):
    """One overload: the annotations that replace those in the op's source, and the result."""

    annotations: Mapping[str, str]
    result: str


def signatures(op: Op) -> list[Signature]:
    """Return the overloads of an op, narrowest first and without duplicates."""
    kinds, returns = op.declaration.kinds, ast.unparse(op.definition.returns)
    returns = re.sub(r"Annotated\[Any, (\w+)\]", r"\1", returns)
    widest = {name: _widest(kind) for name, kind in kinds.items()}
    found = [Signature(widest | own, result) for own, result in _typed_rows(op, returns)]
    if "out" in kinds:
        found.append(Signature(widest | {"out": "OutT"}, "OutT"))
    every = [one.annotations for one in found]
    return [one for at, one in enumerate(found) if every.index(one.annotations) == at]


def _widest(kind: object) -> str:
    """Return the annotation that covers all that an operand of this kind accepts."""
    if kind.is_written:
        return "None"
    if kind.is_sequence:
        return "Sequence[TensorLike]"
    return "TensorLike" if kind.dense else ANY_SPARSE


def _typed_rows(op: Op, returns: str) -> Iterator[tuple[dict[str, str], str]]:
    """Yield the annotations and the result type of each overload that ``returns`` stands for."""
    kinds, parameters = op.declaration.kinds, {name for name, _, _ in _parameters(op)}
    ignored = _SCALES.union(one.arg for one in op.definition.args.kwonlyargs)
    deciding = [name for name in op.declaration.operands if name not in ignored]
    if deciding and kinds[deciding[0]].is_sequence:
        yield from (({deciding[0]: f"Sequence[{item}]"}, out) for item, out in overloads.LISTS)
        return
    if returns == "Mixed":
        yield from (({deciding[0]: item}, out) for item, out in overloads.LISTS[-2:])
        return
    # ``X | tuple[Y, Y]`` depends on a flag.
    forms, switch = returns.split(" | "), "ranked" if "ranked" in parameters else "return_mask"
    flags = [{switch: "Literal[False]"}, {switch: "Literal[True]"}, {}]
    for flag, form in zip(flags, [*forms, returns], strict=True) if forms[1:] else [({}, returns)]:
        rule, *other_rules = set(re.findall(r"\w+", form)) - {"tuple"}
        if other_rules:  # the flag's value is not known, and the forms follow different rules
            yield {}, f"{SPARSE} | tuple[{DENSE} | Array, {DENSE} | Array]"
            continue
        for row in overloads.RULES[rule](len(deciding)):
            types = {n: _allowed(t, kinds[n]) for n, t in zip(deciding, row.operands, strict=False)}
            if all(types.values()) and row.settings.keys() <= parameters:
                result = "SparseT" if "SparseT" in types.values() else row.result
                yield types | dict(row.settings) | flag, form.replace(rule, result)


def _allowed(union: str, kind: object) -> str:
    """Return the members of a union that an operand of this kind may have."""
    members = union.split(" | ")
    if not kind.dense:
        sparse = {
            OWN: "SparseT",
            TENSOR: SPARSE,
            **{one: one for one in (SPARSE, COO, CSR, overloads.SCIPY)},
        }
        members = [sparse[one] for one in members if one in sparse]
    elif not kind.sparse:
        members = [one for one in members if one not in (SPARSE, COO, CSR, overloads.SCIPY)]
    return " | ".join(dict.fromkeys(members))


def imports(ops: list[Op]) -> str:
    """Return the imports of the modules whose types appear in the annotations of the ops."""
    aliases = {_alias(module): module for op in ops for module in _origins(op).values()}
    return "".join(f"import {module} as {alias}\n" for alias, module in sorted(aliases.items()))


def _alias(module: str) -> str:
    """Return the private name under which a stub imports ``module``."""
    return "_" + module.removeprefix("sparsekit.").replace(".", "_")


@functools.cache
def _imported_names(module: str) -> dict[str, str]:
    """Return the module from which ``module`` imports each name."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        if isinstance(node, ast.ImportFrom):
            found |= {one.name: node.module for one in node.names}
    return found


def _origins(op: Op) -> dict[str, str]:
    """Return the module that defines each name in the annotations of an op's settings."""
    imported, namespace = _imported_names(op.module), vars(sys.modules[op.module])
    return {
        node.id: imported.get(node.id, op.module)
        for one in ast.walk(op.definition.args)
        if isinstance(one, ast.arg) and one.arg not in op.declaration.kinds
        for node in ast.walk(one.annotation)
        if isinstance(node, ast.Name) and node.id in namespace and node.id not in _IN_PREAMBLE
        if not inspect.isfunction(namespace[node.id])
    }


def _qualified(op: Op, annotation: ast.expr) -> str:
    """Return an annotation with each name prefixed by the alias of its module."""
    origins, copied = _origins(op), copy.deepcopy(annotation)
    for node in ast.walk(copied):
        if isinstance(node, ast.Name) and node.id in origins:
            node.id = f"{_alias(origins[node.id])}.{node.id}"
    return ast.unparse(copied)


def _parameters(op: Op) -> Iterator[tuple[str, str, bool]]:
    """Yield each parameter's name, annotation, and whether it has a default; "*" is one too."""
    args = op.definition.args
    required = len(args.args) - len(args.defaults)
    for at, one in enumerate(args.args):
        yield one.arg, _qualified(op, one.annotation), at >= required
    if args.vararg:
        yield f"*{args.vararg.arg}", _qualified(op, args.vararg.annotation), False
    elif args.kwonlyargs:
        yield "*", "", False
    for one, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        yield one.arg, _qualified(op, one.annotation), default is not None


def _parameter_texts(op: Op, signature: Signature) -> dict[str, str]:
    """Return the source text of each parameter, by name."""
    spelled = {}
    for name, source, has_default in _parameters(op):
        annotation = signature.annotations.get(name.lstrip("*"), source)
        if name in op.declaration.operands and source.endswith("| None"):
            annotation += (
                " | None" if overloads.NUMBER in annotation or "Tensor" in annotation else ""
            )
        default = " = ..." if has_default and annotation != "OutT" else ""
        spelled[name] = f"{name}: {annotation}{default}" if annotation else name
    return spelled


def _definitions(name: str, variants: list[tuple[list[str], str]], indent: str = "") -> str:
    """Return the ``def`` of each variant, marked as overloads if there are several."""
    lines = [f"def {name}({', '.join(args)}) -> {result}: ..." for args, result in variants]
    mark = f"{indent}@overload\n" if len(lines) > 1 else ""
    return "".join(f"{mark}{indent}{line}\n" for line in dict.fromkeys(lines))


def _self(signature: Signature, name: str) -> str | None:
    """Return the ``self`` parameter that replaces the operand ``name``; None if no tensor fits."""
    members = signature.annotations[name].replace("TensorLike", TENSOR).split(" | ")
    tensors = [one for one in members if one in _TENSORS]
    return f"self: {' | '.join(tensors)}" if tensors else None


def function(op: Op) -> str:
    """Return the stub of an op as a function."""
    variants = [([*_parameter_texts(op, one).values()], one.result) for one in signatures(op)]
    return _definitions(op.name, variants)


def method(op: Op) -> str:
    """Return the stub of an op as a method."""
    first, variants = op.declaration.operands[0], []
    for one in signatures(op):
        if receiver := _self(one, first):
            variants.append(
                ([*(_parameter_texts(op, one) | {first: receiver}).values()], one.result)
            )
    return _definitions(op.name, variants, "    ")


def in_place(op: Op) -> str:
    """Return the stub of an op's in-place method."""
    _, *rest = (
        text for name, text in _parameter_texts(op, signatures(op)[-1]).items() if name != "out"
    )
    args = ["self", *(rest[:-1] if rest[-1:] == ["*"] else rest)]
    return _definitions(f"{op.name}_", [(args, "Self")], "    ")


def operator(op: Op, name: str, is_reflected: bool = False) -> str:
    """Return the stub of an op as the operator ``name``."""
    own, *others = op.declaration.operands[:: -1 if is_reflected else 1]
    variants = []
    for one in signatures(op)[:-1]:  # the last is for ``out``
        if receiver := _self(one, own):
            args = [f"other: {one.annotations[other]}" for other in others]
            variants.append(([receiver, *args, "/"], one.result))
    return _definitions(name, variants, "    ")
