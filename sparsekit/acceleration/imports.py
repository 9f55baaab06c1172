"""Watching for a module's import, so that `accelerate` need import nothing itself."""

import copy
import sys
from collections.abc import Callable, Collection, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher:
    """A finder for ``sys.meta_path`` that calls ``notify(name)`` once a named module has run."""

    def __init__(self, names: Collection[str], notify: Callable[[str], None]) -> None:
        self._names, self._notify = names, notify

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the other finders' spec of a watched module, with a loader that notifies."""
        if name not in self._names:
            return None
        others = [one for one in sys.meta_path if one is not self and hasattr(one, "find_spec")]
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if spec is None or spec.loader is None:
            return spec
        own = spec.loader
        notifying: Any = copy.copy(own)  # the loader may serve other modules too

        def exec_module(module: ModuleType) -> None:
            module.__loader__ = spec.loader = own
            own.exec_module(module)
            self._notify(name)

        spec.loader, notifying.exec_module = notifying, exec_module
        return spec
