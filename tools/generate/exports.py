"""The namespaces ``sparsekit`` and ``sparsekit.nn.functional``, and their stubs."""

from tools.generate import stubs
from tools.generate.declarations import HEADER, Op

# What `sparsekit` exports besides ops. Every export is kept for good.
OTHERS = {
    "sparsekit": ["linalg", "nn", "optim"],
    "sparsekit.acceleration.switch": ["accelerate"],
    "sparsekit.dispatch.callers": ["SparsekitWarning"],
    "sparsekit.dispatch.custom": ["custom_gradient"],
    "sparsekit.dispatch.mode": ["no_grad"],
    "sparsekit.fusion.tracing": ["fuse"],
    "sparsekit.interop.dask": ["load_dask", "to_dask"],
    "sparsekit.interop.plots": ["spy"],
    "sparsekit.interop.pytorch": ["from_torch", "to_torch", "torch_function", "torch_module"],
    "sparsekit.interop.solvers": ["as_linear_operator"],
    "sparsekit.io.edges.reader": ["load_edges"],
    "sparsekit.io.files": ["load", "save"],
    "sparsekit.ops.create.seeding": ["seed"],
    "sparsekit.tensor.base": ["Tensor"],
    "sparsekit.tensor.dense": ["DenseTensor", "from_dlpack"],
    "sparsekit.tensor.sparse": ["COOTensor", "CSRTensor", "SparseTensor"],
    "sparsekit.threads": ["get_num_threads", "set_num_threads"],
    "sparsekit.version": ["__version__"],
}

# Left out of the stub, where a `__getattr__` would make every name pass for an export.
_HOOKS = """
import sparsekit.interop.numba as _numba
from sparsekit.dispatch.registry import OPS as _OPS
from sparsekit.support import compile_notice as _compile_notice, former_modules as _former_modules
from sparsekit.tensor.scipy_spellings import module_getattr as __getattr__

_former_modules.register(__name__, _OPS)
_compile_notice.register()
"""


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of each namespace and stub, by path."""
    summary = "Fast COO and CSR tensors on Numba kernels, with NumPy's answers."
    top, top_stub = _namespace(ops, "sparsekit", summary, OTHERS)
    top += _HOOKS
    summary = "The functions behind the layers, and those that need no layer."
    functional, functional_stub = _namespace(ops, "sparsekit.nn.functional", summary, {})
    return {
        "sparsekit/__init__.py": top,
        "sparsekit/__init__.pyi": top_stub,
        "sparsekit/nn/functional.py": functional,
        "sparsekit/nn/functional.pyi": functional_stub,
    }


def _namespace(
    ops: list[Op], name: str, docstring: str, others: dict[str, list[str]]
) -> tuple[str, str]:
    """Return the source and the stub of the module ``name``, which exports ops and ``others``."""
    ops = [op for op in ops if op.declaration.export == name]
    imports = "".join(f"from {module} import {', '.join(others[module])}\n" for module in others)
    aliases = "".join(f"{one} = {op.name}\n" for op in ops for one in op.declaration.aliases)
    names = [one for group in (*others.values(), *(op.names for op in ops)) for one in group]
    listed = "".join(f'    "{one}",\n' for one in sorted(names))
    ending = f"\n{aliases}\n__all__ = [\n{listed}]\n"
    code = f'"""{docstring}"""\n\n{HEADER}\n{imports}'
    code += "".join(f"from {op.module} import {op.name}\n" for op in ops)
    stub = stubs.PREAMBLE + stubs.imports(ops)
    stub += (imports or stubs.CLASSES) + stubs.VARIABLES + "\n"
    return code + ending, stub + "".join(map(stubs.function, ops)) + ending
