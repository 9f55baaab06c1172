"""A Griffe extension, named in mkdocs.yml, that formats docstrings for the manual's reference."""

import re

import griffe

SECTION = re.compile(r"^(Parameters|Returns)\n-+\n((?:.+\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n +.*)*)", re.MULTILINE)


def as_item(entry: re.Match[str]) -> str:
    """Format one numpydoc parameter as an item of a Markdown list."""
    names, kind, text = entry.groups("")
    return f"- **{names}**" + (f": *{kind}*" if kind else "") + (f"<br>{text}" if text else "")


def as_list(section: re.Match[str]) -> str:
    """Format a numpydoc section as a Markdown list."""
    return f"**{section[1]}:**\n\n{ENTRY.sub(as_item, section[2])}"


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **kwargs: object) -> None:
        if obj.is_attribute and "property" not in obj.labels:
            obj.docstring = None  # that of the value's type, such as str
        elif obj.docstring:
            # Griffe would read a shape as a Python type, and give "a, b" one default for both.
            obj.docstring.value = SECTION.sub(as_list, obj.docstring.value)
