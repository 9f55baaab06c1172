"""Exchange with PyTorch, which is imported on first use."""

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import wrap
from sparsekit.nn.layer import Layer
from sparsekit.ops.create.constructors import sparse_coo_tensor, sparse_csr_tensor, to_tensor
from sparsekit.storage.annotations import ArrayLike, DTypeLike, OperandLike
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import CPU, require_cpu
from sparsekit.storage.sparse import SparseBase
from sparsekit.support.extras import require
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.sparse import COOTensor, CSRTensor

if TYPE_CHECKING:
    import torch


def _torch() -> types.ModuleType:
    return require("torch", "exchange with PyTorch")


def from_torch(t: "torch.Tensor") -> Tensor:
    """Copy a PyTorch tensor on the CPU, without its gradient; `torch_function` carries that.

    Dense stays dense. CSR of 2 or 3 axes stays CSR, and any other sparse tensor becomes COO.

    Examples
    --------
    >>> import torch
    >>> sk.from_torch(torch.eye(2).to_sparse_csr()).layout
    'csr'
    """
    torch = _torch()
    if not isinstance(t, torch.Tensor):
        raise TypeError(f"from_torch: expected a torch.Tensor, not {type(t).__name__}")
    t = t.detach()
    if t.layout == torch.strided:
        return cast(Tensor, to_tensor(array_of(t)))
    if t.layout == torch.sparse_csr and t.ndim <= 3 and not t.dense_dim():
        parts = t.crow_indices(), t.col_indices(), t.values()
        crows, cols, values = (array_of(part).reshape(-1) for part in parts)
        return cast(Tensor, sparse_csr_tensor(crows, cols, values, tuple(t.shape)))
    t = t if t.layout == torch.sparse_coo else t.to_sparse()
    return cast(
        Tensor, sparse_coo_tensor(array_of(t._indices()), array_of(t._values()), tuple(t.shape))
    )


def array_of(t: "torch.Tensor") -> Array:
    """Return an ndarray that shares the memory of a dense PyTorch tensor on the CPU."""
    if t.device.type != CPU:
        raise TypeError(f"from_torch: the tensor is on {t.device}; move it with cpu() first")
    try:
        return cast(Array, t.numpy(force=True))
    except TypeError:
        raise TypeError(f"from_torch: {t.dtype} is not supported; cast it with float()") from None


@public
def to_torch(x: OperandLike) -> "torch.Tensor":
    """Copy a tensor to PyTorch in the same layout, without its gradient.

    PyTorch has no fill value, and its batched CSR needs equally many entries in each matrix.

    Examples
    --------
    >>> sk.to_torch(sk.from_dense([[0.0, 2.0]])).layout
    torch.sparse_coo
    """
    torch, data = _torch(), data_of(x)
    require_cpu(data, "the exchange with PyTorch")

    def copied(array: ArrayLike, dtype: DTypeLike) -> Any:
        return torch.from_numpy(np.array(array, dtype, order="C"))

    if not isinstance(data, SparseBase):
        return copied(data, data.dtype.newbyteorder("="))
    if data.fill:
        raise ValueError(
            f"to_torch: unstored cells must be zero, but fill_value is {data.fill}; "
            "call with_fill(0) if that is what you mean, or to_dense()"
        )
    sparse, shape = cast(COOTensor | CSRTensor, wrap(data.coalesced.without_false)), data.shape
    values = copied(sparse.values(), data.dtype)
    if not isinstance(sparse, CSRTensor):
        indices = copied(sparse.indices(), np.int64)
        return torch.sparse_coo_tensor(
            indices, values, shape, is_coalesced=True, check_invariants=False
        )
    crows = sparse.crows().numpy().reshape(*shape[:-2], shape[-2] + 1)
    count = int(crows[..., -1].max(initial=0))
    if (crows[..., -1] != count).any():
        raise ValueError(
            "to_torch: PyTorch's batched CSR needs equally many entries in each matrix, but these "
            f"have from {crows[..., -1].min()} to {count}; call to_sparse_coo() first"
        )
    dtype = np.promote_types(crows.dtype, np.int32)
    return torch.sparse_csr_tensor(
        copied(crows, dtype),
        copied(sparse.cols(), dtype).reshape(*shape[:-2], count),
        values.reshape(*shape[:-2], count),
        shape,
        check_invariants=False,
    )


def torch_function(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of sparsekit tensors into a differentiable one of PyTorch tensors.

    PyTorch tensors among the arguments, also inside lists, tuples and dicts, arrive as ours. The
    result is a tensor, or a tuple, list or dict of them. Dense ones are not copied, and arguments
    are read-only. Gradients are first order, and ``backward()`` also adds to those of the sparsekit
    leaves that ``fn`` captures.

    Examples
    --------
    >>> import torch
    >>> graph = sk.from_dense([[0.0, 2.0], [3.0, 0.0]])
    >>> x = torch.ones(2, requires_grad=True)
    >>> sk.torch_function(sk.matmul)(graph, x).sum().backward()
    >>> x.grad
    tensor([3., 2.])
    """
    if not callable(fn):
        raise TypeError(f"torch_function: expected a function, not {type(fn).__name__}")
    return _TorchFunction(fn)


@public
def torch_module(layer: Layer) -> "torch.nn.Module":
    """Make a layer into a ``torch.nn.Module``, which is called as a `torch_function` is.

    Its parameters and buffers have the layer's names, and the layer follows them, so PyTorch's
    optimisers train it. Those that are sparse appear as their stored values.

    Examples
    --------
    >>> import torch
    >>> layer = sk.nn.Linear(3, 2)
    >>> module = sk.torch_module(layer)
    >>> module(sk.eye(3)).sum().backward()
    >>> torch.optim.SGD(module.parameters(), lr=0.5).step()
    >>> layer.bias.tolist()
    [-1.5, -1.5]
    """
    if not isinstance(layer, Layer):
        raise TypeError(
            f"expected a Layer, not {type(layer).__name__}; for a function, use torch_function()"
        )
    return _bridge("module").TorchModule(layer)


class _TorchFunction:
    """The wrapper that `torch_function` returns. Unlike a closure, it can be pickled."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn, self._call = fn, _bridge("autograd").call
        functools.update_wrapper(self, fn, updated=())

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._call(self._fn, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by name if used as a decorator, since the wrapper then has ``fn``'s name."""
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (torch_function, (self._fn,))


def _bridge(module: str) -> types.ModuleType:
    """Import a module of `torch_bridge`, after checking that PyTorch is installed."""
    _torch()
    return importlib.import_module(f"sparsekit.interop.torch_bridge.{module}")
