"""Keep the modules of earlier releases importable, so that their pickles still open.

A pickle names a function by its module, as when a user's layer holds ``relu``. So each former name
stays importable, as an alias of one namespace with all such functions.
"""

import sys
from collections.abc import Callable, Iterable
from types import ModuleType

_OF_OPS = (
    "activations arithmetic attention axes bits choice contractions conversion convolution "
    "creation dense division dropout generators grids indexing joining logic losses lowrank "
    "norms parts pooling powers ranking reductions seeding shapes structure trigonometry updates"
)
_OF_LINALG = "eigenvalues exponential krylov least_squares singular_values"
_NAMES = ["autograd", "autograd.tape", "tensor.fusing", *(f"ops.{one}" for one in _OF_OPS.split())]


def register(package: str, ops: Iterable[Callable[..., object]]) -> None:
    """Make every op, and all that the ``package`` exports, appear under the former names."""
    namespace = ModuleType(__name__)
    vars(namespace).update({op.__name__: op for op in ops})
    public = sys.modules[package]
    vars(namespace).update({name: getattr(public, name) for name in public.__all__})
    sys.modules.update({f"sparsekit.{name}": namespace for name in _NAMES})
    sys.modules.update({f"sparsekit.linalg.{name}": public.linalg for name in _OF_LINALG.split()})
