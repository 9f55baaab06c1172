"""A stand-in for the terminal on which progress is shown."""

import contextlib
import io


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """What is left to see, once each carriage return has had its effect."""
        lines = []
        for line in self.getvalue().split("\n"):
            seen = ""
            for part in line.split("\r"):
                seen = part + seen[len(part) :]
            lines.append(seen.rstrip())
        return "\n".join(lines)


def terminal():
    """A context manager that puts a `Terminal` in the place of stderr, and yields it."""
    return contextlib.redirect_stderr(Terminal())
