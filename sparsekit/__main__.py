"""The command line: ``python -m sparsekit run`` and ``python -m sparsekit compile``."""

import argparse
import atexit
import os
import sys

from sparsekit.acceleration.switch import PATCHES, accelerate
from sparsekit.commands.launcher import run_program


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sparsekit")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a program with scipy.sparse on sparsekit's kernels"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("--report", action="store_true", help="at the end, show where the time went")
    kinds = run.add_mutually_exclusive_group()
    for flag, kind, what in [("-m", "module", "a module"), ("-c", "text", "given as text")]:
        meaning = f"the program is {what}"
        kinds.add_argument(flag, dest="kind", action="store_const", const=kind, help=meaning)
    meaning = "a script, or - for the standard input; and its arguments"
    run.add_argument("program", nargs=argparse.PARSER, metavar="PROGRAM", help=meaning)
    summary = "compile the common kernels into the disk cache, as for a container image"
    commands.add_parser("compile", help=summary, description=summary)
    return parser


def main() -> None:
    """Parse the command line, and run its command."""
    parser = _parser()
    options = parser.parse_args()
    if options.command == "compile":
        from sparsekit.commands import warm_up  # deferred, since `run` must load nothing heavy

        warm_up.compile_common_kernels()
        return
    program, *arguments = sys.argv[-len(options.program) :]  # argparse would drop a --
    if not (options.kind or program == "-" or os.path.exists(program)):
        parser.error(f"there is no script {program!r}; for a module, use run -m")
    PATCHES.times_everything = options.report
    acceleration = accelerate()
    if options.report:
        atexit.register(print, acceleration, file=sys.stderr)
    run_program(options.kind or "path", program, arguments)


if __name__ == "__main__":
    main()
