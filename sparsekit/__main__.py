"""The command line: ``python -m sparsekit run`` and ``python -m sparsekit compile``."""

import argparse
import atexit
import pkgutil
import runpy
import sys
from pathlib import Path
from types import ModuleType

from sparsekit import accelerate
from sparsekit.commands import warm_up


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sparsekit")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a program with scipy.sparse on sparsekit's kernels"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("--report", action="store_true", help="at the end, show what was served")
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    run.add_argument(
        "program", nargs=argparse.PARSER, metavar="PROGRAM", help="a script, and its arguments"
    )
    summary = "compile the common kernels into the disk cache, as for a container image"
    commands.add_parser("compile", help=summary, description=summary)
    return parser


def main() -> None:
    """Parse the command line, and run its command."""
    parser = _parser()
    options = parser.parse_args()
    if options.command == "compile":
        warm_up.compile_common_kernels()
        return
    program = options.program[0]
    if not (options.is_module or Path(program).exists()):
        parser.error(f"there is no script {program!r}; for a module, use run -m")
    sys.argv = sys.argv[-len(options.program) :]  # argparse would drop a --
    acceleration = accelerate()
    if options.report:
        atexit.register(print, acceleration, file=sys.stderr)
    _run_as_python_does(program, options.is_module)


def _run_as_python_does(program: str, is_module: bool) -> None:
    """Run a script, folder, zip file or module as ``__main__``, as the interpreter would.

    The public functions of runpy will not do: they remove ``__main__`` before exit handlers run.
    """
    namespace = vars(main := ModuleType("__main__"))
    sys.modules["__main__"], path = main, Path(program).absolute()
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if is_module:
        run_module(program)
    elif pkgutil.get_importer(str(path)):  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [str(path)]
        run_module("__main__", alter_argv=False)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(path.resolve().parent)
        namespace["__file__"] = str(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), namespace)


if __name__ == "__main__":
    main()
