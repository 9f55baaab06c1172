"""``sparsekit/tensor/methods.py``, which makes ops into methods and operators, and its stub."""

from collections.abc import Iterator

from tools.generate import stubs
from tools.generate.declarations import HEADER, Op

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}  # which Python reflects by itself
_CLASSES = {
    "TensorMethods": "The methods of every tensor.",
    "SparseMethods": "The methods that only sparse tensors have.",
    "DenseMethods": "The methods that only dense tensors have, such as those that write in place.",
}


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of the module and of its stub, by path."""
    members = [(op, *member) for op in ops for member in _members(op)]
    modules = sorted({op.module for op, *_ in members})
    code = f'"""The ops that take a tensor first, as methods and operators."""\n\n{HEADER}\n'
    code += "".join("from {} import {}\n".format(*one.rsplit(".", 1)) for one in modules)
    code += "from sparsekit.tensor.binding import augmented, forward, in_place, reflected\n"
    stub = stubs.PREAMBLE + stubs.imports([op for op, *_ in members])
    stub += stubs.CLASSES + stubs.VARIABLES
    for name, docstring in _CLASSES.items():
        own = [(line, typed) for _, owner, line, typed in members if owner == name]
        code += f'\n\nclass {name}:\n    """{docstring}"""\n\n    __slots__ = ()\n\n'
        code += "".join(f"    {line}\n" for line, _ in own)
        stub += f"\nclass {name}:\n" + "".join(typed or f"    {line}\n" for line, typed in own)
    return {"sparsekit/tensor/methods.py": code, "sparsekit/tensor/methods.pyi": stub}


def _members(op: Op) -> Iterator[tuple[str, str, str | None]]:
    """Yield each method of an op: its class, its line of source, and its stub if that differs."""
    declared, path = op.declaration, f"{op.module.rpartition('.')[2]}.{op.name}"
    if declared.method:
        kind = declared.kinds[declared.operands[0]]
        owner = "Tensor" if kind.dense and kind.sparse else "Dense" if kind.dense else "Sparse"
        yield f"{owner}Methods", f"{op.name} = {path}", stubs.method(op)
        yield from ((f"{owner}Methods", f"{one} = {op.name}", None) for one in declared.aliases)
    if declared.in_place:
        yield "DenseMethods", f"{op.name}_ = in_place({path})", stubs.in_place(op)
        yield from (("DenseMethods", f"{one}_ = {op.name}_", None) for one in declared.aliases)
    if symbol := declared.operator:
        name, is_binary = f"__{symbol}__", len(declared.operands) == 2
        bound = f"forward({path})" if is_binary else path
        yield "TensorMethods", f"{name} = {bound}", stubs.operator(op, name)
        if is_binary and symbol not in _COMPARISONS:
            name = f"__r{symbol}__"
            yield "TensorMethods", f"{name} = reflected({path})", stubs.operator(op, name, True)
            typed = f"    def __i{symbol}__(self, other: TensorLike, /) -> Self: ...\n"
            yield "DenseMethods", f"__i{symbol}__ = augmented({path})", typed
