import ast
import inspect
import runpy
import subprocess
import sys
import typing
from pathlib import Path
from types import UnionType

import pytest

import sparsekit as sk
from tests import public_names

PINS, ROOT = Path(__file__).with_name("result_types.py"), Path(__file__).parents[2]
MISTAKES = PINS.with_name("mistakes.py")

# What these return is up to the user: whatever was saved, a layer's own result, or a cell.
UNTYPED = {
    "load",
    "nn.Layer.forward",
    "nn.Sequential.forward",
    "DenseTensor.item",
    "DenseTensor.tolist",
}


def is_any(annotation):
    return isinstance(annotation, ast.Name) and annotation.id == "Any"


def is_instance(value, kind):
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        return any(is_instance(value, one) for one in args)
    if origin is tuple:
        kinds = args[:1] * len(value) if args[-1] is ... else args
        return all(is_instance(*pair) for pair in zip(value, kinds, strict=True))
    while origin is not None and not isinstance(origin, type):  # an alias, as NDArray may be
        origin = typing.get_origin(origin.__value__)
    return isinstance(value, origin or kind)


def test_mypy_finds_the_pinned_types_and_mistakes():
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "--cache-dir=.mypy_cache/pins", PINS, MISTAKES]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout


def test_the_results_have_the_pinned_types(monkeypatch):
    pairs = []
    monkeypatch.setattr(typing, "assert_type", lambda *pair: pairs.append(pair))
    runpy.run_path(str(PINS))
    assert len(pairs) > 60
    assert [pair for pair in pairs if not is_instance(*pair)] == []


def test_no_stub_takes_or_returns_any():
    stubs = [ast.parse(path.read_text()) for path in Path(sk.__file__).parent.rglob("*.pyi")]
    found = [one for stub in stubs for one in ast.walk(stub) if isinstance(one, ast.FunctionDef)]
    assert len(found) > 500
    assert [one.name for one in found if "Any" in ast.unparse(one.returns)] == []
    arguments = [(one.name, arg) for one in found for arg in ast.walk(one.args)]
    bare = [name for name, arg in arguments if isinstance(arg, ast.arg) and is_any(arg.annotation)]
    assert bare == []


def test_nothing_else_that_is_public_returns_any():
    def is_untyped(member):
        function = member.fget if isinstance(member, property) else member
        if not inspect.isroutine(function) or typing.get_overloads(function):
            return False
        return inspect.signature(function).return_annotation is typing.Any

    assert {name for name, one in public_names.exported().items() if is_untyped(one)} == UNTYPED
