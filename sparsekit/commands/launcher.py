"""Run a program as the interpreter would: a script, a folder, a zip file, a module or a text."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, PathFinder, SourceFileLoader
from types import ModuleType, TracebackType
from typing import Literal

Kind = Literal["path", "module", "text"]


def run_program(kind: Kind, program: str, arguments: list[str]) -> None:
    """Run a program as ``__main__``. The path ``-`` stands for the standard input.

    The public functions of runpy will not do: they remove ``__main__`` before exit handlers run.
    """
    namespace = vars(main := ModuleType("__main__"))
    namespace.update(__builtins__=builtins, __annotations__={}, __loader__=BuiltinImporter)
    sys.modules["__main__"], path = main, os.path.abspath(program)
    sys.argv = [{"text": "-c", "module": "-m"}.get(kind, program), *arguments]
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    try:
        if kind == "module":
            _search_first(os.getcwd())
            run_module(program)
        elif kind == "text":
            _search_first("")
            exec(compile(program, "<string>", "exec", dont_inherit=True), namespace)
        elif program == "-":
            _search_first("")
            namespace.update(__file__="<stdin>", __cached__=None)
            exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), namespace)
        elif pkgutil.get_importer(path):  # a folder or a zip file
            _search_first(path, is_required=True)
            run_module("__main__", alter_argv=False)
        else:
            _search_first(os.path.dirname(os.path.realpath(path)))
            loader = SourceFileLoader("__main__", path)
            namespace.update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), namespace)
    except SystemExit:
        raise
    except BaseException as error:
        _show_only(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _search_first(folder: str, is_required: bool = False) -> None:
    """Put the program's folder first on the path, and forget modules that would hide its own."""
    if sys.flags.safe_path and not is_required:
        return
    sys.path[: not sys.flags.safe_path] = [folder]
    names = list(sys.modules)
    for name in names[names.index("site" if "site" in names else "builtins") + 1 :]:
        package = name.partition(".")[0]
        origin = getattr(getattr(sys.modules.get(package), "__spec__", None), "origin", None)
        if origin not in ("built-in", "frozen") and package != "__main__":
            own = PathFinder.find_spec(package, [folder or os.getcwd()])
            if own and own.origin and own.origin != origin:
                del sys.modules[name]


def _show_only(frames: TracebackType | None) -> None:
    """Have the interpreter report the coming exception with these frames, and none of ours."""
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = hook
        hook(kind, error.with_traceback(frames), frames)

    sys.excepthook = report
