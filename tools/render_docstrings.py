"""How the manual's reference shows docstrings: an extension of Griffe, named in mkdocs.yml."""

import re
from typing import Any

import griffe

SECTION = re.compile(r"^(Parameters|Returns)\n-+\n((?:.+\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n +.*)*)", re.MULTILINE)


def as_item(entry: re.Match[str]) -> str:
    names, kind, text = entry.groups("")
    return f"- **{names}**" + (f": *{kind}*" if kind else "") + (f"<br>{text}" if text else "")


def as_list(section: re.Match[str]) -> str:
    return f"**{section[1]}:**\n\n{ENTRY.sub(as_item, section[2])}"


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.is_attribute and "property" not in obj.labels:
            obj.docstring = None  # that of the value's type, such as str
        elif obj.docstring:
            # Griffe would read a shape as a Python type, and give "a, b" one default for both.
            obj.docstring.value = SECTION.sub(as_list, obj.docstring.value)
