"""The base class of layers: a tree of named parameters and buffers."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Self, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import wrap
from sparsekit.ops.create.constructors import to_tensor
from sparsekit.storage.annotations import ArrayLike, OperandLike
from sparsekit.storage.sparse import SparseBase
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.replacing import replace_all

ParameterAttr: TypeAlias = Annotated[bool | None, "`is_wanted` checks it, and gives advice"]


def parameter(values: ArrayLike) -> DenseTensor:
    """Return a trainable float32 tensor with a copy of ``values``."""
    tensor: DenseTensor = to_tensor(values, np.float32, stop_gradient=False)
    return tensor


def is_wanted(name: str, attr: object) -> bool:
    """Return whether one of Paddle's ``*_attr`` arguments asks for its parameter."""
    if attr is not None and not isinstance(attr, bool):
        raise TypeError(
            f"{name} must be None or False, not {attr!r}; load other values with set_state_dict()"
        )
    return attr is not False


def require_weight(weight_attr: ParameterAttr) -> None:
    """Raise if ``weight_attr`` asks for a layer without a weight."""
    if not is_wanted("weight_attr", weight_attr):
        raise ValueError("weight_attr cannot be False: this layer needs its weight")


class Layer:
    """A part of a network. Subclasses define `forward`, which calling the layer runs.

    Leaves with ``stop_gradient=False`` among its attributes, dense or sparse, are its parameters,
    and stay so if they are frozen. Layers are its sublayers. Both are also found inside lists,
    tuples and dicts.

    Examples
    --------
    >>> class Scale(sk.nn.Layer):
    ...     def __init__(self):
    ...         self.factor = sk.to_tensor([2.0], stop_gradient=False)
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> list(Scale().state_dict())
    ['factor']
    """

    training = True
    _parameter_names: tuple[str, ...] = ()  # remembered, so that a frozen one stays in the state
    _buffer_names: tuple[str, ...] = ()
    _left_out_of_repr: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: object) -> None:
        if _is_leaf(value) and name not in self._parameter_names + self._buffer_names:
            self._parameter_names += (name,)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes and the parameters' names, which frozen copies would not reveal."""
        return vars(self) | {"_parameter_names": self._own_parameter_names()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, one in _members(state):
            if isinstance(one, Tensor) and name in self._parameter_names:
                one._was_leaf = True

    def __repr__(self) -> str:
        return self._format_tree(())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the layer's output."""
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def extra_repr(self) -> str:
        """Return what ``repr`` shows besides sublayers: by default, the constructor's arguments.

        Examples
        --------
        >>> sk.nn.Linear(3, 2).extra_repr()
        'in_features=3, out_features=2'
        """
        arguments = inspect.signature(type(self).__init__).parameters.values()
        kept = (
            (one, vars(self).get(one.name))
            for one in arguments
            if one.name not in self._left_out_of_repr
        )
        shown = ((one, value) for one, value in kept if _is_setting(value))
        return ", ".join(f"{one.name}={value!r}" for one, value in shown if value != one.default)

    @public
    def register_buffer(self, name: str, tensor: OperandLike) -> None:
        """Keep ``tensor`` as the attribute ``name``: part of the state, but not trained."""
        data = data_of(tensor)
        tensor = (
            wrap(data)
            if isinstance(data, SparseBase)
            else DenseTensor(cast(ArrayLike, tensor)).detach()
        )
        self._parameter_names = tuple(one for one in self._parameter_names if one != name)
        self._buffer_names = tuple(dict.fromkeys([*self._buffer_names, name]))
        setattr(self, name, tensor)

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        """Yield the layers directly below this one, with their names."""
        return ((name, one) for name, one in _members(vars(self)) if isinstance(one, Layer))

    @public
    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        """Return every layer below this one, once each, parents first."""
        layers = list({id(layer): layer for _, layer in self._tree()}.values())
        return layers if include_self else layers[1:]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Return each parameter once, with its key in `state_dict`."""
        return _distinct(self._tensors(Layer._is_parameter))

    def parameters(self) -> list[Tensor]:
        """Return each parameter once, for an optimizer."""
        return [tensor for _, tensor in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """Return each buffer once, with its key in `state_dict`."""
        return _distinct(self._tensors(Layer._is_buffer))

    def buffers(self) -> list[Tensor]:
        """Return each buffer once."""
        return [tensor for _, tensor in self.named_buffers()]

    def state_dict(self) -> dict[str, Tensor]:
        """Return the parameters and buffers by dotted name: the layer's own tensors, not copies."""
        return dict(self._tensors(Layer._is_parameter, Layer._is_buffer))

    @errors_named("set_state_dict")
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy values into the parameters and buffers, which keep their dtypes.

        A sparse one takes a sparse tensor, pattern and all. Nothing changes unless the keys and
        shapes are exactly those of `state_dict`.
        """
        replace_all(self.state_dict(), state_dict)

    def train(self) -> Self:
        """Put this layer and all below it in training mode, in which they start."""
        for layer in self.sublayers(include_self=True):
            layer.training = True
        return self

    def eval(self) -> Self:
        """Switch dropout off, and batch norm to its running statistics."""
        for layer in self.sublayers(include_self=True):
            layer.training = False
        return self

    def _format_tree(self, above: tuple[int, ...]) -> str:
        """Return the ``repr`` of this layer and its children. ``above`` has its ancestors' ids."""
        if id(self) in above:
            return "..."
        own, path = self.extra_repr(), (*above, id(self))
        lines = [f"({name}): {child._format_tree(path)}" for name, child in self.named_children()]
        if lines:
            own = "\n" + textwrap.indent("\n".join(filter(None, [own, *lines])), "  ") + "\n"
        return f"{type(self).__name__}({own})"

    def _tree(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, "Layer"]]:
        """Yield this layer and all below it, parents first, each with its dotted prefix."""
        if id(self) not in above:  # a layer may refer back to its parent
            yield prefix, self
            for name, child in self.named_children():
                yield from child._tree(f"{prefix}{name}.", (*above, id(self)))

    def _is_buffer(self, name: str, tensor: Tensor) -> bool:
        return name in self._buffer_names

    def _is_parameter(self, name: str, tensor: Tensor) -> bool:
        is_trained = name in self._parameter_names or _is_leaf(tensor)
        return is_trained and name not in self._buffer_names

    def _own_parameter_names(self) -> tuple[str, ...]:
        """Return the names of this layer's parameters, without those of its sublayers."""
        tensors = ((name, one) for name, one in _members(vars(self)) if isinstance(one, Tensor))
        found = (name for name, one in tensors if self._is_parameter(name, one))
        return tuple(dict.fromkeys([*self._parameter_names, *found]))

    def _tensors(self, *kinds: Callable[..., bool]) -> Iterator[tuple[str, Tensor]]:
        """Yield, by dotted name, the tensors of the whole tree that pass one of the tests."""
        for prefix, layer in self._tree():
            for is_of_kind in kinds:
                for name, one in _members(vars(layer)):
                    if isinstance(one, Tensor) and is_of_kind(layer, name, one):
                        yield prefix + name, one


def _is_setting(value: object) -> bool:
    """Return whether a value is simple enough to show in ``repr``."""
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return isinstance(value, int | float | str)


def _is_leaf(value: object) -> bool:
    """Return whether ``value`` is a leaf that collects a gradient, or did until it was frozen."""
    if not isinstance(value, Tensor):
        return False
    return not value._node.edges if value._node else hasattr(value, "_was_leaf")


def _members(container: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the layers and tensors in nested lists, tuples and dicts, by dotted name."""
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, one in list(items):
        if isinstance(one, Layer | Tensor):
            yield f"{prefix}{key}", one
        elif isinstance(one, list | tuple | dict):
            yield from _members(one, f"{prefix}{key}.")


def _distinct(named: Iterator[tuple[str, Tensor]]) -> list[tuple[str, Tensor]]:
    """Keep only the first name of each tensor."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in named:
        first.setdefault(id(tensor), (name, tensor))
    return list(first.values())
