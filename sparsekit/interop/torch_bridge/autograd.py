"""Run a function of sparsekit tensors as one node of PyTorch's autograd graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import UnionType
from typing import Any, NoReturn

import numpy as np
import torch
from torch.autograd.function import FunctionCtx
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
    canonical_gradient,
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

Twins = Sequence[tuple[Variable, torch.Tensor]]  # our tensors, each with its twin; see `link`


@torch.compiler.disable  # type: ignore[untyped-decorator]
def call(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: dict[str, object],
    twins: Twins = (),
) -> object:
    """Call ``function`` with PyTorch's tensors converted to ours, and convert its results back.

    The gradient of a tensor that has a twin goes to the twin.
    """
    require_real_tensors()
    record, given = _CallState(), [args, kwargs]
    inputs = [*(theirs for _, theirs in twins), *_find_nested(given, torch.Tensor)]
    job = functools.partial(record.forward, function, given, [ours for ours, _ in twins])
    *outputs, _ = _Call.apply(job, record, record.anchor(), *inputs)
    return record.rebuild_result(outputs)


def require_real_tensors() -> None:
    """Raise RuntimeError under ``torch.func`` or tracing, which cannot see sparsekit's ops."""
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


class _CallState:
    """Runs the two passes of one call, and keeps what the backward pass needs."""

    def __init__(self) -> None:
        self._is_recorded = torch.is_grad_enabled()
        self._inputs: list[tuple[Node | None, Any]] = []  # each with its data
        self._results: list[Any] = []
        self._shared_arrays: list[tuple[Array, Any, int]] = []  # array, tensor, its version
        self._captured_gradients: dict[Node, Gradient] = {}
        self.rebuild_result: Callable[[Sequence[Any]], Any] = tuple

    def anchor(self) -> torch.Tensor:
        """Return a PyTorch leaf whose hook adds the gradients of the tensors that are captured.

        ``backward()`` reaches it. ``torch.autograd.grad``, which changes no ``grad``, does not.
        """
        anchor = torch.empty(0, device="cpu", requires_grad=self._is_recorded)
        gradients = self._captured_gradients

        def collect(_: torch.Tensor) -> None:
            accumulate(gradients)
            gradients.clear()

        if self._is_recorded:
            anchor.register_hook(collect)
        return anchor

    def forward(
        self,
        function: Callable[..., Any],
        given: object,
        held: list[Variable],
        inputs: Sequence[Any],
    ) -> list[tuple[Any, bool]]:
        """Call the function, and return each output with whether it has a gradient.

        The first ``inputs`` are the twins of the tensors in ``held``; the rest are found in
        ``given``.
        """
        for ours, theirs in zip(held, inputs, strict=False):
            self._watch(stored(ours._storage), theirs)
            self._inputs.append((ours._node, stored(ours._storage)))
        leaves = [*map(self._as_leaf, inputs[len(held) :])]
        self._inputs += [(leaf._node, leaf._storage) for leaf in leaves]
        args, kwargs = _replace_tensors(given, iter(leaves))
        with (
            # In this mode PyTorch refuses to read, as an array, a tensor that needs a gradient.
            torch.set_grad_enabled(self._is_recorded),
            contextlib.nullcontext() if self._is_recorded else no_grad(),
            seeding.drawing_from(rewinding.generator),
        ):
            self._results, self.rebuild_result = _flatten_result(function(*args, **kwargs))
        taken = _long_lived_arrays(function, given)
        outputs = [self._as_output(result, taken) for result in self._results]
        return [*zip(outputs, map(_has_gradient, self._results), strict=True)]

    def backward(self, grads: Sequence[Any]) -> list[Any]:
        """Return the gradient of each input, given those of the outputs."""
        for array, tensor, version in self._shared_arrays:
            if is_freed(array):
                raise RuntimeError(
                    "PyTorch has moved an argument or a weight since the forward pass, as "
                    "share_memory_() and torch.multiprocessing do; move it before the forward pass "
                    "or after backward(), or send a clone()"
                )
            if tensor._version != version:
                note_write(array)  # an error, if a rule needs the array
        gradients = backpropagate(
            (result._node, result._as_output_gradient(_view_as_ours(grad)))
            for result, grad in zip(self._results, grads, strict=True)
            if grad is not None and _has_gradient(result)
        )
        of_inputs = [
            _torch_gradient(data, gradients.pop(node)) if node in gradients else None
            for node, data in self._inputs
        ]
        self._captured_gradients.clear()
        self._captured_gradients.update(gradients)
        return of_inputs

    def release(self) -> None:
        """Drop the saved tensors, once PyTorch has freed its graph."""
        self._inputs, self._results, self._shared_arrays = [], [], []

    def _as_leaf(self, tensor: torch.Tensor) -> Any:
        """Convert a PyTorch argument to a leaf of our tape."""
        leaf = _view_as_ours(tensor)
        if self._is_recorded and tensor.is_inference():  # whose writes are not counted
            return leaf.clone()
        leaf.stop_gradient = not (self._is_recorded and tensor.requires_grad)
        self._watch(leaf._storage, tensor)
        return leaf

    def _as_output(self, result: Any, taken: list[Array]) -> torch.Tensor:
        """Convert a result to PyTorch, sharing its memory only if it overlaps none of ``taken``."""
        data: Any = data_of(result)
        is_leaf = _has_gradient(result) and not result._node.edges
        if is_leaf or not can_share(data) or any(np.may_share_memory(data, one) for one in taken):
            return to_torch(result)
        taken.append(data)
        output = torch.from_numpy(data)
        self._watch(data, output)
        return output

    def _watch(self, data: Any, tensor: torch.Tensor) -> None:
        """Record a shared tensor's version, so that `backward` can detect writes to it."""
        if self._is_recorded and tensor.layout == torch.strided and not tensor.is_inference():
            self._shared_arrays.append((data, tensor.detach(), tensor._version))


