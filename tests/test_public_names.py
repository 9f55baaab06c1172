import ast
import inspect
from pathlib import Path

import pytest

import sparsekit as sk
from tests import public_names

FUNCTIONS = [name for name in sk.__all__ if inspect.isfunction(getattr(sk, name))]


def test_all_lists_every_public_name_once():
    public = [name for name in dir(sk) if not inspect.ismodule(getattr(sk, name))]
    listed = [name for name in sk.__all__ if not inspect.ismodule(getattr(sk, name))]
    assert sorted(listed) == sorted(["__version__", *(n for n in public if n[0] != "_")])


@pytest.mark.parametrize("module", [sk, sk.nn.functional])
def test_the_stub_lists_what_is_exported(module):
    stub = ast.parse(Path(module.__file__).with_suffix(".pyi").read_text("utf-8"))
    assert ast.literal_eval(stub.body[-1].value) == module.__all__


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_an_example(name):
    assert ">>>" in getattr(sk, name).__doc__


def test_no_name_or_parameter_is_withdrawn():
    assert not public_names.broken()


def test_no_name_or_parameter_is_exported_by_accident():
    assert public_names.current() == public_names.pinned(), "run python -m tests.public_names"


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ("x axis= * out=", False),
        ("x= axis= dtype= * name= out=", False),
        ("x axis= out=", False),
        ("a axis= * out=", True),
        ("x axis * out=", True),
        ("x dtype= axis= * out=", True),
        ("x * axis= out=", True),
        ("x axis=", True),
        ("x axis= * mode out=", True),
    ],
)
def test_what_counts_as_a_break(new, is_break):
    assert public_names.breaks(["x", "axis=", "*", "out="], new.split()) == is_break


def test_every_function_method_and_property_has_a_docstring():
    members = public_names.exported().items()
    described = [(name, one) for name, one in members if callable(one) or isinstance(one, property)]
    assert not [name for name, one in described if not inspect.getdoc(one)]
