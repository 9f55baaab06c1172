"""A call of sparsekit's ops as one node of PyTorch's graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_innermost_proxy_mode

from sparsekit.dispatch.memory import note_write
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import (
    Gradient,
    Node,
    Variable,
    accumulate,
    as_gradient_of,
    backpropagate,
    settled,
    stored,
    wrap,
)
from sparsekit.interop.pytorch import from_torch, to_torch
from sparsekit.interop.torch_bridge import rewinding
from sparsekit.interop.torch_bridge.memory import can_share, checked_array_of, is_freed
from sparsekit.nn.layer import Layer
from sparsekit.ops.create import seeding
from sparsekit.storage.arrays import Array, read_only
from sparsekit.storage.sparse import SparseBase

Twins = Sequence[tuple[Variable, Any]]  # tensors of ours, each with PyTorch's on its stored values


@torch.compiler.disable  # type: ignore[untyped-decorator]
def call(function: Callable[..., Any], args: Any, kwargs: Any, twins: Twins = ()) -> Any:
    """``function`` of the arguments, with PyTorch's tensors on the outside and ours inside.

    The gradient of a tensor that has a twin goes to the twin.
    """
    require_real_tensors()
    record, given = _Record(), [args, kwargs]
    inputs = [*(theirs for _, theirs in twins), *_found_in(given, torch.Tensor)]
    job = functools.partial(record.forward, function, given, [ours for ours, _ in twins])
    *outputs, _ = _Call.apply(job, record, record.anchor(), *inputs)
    return record.arranged(outputs)


def require_real_tensors() -> None:
    """Raise RuntimeError while PyTorch transforms or traces its ops, among which ours are not."""
    if torch._C._are_functorch_transforms_active():
        raise RuntimeError(
            "torch_function and torch_module cannot run under the transforms of torch.func, such "
            "as vmap and grad; use a loop, and torch.autograd.grad"
        )
    if get_innermost_proxy_mode() is not None:
        raise RuntimeError(
            "torch_function and torch_module cannot be traced by torch.export or make_fx, which "
            "would take their results for constants; use torch.compile, or call them directly"
        )


class _Record:
    """What the backward pass of one call needs."""

    def __init__(self) -> None:
        self._is_recorded = torch.is_grad_enabled()
        self._inputs: list[tuple[Node | None, Any]] = []  # each with its data
        self._results: list[Any] = []
        self._lent: list[tuple[Array, Any, int]] = []  # with its tensor, and that one's version
        self._of_own_leaves: dict[Node, Gradient] = {}
        self.arranged: Callable[[Sequence[Any]], Any] = tuple

    def anchor(self) -> Any:
        """A leaf of PyTorch's that stands for those of ours that the function captures.

        ``backward()`` reaches it. ``torch.autograd.grad``, which changes no ``grad``, does not.
        """
        anchor = torch.empty(0, device="cpu", requires_grad=self._is_recorded)
        gradients = self._of_own_leaves

        def collect(_: Any) -> None:
            accumulate(gradients)
            gradients.clear()

        if self._is_recorded:
            anchor.register_hook(collect)
        return anchor

    def forward(
        self, function: Callable[..., Any], given: Any, held: list[Variable], inputs: Sequence[Any]
    ) -> list[tuple[Any, bool]]:
        """Each output, and whether it has a gradient. ``held`` stand for the first inputs."""
        for ours, theirs in zip(held, inputs, strict=False):
            self._watch(stored(ours._storage), theirs)
            self._inputs.append((ours._node, stored(ours._storage)))
        leaves = [*map(self._borrowed, inputs[len(held) :])]
        self._inputs += [(leaf._node, leaf._storage) for leaf in leaves]
        args, kwargs = _replaced(given, iter(leaves))
        with (
            # In this mode PyTorch refuses to read, as an array, a tensor that needs a gradient.
            torch.set_grad_enabled(self._is_recorded),
            contextlib.nullcontext() if self._is_recorded else no_grad(),
            seeding.drawing_from(rewinding.generator),
        ):
            self._results, self.arranged = _taken_apart(function(*args, **kwargs))
        taken = _memory_behind(function, given)
        outputs = [self._handed_out(result, taken) for result in self._results]
        return [*zip(outputs, map(_has_gradient, self._results), strict=True)]

    def backward(self, grads: Sequence[Any]) -> list[Any]:
        """The gradient of each input."""
        for array, tensor, version in self._lent:
            if is_freed(array):
                raise RuntimeError(
                    "PyTorch has moved an argument or a weight since the forward pass, as "
                    "share_memory_() and torch.multiprocessing do; move it before the forward pass "
                    "or after backward(), or send a clone()"
                )
            if tensor._version != version:
                note_write(array)  # an error, if a rule needs the array
        gradients = backpropagate(
            (result._node, result._seed(_viewed(grad)))
            for result, grad in zip(self._results, grads, strict=True)
            if grad is not None and _has_gradient(result)
        )
        of_inputs = [
            _as_pytorchs(data, gradients.pop(node)) if node in gradients else None
            for node, data in self._inputs
        ]
        self._of_own_leaves.clear()
        self._of_own_leaves.update(gradients)
        return of_inputs

    def release(self) -> None:
        self._inputs, self._results, self._lent = [], [], []

    def _borrowed(self, tensor: Any) -> Any:
        leaf = _viewed(tensor)
        if self._is_recorded and tensor.is_inference():  # whose writes are not counted
            return leaf.clone()
        leaf.stop_gradient = not (self._is_recorded and tensor.requires_grad)
        self._watch(leaf._storage, tensor)
        return leaf

    def _handed_out(self, result: Any, taken: list[Array]) -> Any:
        """PyTorch may write to an output, so it gets only memory that is not ``taken`` already."""
        data: Any = data_of(result)
        is_leaf = _has_gradient(result) and not result._node.edges
        if is_leaf or not can_share(data) or any(np.may_share_memory(data, one) for one in taken):
            return to_torch(result)
        taken.append(data)
        output = torch.from_numpy(data)
        self._watch(data, output)
        return output

    def _watch(self, data: Any, tensor: Any) -> None:
        if self._is_recorded and tensor.layout == torch.strided and not tensor.is_inference():
            self._lent.append((data, tensor.detach(), tensor._version))


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, job: Any, record: _Record, anchor: Any, *inputs: Any) -> Any:
        outputs = job(inputs)
        ctx.record = record
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(one for one, is_smooth in outputs if not is_smooth))
        link = torch.empty(0, device="cpu")  # an output that leads to every input
        ctx.save_for_backward(link)
        return *(one for one, _ in outputs), link

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *grads: Any) -> Any:
        (link,) = ctx.saved_tensors  # PyTorch's own error, if the graph was not retained
        results = ctx.record.backward(grads[:-1])
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.record.release()
        if torch.is_grad_enabled():  # create_graph=True
            results = [_FirstOrder.apply(one, link, *grads) for one in results]
        return None, None, torch.empty(0, device="cpu"), *results


class _FirstOrder(torch.autograd.Function):  # type: ignore[misc]
    """A gradient, tied to all that it depends on, so that no second derivative can pass it by."""

    @staticmethod
    def forward(ctx: Any, gradient: Any, *causes: Any) -> Any:
        return None if gradient is None else gradient.clone()

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        raise RuntimeError(
            "sparsekit's gradients are first order, so there is no second derivative through "
            "torch_function or torch_module; detach() the gradient, or write this part of the "
            "model in PyTorch"
        )


def _viewed(tensor: Any) -> Any:
    """A dense tensor's memory, read-only; or a copy of a sparse one."""
    is_dense = tensor.layout == torch.strided
    return wrap(read_only(checked_array_of(tensor))) if is_dense else from_torch(tensor)


