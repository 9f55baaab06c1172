"""Fast COO and CSR tensors on Numba kernels, with NumPy's answers."""

# Each part is imported when one of its names is first used, so that `import sparsekit` loads
# neither NumPy nor Numba. Every export is kept for good; ``make generate`` lists them in the stub.

import importlib as _importlib

import lazy_loader as _lazy_loader

from sparsekit.support import former_modules as _former_modules
from sparsekit.support import loading as _loading
from sparsekit.support.op_names import OP_NAMES as _OP_NAMES
from sparsekit_kernels.limits import limiter as _limiter

_PACKAGES = ["linalg", "nn", "optim"]
_OTHERS = {  # all that is exported besides those and the ops, by module
    "acceleration.switch": ["accelerate"],
    "dispatch.callers": ["SparsekitWarning"],
    "dispatch.custom": ["custom_gradient"],
    "dispatch.mode": ["no_grad"],
    "fusion.tracing": ["fuse"],
    "interop.dask": ["load_dask", "to_dask"],
    "interop.plots": ["spy"],
    "interop.pytorch": ["from_torch", "to_torch", "torch_function", "torch_module"],
    "interop.solvers": ["as_linear_operator"],
    "io.edges.reader": ["load_edges"],
    "io.files": ["load", "save"],
    "ops.create.seeding": ["seed"],
    "tensor.base": ["Tensor"],
    "tensor.dense": ["DenseTensor", "from_dlpack"],
    "tensor.sparse": ["COOTensor", "CSRTensor", "SparseTensor"],
    "threads": ["get_num_threads", "set_num_threads"],
    "version": ["__version__"],
}
_LIGHT = "accelerate", "get_num_threads", "set_num_threads", "__version__"  # these need no tensors

_load, _, __all__ = _lazy_loader.attach(
    __name__, _PACKAGES, {**_OTHERS, "tensor.exports": _OP_NAMES}
)


def __getattr__(name: str) -> object:
    """Load an export, and keep it for the next use. For one of SciPy's names, raise advice."""
    if name not in __all__:
        from sparsekit.support.scipy_spellings import no_function

        raise no_function(name)
    with _loading.alone():
        if name not in _LIGHT:
            _importlib.import_module("sparsekit.tensor")  # first; see `support.loading`
        globals()[name] = found = _load(name)
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})


_former_modules.register()
_limiter.register()