class _Call(torch.autograd.Function):  # type: ignore[misc]
    """The node of PyTorch's graph, which delegates to a `_CallState`."""

    @staticmethod
    def forward(
        ctx: FunctionCtx,
        job: Callable[..., list[tuple[torch.Tensor, bool]]],
        record: _CallState,
        anchor: torch.Tensor,
        *inputs: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        outputs = job(inputs)
        ctx.record = record
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(one for one, has_grad in outputs if not has_grad))
        link = torch.empty(0, device="cpu")  # an output that leads to every input
        ctx.save_for_backward(link)
        return *(one for one, _ in outputs), link

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: FunctionCtx, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        (link,) = ctx.saved_tensors  # PyTorch's own error, if the graph was not retained
        results = ctx.record.backward(grads[:-1])
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.record.release()
        if torch.is_grad_enabled():  # create_graph=True
            results = [_FirstOrder.apply(one, link, *grads) for one in results]
        return None, None, torch.empty(0, device="cpu"), *results


class _FirstOrder(torch.autograd.Function):  # type: ignore[misc]
    """A copy of a gradient that raises an error if it is differentiated again.

    It takes everything that the gradient depends on as inputs, so no second derivative is silently
    zero.
    """

    @staticmethod
    def forward(
        ctx: FunctionCtx, gradient: torch.Tensor | None, *causes: torch.Tensor
    ) -> torch.Tensor | None:
        return None if gradient is None else gradient.clone()

    @staticmethod
    def backward(ctx: FunctionCtx, grad: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "sparsekit's gradients are first order, so there is no second derivative through "
            "torch_function or torch_module; detach() the gradient, or write this part of the "
            "model in PyTorch"
        )


def _view_as_ours(tensor: torch.Tensor) -> Any:
    """Convert a PyTorch tensor: a read-only view if it is dense, or a copy if it is sparse."""
    is_dense = tensor.layout == torch.strided
    return wrap(read_only(checked_array_of(tensor))) if is_dense else from_torch(tensor)


def _long_lived_arrays(function: object, given: object) -> list[Array]:
    """Return the arrays known to outlive a call: those of its arguments, and of its layer."""
    known = [given, function.state_dict() if isinstance(function, Layer) else None]
    arrays = (getattr(one, "_storage", one) for one in _find_nested(known, Variable | np.ndarray))
    return [array for array in arrays if isinstance(array, np.ndarray)]


def _torch_gradient(data: SparseBase | Array, gradient: Gradient) -> torch.Tensor:
    """Convert a gradient to PyTorch, as a copy, since PyTorch adds to it in place."""
    gradient = as_gradient_of(data, canonical_gradient(gradient, copy=True))
    is_sparse = isinstance(gradient, SparseBase)
    return to_torch(wrap(gradient)) if is_sparse else torch.from_numpy(gradient)


def _has_gradient(result: object) -> bool:
    return isinstance(result, Variable) and not result.stop_gradient


def _flatten_result(result: object) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """Return the tensors of a result, and a function that puts others in the same container."""
    if isinstance(result, dict):
        keys = [*result]
        return [*result.values()], lambda outputs: dict(zip(keys, outputs, strict=True))
    if isinstance(result, tuple | list):
        return [*result], tuple
    return [result], lambda outputs: outputs[0]


def _find_nested(value: object, kind: type | UnionType) -> list[Any]:
    """Return the instances of ``kind`` inside nested lists, tuples and dicts, in order."""
    if type(value) is dict:
        return _find_nested(list(value.values()), kind)
    if type(value) is list or type(value) is tuple:
        return [found for item in value for found in _find_nested(item, kind)]
    return [value] if isinstance(value, kind) else []


def _replace_tensors(value: Any, leaves: Iterator[Any]) -> Any:
    """Copy nested containers, with each PyTorch tensor replaced by the next of ``leaves``."""
    if type(value) is dict:
        return {key: _replace_tensors(item, leaves) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replace_tensors(item, leaves) for item in value)
    return next(leaves) if isinstance(value, torch.Tensor) else value
