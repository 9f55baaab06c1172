"""Replacing a tensor's contents while it stays the same object, for training and loading."""

from collections.abc import Collection, Mapping
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import Node, Variable, stored
from sparsekit.ops.index.indexing import setitem
from sparsekit.storage.arrays import Array, as_fill
from sparsekit.storage.places import converted, moved
from sparsekit.storage.sparse import SparseBase, layout_named


def replacement(tensor: Variable, value: object) -> SparseBase | Array:
    """Check ``value``, and return a copy of it in the layout, dtype and place of ``tensor``."""
    own = tensor._storage
    with no_grad():
        new = data_of(value)
    if isinstance(own, SparseBase) and not isinstance(new, SparseBase):
        raise TypeError(
            "the tensor is sparse, but the value is dense; use from_dense() or mask_as()"
        )
    if isinstance(new, SparseBase) and not isinstance(own, SparseBase):
        raise TypeError("the tensor is dense, but the value is sparse; call to_dense() on it")
    if new.shape != own.shape:
        raise ValueError(f"the value needs shape {own.shape}, not {new.shape}")
    if not np.can_cast(new.dtype, own.dtype, "same_kind"):
        raise TypeError(f"the tensor is {own.dtype} and cannot hold {new.dtype}")
    if not isinstance(new, SparseBase):
        if not stored(own).flags.writeable:
            raise ValueError("the tensor is read-only; make it with to_tensor(), which copies")
        return moved(converted(new, own.dtype, copy=True), tensor._place)
    if isinstance(own, SparseBase) and new.layout != own.layout:
        new = new.coalesced.as_layout(layout_named(own.layout))
    values = moved(converted(new.values, own.dtype, copy=True), tensor._place)
    return new.with_values(values, as_fill(new.fill, own.dtype))


def replace(tensor: Variable, data: SparseBase | Array) -> None:
    """Give ``tensor`` new contents. Dense data is written in place; sparse data is swapped."""
    if not isinstance(data, SparseBase):
        no_grad()(setitem)(tensor, ..., data)
        return
    if tensor._node is not None and not _have_same_entries(cast(SparseBase, tensor._storage), data):
        tensor._node = Node()  # the old node's gradients belong to the old entries
    tensor._storage = data


def replace_all(tensors: Mapping[str, Variable], values: Mapping[str, Any]) -> None:
    """Replace each tensor by the value under its key. If any does not fit, change none."""
    require_keys(values, tensors)
    checked = []
    for key, tensor in tensors.items():
        with errors_named(repr(key)):
            checked.append(replacement(tensor, values[key]))
    for tensor, data in zip(tensors.values(), checked, strict=True):
        replace(tensor, data)


def require_keys(state: Mapping[str, Any], keys: Collection[str]) -> None:
    """Raise unless ``state`` is a mapping with exactly these keys."""
    if not isinstance(state, Mapping):
        raise TypeError(f"expected a dict, not {type(state).__name__}")
    missing = [key for key in keys if key not in state]
    unexpected = [key for key in state if key not in keys]
    if missing or unexpected:
        raise ValueError(
            f"the keys must be those of state_dict(), but {missing} are missing and {unexpected} "
            "are unexpected"
        )


def _have_same_entries(a: SparseBase, b: SparseBase) -> bool:
    return a.index_cache is b.index_cache or np.array_equal(a.coords, b.coords)
