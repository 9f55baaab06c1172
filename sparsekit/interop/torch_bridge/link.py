"""Keep a layer's tensor equal to its *twin*: the PyTorch parameter or buffer of the same name.

PyTorch gives no notice when a twin is replaced, moved or written to. So a linked tensor gets a
subclass that checks the twin whenever its data is read. Dense data views the twin's memory. Sparse
data is immutable, so it is a copy, which is renewed when the twin differs from it.
"""

import contextlib
import functools
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
import torch

from sparsekit.dispatch.memory import note_write
from sparsekit.dispatch.tape import Variable, stored
from sparsekit.interop.torch_bridge.hooks import peek_at_weight
from sparsekit.interop.torch_bridge.memory import (
    can_share,
    checked_array_of,
    is_freed,
    lasting_array_of,
)
from sparsekit.storage.arrays import Array, as_fill, read_only
from sparsekit.storage.places import CPU, converted, require_cpu
from sparsekit.storage.sparse import Data, SparseBase
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.replacing import replace

_SLOT = vars(Variable)["_storage"]  # a linked tensor keeps its link there
_HELD: ContextVar[dict["Link", Data] | None] = ContextVar("held", default=None)


class Link:
    """Connects a tensor to its twin. It takes the place of the data, and caches it in `data`."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.modules: weakref.WeakSet[Any] = weakref.WeakSet()  # those that hold the twin
        self._seen: tuple[Any, tuple[Any, ...]] | None = None

    def attach(self, part: torch.nn.Module, name: str, key: str) -> None:
        """Look for the twin under ``name`` in ``part`` from now on. Errors call it ``key``."""
        self._name, self._key = name, key
        self._tables = part._parameters, part._buffers
        self._part = weakref.ref(part)  # which holds the layer, so a strong one would be a cycle
        self._computing_part = None if self.twin is not None else part

    @property
    def twin(self) -> torch.Tensor:
        """Return the twin, or None if PyTorch computes the weight from others, as after pruning."""
        parameters, buffers = self._tables
        return parameters.get(self._name, buffers.get(self._name))

    def read(self) -> Data:
        """Return data with the values that the twin has now."""
        held = _HELD.get()
        if held and self in held:
            return held[self]
        twin = self.twin
        if twin is None:
            part = self._computing_part = self._part()
            twin = None if part is None else peek_at_weight(part, self._name)
        return self.follow(twin)

    def follow(self, theirs: torch.Tensor) -> Data:
        """Return data with the values of ``theirs``, which is the twin or a computed weight."""
        if not self._is_view_of(theirs):
            self._check(theirs)
            self.data = self._copy_of(theirs) if self._is_sparse else self._view_of(theirs)
        return self.data

    def write(self, data: SparseBase) -> None:
        """Give the tensor new sparse data, and the twin its values."""
        require_cpu(data, "the exchange with PyTorch")
        twin, values = self.twin, data.coalesced.values
        if twin is None:
            raise ValueError(
                f"PyTorch computes {self._key!r} from other parameters; change those, or remove "
                "the pruning or parametrisation first"
            )
        with torch.inference_mode(False):
            theirs = torch.from_numpy(converted(values, copy=True))
            if self.has_pattern_of(data) and twin.dtype == theirs.dtype:
                twin.data.copy_(theirs)  # in place, for other processes and for views of the twin
            else:
                twin.grad, twin.data = None, theirs
        self.data = data.coalesced
        (_HELD.get() or {}).pop(self, None)

    def has_pattern_of(self, data: SparseBase) -> bool:
        """Tell whether the tensor, which is sparse, stores the same cells as ``data``."""
        own, other = cast(SparseBase, self.data), data.coalesced
        return own.index_cache is other.index_cache or np.array_equal(own.coords, other.coords)

    def new_twin(self, is_parameter: bool, requires_grad: bool) -> torch.Tensor:
        """Return a parameter or buffer with the values of `data`."""
        with torch.inference_mode(False):
            twin = self._as_torch()
            return torch.nn.Parameter(twin, requires_grad) if is_parameter else twin

    def take_over(self, twin: torch.Tensor) -> None:
        """Reuse another tensor's twin for this one, so that an optimiser that holds it goes on."""
        with torch.inference_mode(False):
            theirs = self._as_torch()
            if (twin.shape, twin.dtype) != (theirs.shape, theirs.dtype):
                twin.grad = None
            twin.data = theirs

    def _as_torch(self) -> torch.Tensor:
        """Return the values of `data` as a tensor of PyTorch's, shared if they are dense."""
        values = stored(self.data)
        if self._is_sparse or not can_share(values):
            values = converted(values, values.dtype.newbyteorder("="), copy=True)
        theirs = torch.from_numpy(values)
        if not self._is_sparse:
            self.data, self._seen = values, (theirs.detach(), _address(theirs))
        return theirs

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self.data, SparseBase)

    def _is_view_of(self, theirs: torch.Tensor) -> bool:
        """Tell whether `data` is dense and on the very memory that ``theirs`` has now."""
        if self._seen is None or not _is_dense_on_cpu(theirs):
            return False
        if theirs.is_conj() or theirs.is_neg():  # of which `data` is a copy
            return False
        alias, address = self._seen
        return _address(theirs) == address and bool(theirs.is_set_to(alias))

    def _check(self, theirs: torch.Tensor) -> None:
        """Raise an error unless ``theirs`` can stand for the stored values."""
        what, shape = f"torch_module: {self._key!r}", stored(self.data).shape
        if not isinstance(theirs, torch.Tensor):
            raise ValueError(
                f"{what} was removed from the module, but the layer has it; put a tensor back, or "
                "remove it from the layer too"
            )
        if theirs.device.type != CPU:
            way = 'to_empty(device="cpu") and load it' if theirs.is_meta else "cpu()"
            raise TypeError(f"{what} is on {theirs.device}; first move the module with {way}")
        if theirs.layout != torch.strided or theirs.shape != shape:
            raise ValueError(
                f"{what} must be a dense tensor of shape {shape}, not a {theirs.layout} one of "
                f"shape {tuple(theirs.shape)}; for another shape, assign a new tensor to the layer"
            )

    def _view_of(self, theirs: torch.Tensor) -> Array:
        """Return the memory of ``theirs``. It is read-only if a write would reach no parameter."""
        is_twin = theirs is self.twin
        array = lasting_array_of(theirs) if is_twin else read_only(checked_array_of(theirs))
        if is_freed(stored(self.data)):
            note_write(stored(self.data))  # so that no gradient rule reads it
        self._seen = theirs.detach(), _address(theirs)
        return array

    def _copy_of(self, theirs: torch.Tensor) -> Data:
        """Return sparse data with these values, reusing `data` and its plans if none changed."""
        data: Any = self.data
        values = converted(checked_array_of(theirs))
        if values.dtype == data.dtype and np.array_equal(_bits(values), _bits(data.values)):
            return self.data
        fresh: Data = data.with_values(values.copy(), as_fill(data.fill, values.dtype))
        return fresh


