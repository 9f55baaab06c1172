"""Keep the modules of earlier releases importable, so that their pickles still open.

A pickle names a function by its module, as when a user's layer holds ``relu``. So each former name
stays importable, as an alias of one namespace with all such functions.
"""

import importlib
import sys
from types import ModuleType

_OF_OPS = (
    "activations arithmetic attention axes bits choice contractions conversion convolution "
    "creation dense division dropout generators grids indexing joining logic losses lowrank "
    "norms parts pooling powers ranking reductions seeding shapes structure trigonometry updates"
)
_OF_LINALG = "eigenvalues exponential krylov least_squares singular_values"
_NAMES = ["autograd", "autograd.tape", "tensor.fusing", *(f"ops.{one}" for one in _OF_OPS.split())]


def register() -> None:
    """Make the former modules importable. What they hold is loaded when it is first asked for."""
    of_linalg = [f"linalg.{one}" for one in _OF_LINALG.split()]
    for names, find in [(_NAMES, _find_op), (of_linalg, _find_solver)]:
        namespace = ModuleType(__name__)
        vars(namespace)["__getattr__"] = find
        sys.modules.update({f"sparsekit.{name}": namespace for name in names})


def _find_op(name: str) -> object:
    """Return the op or the export of this name."""
    package = sys.modules["sparsekit"]
    if name.startswith("_"):  # tools look for such names in every module
        raise AttributeError(name)
    if name in package.__all__:
        return getattr(package, name)
    importlib.import_module("sparsekit.tensor")
    ops = {op.__name__: op for op in sys.modules["sparsekit.dispatch.registry"].OPS}
    if name not in ops:
        raise AttributeError(name)
    return ops[name]


def _find_solver(name: str) -> object:
    """Return the function of this name in `sparsekit.linalg`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module("sparsekit.linalg"), name)
