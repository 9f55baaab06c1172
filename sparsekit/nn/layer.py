"""The base class of layers: a tree of named parameters and buffers."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from sparsekit.autograd.tape import no_grad
from sparsekit.storage.arrays import as_array
from sparsekit.storage.places import converted
from sparsekit.tensor.dense import DenseTensor


def parameter(values: Any) -> DenseTensor:
    """A float32 leaf with a copy of ``values``."""
    tensor = DenseTensor(np.array(values, np.float32))
    tensor.stop_gradient = False
    return tensor


class Layer:
    """A part of a network. Subclasses define `forward`, which calling the layer runs.

    An attribute that is given a dense leaf with ``stop_gradient=False`` becomes a parameter. One
    that holds a layer, or a list or tuple of layers, holds sublayers.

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
    _parameter_names: tuple[str, ...] = ()
    _buffer_names: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        is_leaf = isinstance(value, DenseTensor) and value._node and not value._node.edges
        if is_leaf and name not in self._parameter_names + self._buffer_names:
            self._parameter_names += (name,)
        super().__setattr__(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the layer computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def register_buffer(self, name: str, tensor: Any) -> None:
        """Keep ``tensor`` as the attribute ``name``: part of the state, but not trained."""
        tensor = DenseTensor(tensor).detach()
        self._parameter_names = tuple(one for one in self._parameter_names if one != name)
        self._buffer_names = tuple(dict.fromkeys([*self._buffer_names, name]))
        setattr(self, name, tensor)

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        """The layers directly below this one, with their names."""
        for name, value in list(vars(self).items()):
            if isinstance(value, Layer):
                yield name, value
            elif isinstance(value, list | tuple):
                yield from (
                    (f"{name}.{at}", one) for at, one in enumerate(value) if isinstance(one, Layer)
                )

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        """Every layer below this one, once each, parents first."""
        layers = list({id(layer): layer for _, layer in self._tree()}.values())
        return layers if include_self else layers[1:]

    def named_parameters(self) -> list[tuple[str, DenseTensor]]:
        """Each parameter once, with its key in `state_dict`."""
        return _distinct(self._tensors("_parameter_names"))

    def parameters(self) -> list[DenseTensor]:
        """Each parameter once, for an optimizer."""
        return [tensor for _, tensor in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, DenseTensor]]:
        """Each buffer once, with its key in `state_dict`."""
        return _distinct(self._tensors("_buffer_names"))

    def buffers(self) -> list[DenseTensor]:
        """Each buffer once."""
        return [tensor for _, tensor in self.named_buffers()]

    def state_dict(self) -> dict[str, DenseTensor]:
        """Parameters and buffers by dotted name. They are the layer's own tensors, not copies."""
        return dict(self._tensors("_parameter_names", "_buffer_names"))

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy values into the parameters and buffers, which keep their dtypes.

        Nothing changes unless the keys and shapes are exactly those of `state_dict`.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"set_state_dict: expected a dict, not {type(state_dict).__name__}")
        own = self.state_dict()
        missing = [key for key in own if key not in state_dict]
        unexpected = [key for key in state_dict if key not in own]
        if missing or unexpected:
            raise ValueError(
                f"set_state_dict: the keys must be those of state_dict(), but {missing} are "
                f"missing and {unexpected} are unexpected"
            )
        values = {key: _copy_for(key, tensor, state_dict[key]) for key, tensor in own.items()}
        with no_grad():
            for key, tensor in own.items():
                tensor[...] = values[key]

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

    def _tree(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, "Layer"]]:
        if id(self) not in above:  # a layer may refer back to its parent
            yield prefix, self
            for name, child in self.named_children():
                yield from child._tree(f"{prefix}{name}.", (*above, id(self)))

    def _tensors(self, *registers: str) -> Iterator[tuple[str, DenseTensor]]:
        for prefix, layer in self._tree():
            for name in (name for register in registers for name in getattr(layer, register)):
                if isinstance(tensor := getattr(layer, name, None), DenseTensor):
                    yield prefix + name, tensor


def _distinct(named: Iterator[tuple[str, DenseTensor]]) -> list[tuple[str, DenseTensor]]:
    first: dict[int, tuple[str, DenseTensor]] = {}
    for name, tensor in named:
        first.setdefault(id(tensor), (name, tensor))
    return list(first.values())


def _copy_for(key: str, tensor: DenseTensor, value: Any) -> Any:
    """``value``, checked and copied, since it may be another of the tensors about to be set."""
    try:
        array = as_array(value)
    except TypeError as error:
        raise TypeError(f"set_state_dict: {key!r}: {error}") from None
    if array.shape != tensor.shape:
        raise ValueError(f"set_state_dict: {key!r} needs shape {tensor.shape}, not {array.shape}")
    if not np.can_cast(array.dtype, tensor.dtype, "same_kind"):
        raise TypeError(f"set_state_dict: {key!r} is {tensor.dtype} and cannot hold {array.dtype}")
    return converted(array, tensor.dtype, copy=True)