def _memory_behind(function: Any, given: Any) -> list[Array]:
    """The arrays that are known to outlive a call: those of its arguments, and of its layer."""
    known = [given, function.state_dict() if isinstance(function, Layer) else None]
    arrays = (getattr(one, "_storage", one) for one in _found_in(known, Variable | np.ndarray))
    return [array for array in arrays if isinstance(array, np.ndarray)]


def _as_pytorchs(data: SparseBase | Array, gradient: Gradient) -> Any:
    """A copy, since PyTorch adds to it in place."""
    gradient = as_gradient_of(data, settled(gradient, copy=True))
    is_sparse = isinstance(gradient, SparseBase)
    return to_torch(wrap(gradient)) if is_sparse else torch.from_numpy(gradient)


def _has_gradient(result: Any) -> bool:
    return isinstance(result, Variable) and not result.stop_gradient


def _taken_apart(result: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The tensors of a result, and a function that arranges others in the same way."""
    if isinstance(result, dict):
        keys = [*result]
        return [*result.values()], lambda outputs: dict(zip(keys, outputs, strict=True))
    if isinstance(result, tuple | list):
        return [*result], tuple
    return [result], lambda outputs: outputs[0]


def _found_in(value: Any, kind: Any) -> list[Any]:
    if type(value) is dict:
        return _found_in(list(value.values()), kind)
    if type(value) in (list, tuple):
        return [found for item in value for found in _found_in(item, kind)]
    return [value] if isinstance(value, kind) else []


def _replaced(value: Any, leaves: Iterator[Any]) -> Any:
    if type(value) is dict:
        return {key: _replaced(item, leaves) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, leaves) for item in value)
    return next(leaves) if isinstance(value, torch.Tensor) else value
