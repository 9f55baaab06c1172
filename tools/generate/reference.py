"""The lists of ops in the manual's reference.

After a line ``<!-- ops: elementwise.powers ... -->``, the next paragraph lists the exported ops of
those modules of `sparsekit.ops`. After ``<!-- aliases -->``, it is the table of their other names.
"""

import re

from tools.generate.declarations import ROOT, Op

_BLOCK = re.compile(r"^(<!-- (?:ops: (.*)|aliases) -->\n\n)(?:.+\n)*", re.MULTILINE)


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of each reference page, with its lists brought up to date, by path."""
    exported = [op for op in ops if op.declaration.export]

    def filled(block: re.Match[str]) -> str:
        return block[1] + (_entries(exported, block[2].split()) if block[2] else _aliases(exported))

    return {
        page.relative_to(ROOT).as_posix(): _BLOCK.sub(filled, page.read_text("utf-8"))
        for page in (ROOT / "docs" / "reference").glob("*.md")
    }


def _entries(ops: list[Op], modules: list[str]) -> str:
    """Return a mkdocstrings directive for each op of ``modules``."""
    found = [op for module in modules for op in ops if op.module == f"sparsekit.ops.{module}"]
    return "".join(f"::: {op.declaration.export}.{op.name}\n" for op in found)


def _aliases(ops: list[Op]) -> str:
    """Return the Markdown table of the ops' aliases."""
    rows = []
    for op in ops:
        home = op.declaration.export
        prefix = f"{home}.".removeprefix("sparsekit.")
        link = f"[`{op.name}`][{home}.{op.name}]"
        rows += [f"| `{prefix}{alias}` | {link} |\n" for alias in op.declaration.aliases]
    return "| Alias | Function |\n|---|---|\n" + "".join(sorted(rows))
