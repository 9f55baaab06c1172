"""The stubs of ``sparsekit`` and ``sparsekit.nn.functional``, and the imports of all ops."""

import ast
import itertools
import textwrap

from tools.generate import stubs
from tools.generate.declarations import HEADER, ROOT, Op

# What `sparsekit` exports besides ops, by module, as its `__init__.py` lists it.
_LISTS = {
    node.targets[0].id: ast.literal_eval(node.value)
    for node in ast.parse((ROOT / "sparsekit" / "__init__.py").read_text("utf-8")).body
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.List | ast.Dict)
}
OTHERS = {"sparsekit": _LISTS["_PACKAGES"]}
OTHERS |= {f"sparsekit.{module}": names for module, names in _LISTS["_OTHERS"].items()}


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of each file, by path."""
    return {
        "sparsekit/__init__.pyi": _stub(ops, "sparsekit", OTHERS),
        "sparsekit/nn/functional.pyi": _stub(ops, "sparsekit.nn.functional", {}),
        "sparsekit/tensor/all_ops.py": _all_ops(ops),
        "sparsekit/support/op_names.py": _op_names(ops),
    }


def _op_names(ops: list[Op]) -> str:
    """Return a module with the names of the exported ops, which needs none of them imported."""
    names = sorted(name for op in ops if op.declaration.export == "sparsekit" for name in op.names)
    lines = textwrap.fill(" ".join(names), 100)
    return (
        f'"""The names of the exported ops."""\n\n{HEADER}\nOP_NAMES = """\n{lines}\n""".split()\n'
    )


def _all_ops(ops: list[Op]) -> str:
    """Return a module with an import of each module of ops, which bundlers can follow."""
    code = f'"""Import every op, which puts it in the registry."""\n\n{HEADER}\n'
    modules = sorted({tuple(op.module.rsplit(".", 1)) for op in ops})
    for package, group in itertools.groupby(modules, lambda one: one[0]):
        code += f"from {package} import {', '.join(name for _, name in group)}\n"
    return code


def _stub(ops: list[Op], name: str, others: dict[str, list[str]]) -> str:
    """Return the stub of the module ``name``, which exports ops and ``others``."""
    ops = [op for op in ops if op.declaration.export == name]
    imports = "".join(f"from {module} import {', '.join(others[module])}\n" for module in others)
    aliases = "".join(f"{one} = {op.name}\n" for op in ops for one in op.declaration.aliases)
    names = [one for group in (*others.values(), *(op.names for op in ops)) for one in group]
    listed = "".join(f'    "{one}",\n' for one in sorted(names))
    stub = stubs.PREAMBLE + stubs.imports(ops) + (imports or stubs.CLASSES) + stubs.VARIABLES
    return f"{stub}\n{''.join(map(stubs.function, ops))}\n{aliases}\n__all__ = [\n{listed}]\n"
