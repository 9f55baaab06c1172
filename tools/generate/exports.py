"""The stubs of ``sparsekit`` and ``sparsekit.nn.functional``, and the imports of all ops."""

import ast
import itertools

from tools.generate import stubs
from tools.generate.declarations import HEADER, ROOT, Op

# What `sparsekit` exports besides ops, by module: all that it imports without `as`.
OTHERS = {
    node.module: [one.name for one in node.names]
    for node in ast.parse((ROOT / "sparsekit" / "__init__.py").read_text("utf-8")).body
    if isinstance(node, ast.ImportFrom) and not node.names[0].asname
}


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of each file, by path."""
    return {
        "sparsekit/__init__.pyi": _stub(ops, "sparsekit", OTHERS),
        "sparsekit/nn/functional.pyi": _stub(ops, "sparsekit.nn.functional", {}),
        "sparsekit/tensor/all_ops.py": _all_ops(ops),
    }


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