def link_of(tensor: Tensor) -> Link | None:
    """Return the tensor's link, if it has one."""
    found = _SLOT.__get__(tensor)
    return found if isinstance(found, Link) else None


def linked(tensor: Tensor) -> Link:
    """Return the tensor's link, which is made if it has none. A new one must be attached."""
    link = link_of(tensor)
    if link is None:
        require_cpu(tensor, "the exchange with PyTorch")
        if isinstance(tensor._storage, SparseBase):
            replace(tensor, tensor._storage.coalesced)
        link, base = Link(cast(Data, tensor._storage)), cast(Any, type(tensor))
        tensor._storage, tensor.__class__ = cast(Data, link), _linked_class(base)
    return link


def unlink(tensor: Tensor) -> None:
    """Make a linked tensor an ordinary one, with the values that it has now."""
    link = link_of(tensor)
    if link is not None:
        try:
            link.read()
        except (TypeError, ValueError):  # the twin is gone or of no use, so the last values stay
            if is_freed(stored(link.data)):
                raise
        tensor.__class__, tensor._storage = type(tensor).__bases__[0], link.data


@contextlib.contextmanager
def holding(twins: Mapping[Link, Any]) -> Iterator[None]:
    """Read each twin once, and give this thread that same data until the block ends."""
    held = {link: link.follow(theirs) for link, theirs in twins.items()}
    token = _HELD.set((_HELD.get() or {}) | held)
    try:
        yield
    finally:
        _HELD.reset(token)


@functools.cache
def _linked_class(base: type) -> type:
    """Return the subclass of a tensor class whose data goes through a link."""
    members = {
        "__slots__": (),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "__new__": lambda _, *args: base(*args),  # a tensor made from a linked one is ordinary
        "_storage": property(
            lambda self: _SLOT.__get__(self).read(),
            lambda self, data: _SLOT.__get__(self).write(data),
        ),
    }
    return type(base.__name__, (base,), members)


def _is_dense_on_cpu(theirs: torch.Tensor) -> bool:
    """Tell whether this is a tensor of PyTorch's whose memory an array can view."""
    return isinstance(theirs, torch.Tensor) and theirs.is_cpu and theirs.layout == torch.strided


def _address(theirs: torch.Tensor) -> tuple[Any, ...]:
    """Return what ``is_set_to`` does not compare: where the memory is, and how it is read."""
    return theirs.data_ptr(), theirs.dtype


def _bits(values: Array) -> Array:
    """View the values as integers, by which NaN equals itself and -0.0 differs from 0.0."""
    return values.reshape(-1).view(f"u{min(values.itemsize, 8)}")
