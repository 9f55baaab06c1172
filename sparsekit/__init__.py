"""Fast COO and CSR tensors on Numba kernels, with NumPy's answers."""

# The package exports its ops, and all that this file imports without ``as``. Every export is kept
# for good. ``make generate`` lists them in ``__init__.pyi``.
# ruff: noqa: F401

from sparsekit import linalg, nn, optim
from sparsekit.acceleration.switch import accelerate
from sparsekit.dispatch.callers import SparsekitWarning
from sparsekit.dispatch.custom import custom_gradient
from sparsekit.dispatch.mode import no_grad
from sparsekit.fusion.tracing import fuse
from sparsekit.interop.dask import load_dask, to_dask
from sparsekit.interop.plots import spy
from sparsekit.interop.pytorch import from_torch, to_torch, torch_function, torch_module
from sparsekit.interop.solvers import as_linear_operator
from sparsekit.io.edges.reader import load_edges
from sparsekit.io.files import load, save
from sparsekit.ops.create.seeding import seed
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor, from_dlpack
from sparsekit.tensor.sparse import COOTensor, CSRTensor, SparseTensor
from sparsekit.threads import get_num_threads, set_num_threads
from sparsekit.version import __version__

# isort: split
import sparsekit.interop.numba as _numba
from sparsekit.dispatch import registry as _registry
from sparsekit.support import compile_notice as _compile_notice
from sparsekit.support import former_modules as _former_modules
from sparsekit.tensor.scipy_spellings import module_getattr as __getattr__

globals().update(_registry.exported_by("sparsekit"))
__all__ = ["__version__", "linalg", "nn", "optim"]
__all__ += [name for name, one in globals().items() if callable(one) and not name.startswith("_")]
__all__.sort()

_former_modules.register(__name__, _registry.OPS)
_compile_notice.register()
