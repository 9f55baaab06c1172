"""A layer as a ``torch.nn.Module``.

Each tensor of the layer is linked to a *twin*: a parameter or buffer of PyTorch's with its stored
values. The twins say what the values are, and the layer says which tensors and sublayers there are.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import numpy as np
import torch

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.tape import Node, wrap
from sparsekit.interop.pytorch import from_torch
from sparsekit.interop.torch_bridge import hooks
from sparsekit.interop.torch_bridge.autograd import call, require_real_tensors
from sparsekit.interop.torch_bridge.link import Link, holding, link_of, linked, unlink
from sparsekit.nn.layer import Layer
from sparsekit.storage.arrays import as_fill
from sparsekit.storage.sparse import SparseBase
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.replacing import replace, replacement

_Released = dict[str | int, Any]


class Part(torch.nn.Module):  # type: ignore[misc]
    """The PyTorch submodule that mirrors a sublayer or container, and holds its twins."""

    _layer: Layer | None = None

    @property
    def training(self) -> bool:
        return bool(self._layer.training if self._layer is not None else vars(self)["training"])

    @training.setter
    def training(self, mode: bool) -> None:
        self.__dict__["training"] = mode
        if self._layer is not None:
            self._layer.training = mode

    def forward(self, /, *args: object, **kwargs: object) -> object:
        raise TypeError(
            "torch_module: a sublayer cannot be called through the module; wrap it in a "
            "torch_module of its own, which shares its parameters with this one"
        )

    def __setattr__(self, name: str, value: object) -> None:
        self._require_unchanged(name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._is_sublayer(name):
            _refuse_change(name)
        super().__delattr__(name)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        self._require_unchanged(name, module)
        super().add_module(name, module)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        self._require_unchanged(name, param)
        super().register_parameter(name, param)

    def _get_name(self) -> str:
        return "Container" if self._layer is None else type(self._layer).__name__

    def extra_repr(self) -> str:
        return "" if self._layer is None else self._layer.extra_repr()

    def _is_sublayer(self, name: str) -> bool:
        child = vars(self).get("_modules", {}).get(name)
        return isinstance(child, Part) and not isinstance(child, TorchModule)

    def _require_unchanged(self, name: str, value: object) -> None:
        """Refuse to replace a sublayer or a setting here, where the layer would not see it."""
        if self._is_sublayer(name):
            if value is not self._modules[name]:
                _refuse_change(name)
        elif self._layer is not None and name != "training" and not name.startswith("_"):
            layer = self._layer
            own = inspect.getattr_static(layer, name, value)
            if inspect.isfunction(own) and isinstance(self, TorchModule):
                return  # PyTorch does call the methods of the whole module
            if not (own is value or layer._is_parameter(name, own) or layer._is_buffer(name, own)):
                _refuse_change(name)

    def _part(self, path: list[str]) -> "Part":
        """Return the submodule at the end of a path of names, making any that are missing."""
        if not path:
            return self
        name = path[0]
        if name not in self._modules:
            self._require_free(name)
            self._modules[name] = Part()
        if not self._is_sublayer(name):
            _refuse_change(name)
        part: Part = self._modules[name]._part(path[1:])
        return part

    def _require_free(self, name: str) -> None:
        if not name or hasattr(self, name):
            raise ValueError(f"the name {name!r} is not free on a torch.nn.Module; change it")

    def _put(self, name: str, twin: torch.Tensor) -> None:
        """Hold ``twin`` under ``name``, as a parameter or a buffer."""
        is_parameter = isinstance(twin, torch.nn.Parameter)
        (self._buffers if is_parameter else self._parameters).pop(name, None)
        (self._parameters if is_parameter else self._buffers)[name] = twin

    def _twin(self, name: str) -> torch.Tensor | None:
        """Return the parameter or buffer of this name, or None if there is none."""
        return self._parameters.get(name, self._buffers.get(name))


class TorchModule(Part):
    """The module that `sparsekit.torch_module` returns.

    Stored pickles name this class, `Part` and `_after_loading`.
    """

    _layer: Layer

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self._layer = layer
        self._shared: dict[str, Tensor] = {}  # the tensors that have twins, by key
        self._sync_with_layer()
        self.register_load_state_dict_post_hook(_after_loading)

    @property
    def sparsekit_layer(self) -> Layer:
        """Return the wrapped layer. A copy of the module has its own copy of the layer."""
        self._sync_with_layer()
        return self._layer

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, /, *args: object, **kwargs: object) -> object:
        """Call the layer with this module's current weights, as one node of PyTorch's graph."""
        require_real_tensors()
        self._sync_with_layer()
        for name, part in self.named_modules():
            if isinstance(part, Part) and not isinstance(part, TorchModule):
                hooks.require_no_other_hooks(part, name)
                hooks.compute_weights(part)
        twins = self._weights(lambda part, name: getattr(part, name, None))
        with contextlib.ExitStack() as stack:
            stack.enter_context(holding({link: theirs for link, (_, theirs) in twins.items()}))
            for ours, theirs in twins.values():
                stack.enter_context(_recorded_like(ours, theirs))
            result = call(self._layer, args, kwargs, [*twins.values()])
        if any(one._buffer_names for one in self._layer.sublayers(include_self=True)):
            self._sync_with_layer()  # the call may have assigned to one
        return result

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Return PyTorch's state, in which a sparse tensor is COO, so that its pattern is saved."""
        self._sync_with_layer()
        state = super().state_dict(*args, **kwargs)
        for key, ours in self._shared.items():
            name, data = kwargs.get("prefix", "") + key, linked(ours).data
            if isinstance(data, SparseBase) and name in state and not kwargs.get("keep_vars"):
                indices = torch.from_numpy(data.coords.astype(np.int64))
                state[name] = torch.sparse_coo_tensor(
                    indices, state[name], data.shape, is_coalesced=True, check_invariants=False
                )
        return state

    def _load_from_state_dict(
        self, state: dict[str, torch.Tensor], prefix: str, *rest: object
    ) -> None:
        """Load the patterns. This runs before the parts load, on PyTorch's own copy of the dict."""
        self._sync_with_layer()
        for key, ours in self._shared.items():
            given = state.get(prefix + key)
            if isinstance(linked(ours).data, SparseBase) and getattr(given, "is_sparse", False):
                with errors_named(f"load_state_dict: {prefix + key!r}"):
                    state[prefix + key] = _load_pattern(ours, given)
        super()._load_from_state_dict(state, prefix, *rest)

    def _apply(self, *args: object, **kwargs: object) -> Self:
        """Convert the weights, as ``to()`` and ``double()`` ask, and keep tied weights tied."""
        self._sync_with_layer()
        self._weights(Part._twin)  # so that tying them again loses nothing
        super()._apply(*args, **kwargs)
        self._tie_twins()
        for link in map(linked, self._shared.values()):
            if link.twin is not None:
                with contextlib.suppress(TypeError):  # a call will name the dtype or the device
                    link.read()  # a tape may hold memory that has just been freed
        return self

    def __getstate__(self) -> dict[str, Any]:
        self._sync_with_layer()
        state: dict[str, Any] = super().__getstate__()
        return state | {"_shared": [*self._shared]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        tensors = self._layer.state_dict()
        self._shared = {key: tensors[key] for key in state["_shared"]}
        self._sync_with_layer()

    def _locate(self, key: str) -> tuple[Part, str]:
        """Return the submodule that holds the parameter or buffer ``key``, and its name there."""
        *path, name = key.split(".")
        return self._part(path), name

    def _weights(self, look_up: Callable[[Part, str], Any]) -> dict[Link, tuple[Tensor, Any]]:
        """Return each tensor once, with what ``look_up`` finds for it in the module."""
        found: dict[Link, tuple[Tensor, Any]] = {}
        for key, ours in self._shared.items():
            theirs = look_up(*self._locate(key))
            if found.setdefault(linked(ours), (ours, theirs))[1] is not theirs:
                keys = [other for other, one in self._shared.items() if one is ours]
                raise ValueError(
                    f"torch_module: {keys} are one tensor in the layer, but not in the module; "
                    "give them the same parameter, or untie them in the layer"
                )
        return found

    def _tie_twins(self) -> None:
        """Make tied weights share one parameter again, after PyTorch has replaced each."""
        first: dict[int, Any] = {}
        for key, ours in self._shared.items():
            part, name = self._locate(key)
            if (twin := part._twin(name)) is not None:
                part._put(name, first.setdefault(id(ours), twin))

    def _sync_with_layer(self) -> None:
        """Mirror the layer as it is now, with a submodule for each sublayer.

        Each tensor is linked to its twin: a PyTorch parameter or buffer with the same values.
        """
        tensors = self._layer.state_dict()
        changed = [key for key, old in self._shared.items() if tensors.get(key) is not old]
        released = self._release(changed, tensors) if changed else {}
        for prefix, sublayer in self._layer._tree():
            part = self._part(prefix.split(".")[:-1])
            if part._layer is not sublayer:
                part._layer = sublayer
        has_new = len(tensors) > len(self._shared)
        parameters = {id(one) for one in self._layer.parameters()} if has_new else set()
        for key, ours in tensors.items():
            part, name = self._locate(key)
            if key not in self._shared:
                part._require_free(name)
                part._put(name, self._twin_for(key, ours, id(ours) in parameters, released))
                self._shared[key] = ours
            link = linked(ours)
            link.attach(part, name, key)
            link.modules.add(self)

    def _release(self, keys: list[str], tensors: dict[str, Tensor]) -> _Released:
        """Remove the parameters and buffers of these keys, and return those that may be reused.

        The twin of a tensor that is still in the layer is listed under the tensor's id. A parameter
        that no tensor or other module needs is listed under its key.
        """
        for key in keys:
            part, name = self._locate(key)
            if part._twin(name) is None and hasattr(part, name):
                raise ValueError(
                    f"torch_module: {key!r} has changed in the layer, but PyTorch computes it from "
                    "other parameters; remove the pruning or parametrisation first"
                )
        staying = {id(one) for one in tensors.values()}
        released: _Released = {}
        for key in keys:
            (part, name), old = self._locate(key), self._shared[key]
            link, twin = linked(old), part._twin(name)
            link.attach(part, name, key)
            is_needed = set(link.modules) - {self} or any(twin is one for one in released.values())
            unlink(old)
            if id(old) in staying:
                released[id(old)] = twin
            elif isinstance(twin, torch.nn.Parameter) and not is_needed:
                released[key] = twin
            del self._shared[key]
            part._parameters.pop(name, None)
            part._buffers.pop(name, None)
        return released

    def _twin_for(
        self, key: str, ours: Tensor, is_parameter: bool, released: _Released
    ) -> torch.Tensor:
        """Return a parameter or buffer for a tensor, reusing any that an optimiser may hold."""
        own = (Part._twin(*self._locate(k)) for k, one in self._shared.items() if one is ours)
        link = link_of(ours)
        in_another_module = link.twin if link is not None and link.modules else None
        for twin in (*own, released.get(id(ours)), in_another_module):
            if twin is not None:
                return twin
        unlink(ours)
        if is_parameter and key in released:
            linked(ours).take_over(released[key])
            return released[key]
        return linked(ours).new_twin(is_parameter, not ours.stop_gradient)


def _load_pattern(ours: Tensor, given: torch.Tensor) -> torch.Tensor:
    """Give ``ours`` the pattern of a sparse tensor of PyTorch's, and return that one's values.

    They keep their dtype, so that PyTorch copies or assigns them as it does dense ones.
    """
    link, new = linked(ours), from_torch(given.coalesce())
    old: Any = link.data  # without reading the twin, which may be on the meta device
    like = old.with_values(np.empty_like(old.values, new.dtype), new.dtype.type(0))
    loaded: Any = replacement(wrap(like), new)
    loaded = loaded.coalesced
    if not link.has_pattern_of(loaded):
        filled = loaded.with_values(loaded.values, as_fill(old.fill, loaded.dtype))
        replace(ours, replacement(ours, wrap(filled)))
    return torch.from_numpy(loaded.values.copy())


def _after_loading(module: TorchModule, _: object) -> None:
    """Tie the shared weights again, which are new after ``load_state_dict(assign=True)``."""
    module._tie_twins()


def _refuse_change(name: str) -> NoReturn:
    """Raise the error for a change to the module that has to be made in the layer."""
    raise TypeError(
        f"torch_module: {name!r} belongs to the sparsekit layer, which would not see this change; "
        "make it in the module's sparsekit_layer"
    )


@contextlib.contextmanager
def _recorded_like(ours: Tensor, theirs: torch.Tensor) -> Iterator[None]:
    """Make ``ours`` need a gradient exactly if its twin does, until the block ends."""
    node = ours._node
    is_switched = torch.is_grad_enabled() and theirs.requires_grad == ours.stop_gradient
    if is_switched:
        ours._node = Node() if theirs.requires_grad else None
    try:
        yield
    finally:
        if is_switched:
            ours._node = node
