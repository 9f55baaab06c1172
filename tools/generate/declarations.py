"""Loading of every op from the source, without the generated files, which may be out of date."""

import ast
import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
NOTICE = "# Written by `make generate` from the ops' declarations. Do not edit.\n"
# Nobody reads these files from top to bottom, so they are neither formatted nor linted.
HEADER = f"{NOTICE}# ruff: noqa\n# fmt: off\n"


class Op(NamedTuple):
    """An op, with its `Declaration` and the syntax tree of its definition."""

    function: Any
    declaration: Any
    definition: ast.FunctionDef

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def names(self) -> list[str]:
        return [self.name, *self.declaration.aliases]

    @property
    def module(self) -> str:
        return self.function.__module__


def load() -> list[Op]:
    """Import and return all ops, sorted by module and then in the order of their definitions."""
    package = sys.modules["sparsekit"] = ModuleType("sparsekit")  # skips its __init__.py
    package.__path__ = [str(ROOT / "sparsekit")]
    for module in pkgutil.walk_packages([str(ROOT / "sparsekit" / "ops")], "sparsekit.ops."):
        importlib.import_module(module.name)
    declared = importlib.import_module("sparsekit.dispatch.registry").OPS
    ops = [Op(one, declared[one], ast.parse(inspect.getsource(one)).body[0]) for one in declared]
    return sorted(ops, key=lambda op: op.module)
