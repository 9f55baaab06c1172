"""Put the hooks and timers into each of SciPy's packages once it is imported, and take them out."""

import functools
import operator
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import NamedTuple

from sparsekit.acceleration.accounts import timed
from sparsekit.acceleration.hooks import Routine, make_replacement
from sparsekit.acceleration.imports import ImportWatcher
from sparsekit.acceleration.table import HOOKS, SUPERLU

TESTED_RELEASES = "1.15", "1.16", "1.17", "1.18"

_SPARSE, _LINALG, _GRAPHS = PACKAGES = "scipy.sparse", "scipy.sparse.linalg", "scipy.sparse.csgraph"
_FORMATS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"
_OPERATORS = "add sub mul truediv matmul rmatmul rmul pow neg ne eq lt gt getitem setitem init"


class _Patch(NamedTuple):
    """An attribute of one of SciPy's classes or modules, and what it was before."""

    owner: object
    name: str
    original: Routine


class Patches:
    """The changes that are in SciPy now. The caller holds a lock."""

    def __init__(self, watcher: ImportWatcher) -> None:
        self._watcher, self._applied = watcher, dict[str, list[_Patch]]()
        self.times_everything = False  # at a cost for each call, and not only csgraph's routines

    def start(self) -> None:
        """Patch the packages that are imported, and watch for the others."""
        if self._watcher not in sys.meta_path:
            sys.meta_path.insert(0, self._watcher)
        for package in PACKAGES:
            if package in sys.modules:
                self.apply(package)

    def stop(self) -> None:
        """Restore SciPy's own routines."""
        if self._watcher in sys.meta_path:
            sys.meta_path.remove(self._watcher)
        while self._applied:
            for owner, name, original in reversed(self._applied.popitem()[1]):
                setattr(owner, name, original)

    def apply(self, package: str) -> None:
        """Patch one package, unless that is done, or its release of SciPy is untested."""
        if package in self._applied or not _is_tested(package):
            return
        applied = self._applied[package] = []
        for owner, name, wrap in self._wrappers(package):
            applied.append(_Patch(owner, name, original := vars(owner)[name]))
            setattr(owner, name, wrap(original))

    def _wrappers(self, package: str) -> Iterator[tuple[object, str, Routine]]:
        """Yield each attribute of a package to replace, with what makes its replacement."""
        module, prefix = sys.modules[package], package.removeprefix(_SPARSE).lstrip(".")
        for hook in HOOKS:
            if package == (_LINALG if hook.owner == SUPERLU else _SPARSE):
                owner = operator.attrgetter(hook.owner.removeprefix(prefix).lstrip("."))(module)
                if hook.name in vars(owner):
                    yield owner, hook.name, functools.partial(make_replacement, hook)
        if package == _GRAPHS or self.times_everything:
            for name in module.__all__:
                one = vars(module).get(name)
                if callable(one) and not isinstance(one, type) and not name.startswith("is"):
                    routine = f"{prefix}.{name}".lstrip(".")
                    yield module, name, functools.partial(_timed_export, package, routine)
        if package == _SPARSE and self.times_everything:
            for owner, name in _methods(module):
                yield owner, name, functools.partial(timed, routine=f"method {name}")


def _timed_export(package: str, routine: str, original: Routine) -> Routine:
    """Return a timed function that pickles under the name that its package exports."""
    function = timed(original, routine)
    function.__module__ = package
    return function


def _methods(sparse: object) -> Iterator[tuple[type, str]]:
    """Yield the public methods and the operators of the sparse classes, with their classes."""
    classes = [getattr(sparse, f"{one}_{kind}") for one in _FORMATS for kind in ("array", "matrix")]
    operators = {f"__{name}__" for name in _OPERATORS.split()}
    for owner in {base for one in classes for base in one.__mro__}:
        for name, member in list(vars(owner).items()):
            is_public = name in operators or not name.startswith("_")
            if is_public and isinstance(member, FunctionType) and _SPARSE in owner.__module__:
                yield owner, name


def _is_tested(package: str) -> bool:
    """Return whether the hooks are tested on this release of SciPy, and warn if they are not."""
    version = sys.modules["scipy"].__version__
    is_tested = ".".join(version.split(".")[:2]) in TESTED_RELEASES
    if not is_tested and package == _SPARSE:
        from sparsekit.dispatch.callers import warn  # deferred, since it is seldom needed

        warn(
            f"accelerate: nothing is changed, since SciPy {version} has not been tested; upgrade "
            f"sparsekit, or install a SciPy from {TESTED_RELEASES[0]} to {TESTED_RELEASES[-1]}"
        )
    return is_tested
