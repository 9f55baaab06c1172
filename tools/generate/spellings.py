"""The tables of SciPy's names in docs/scipy.md, each after ``<!-- spellings: NAME -->``."""

import importlib
import re

from tools.generate.declarations import ROOT

_PAGE = "docs/scipy.md"
_BLOCK = re.compile(r"^(<!-- spellings: (\w+) -->\n\n)(?:.+\n)*", re.MULTILINE)


def files() -> dict[str, str]:
    """Return the text of the page, with its tables brought up to date, by path."""
    tables = importlib.import_module("sparsekit.support.scipy_spellings")

    def filled(block: re.Match[str]) -> str:
        rows = (f"| {scipys} | {ours} |\n" for scipys, ours in getattr(tables, block[2]).items())
        return f"{block[1]}| For SciPy's | Use |\n|---|---|\n{''.join(rows)}"

    return {_PAGE: _BLOCK.sub(filled, (ROOT / _PAGE).read_text("utf-8"))}
