"""Copies of arguments for the tape, since the caller could change them before `backward`."""

import copy
import numbers
import operator
from typing import Any

import numpy as np

from sparsekit.dispatch.tape import Variable
from sparsekit.storage.places import CPU, moved
from sparsekit.storage.scipy_exchange import is_scipy
from sparsekit.storage.sparse import SparseBase

_IMMUTABLE = (int, float, type(None), str, range, type, np.generic, np.dtype, numbers.Number)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def snapshot(value: object) -> Any:
    """Return a copy of an argument that an op treats alike, and that shares no mutable state."""
    if isinstance(value, (*_IMMUTABLE, SparseBase)):
        return value
    if isinstance(value, slice):
        return slice(snapshot(value.start), snapshot(value.stop), snapshot(value.step))
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    if isinstance(value, Variable):
        data = value._storage
        return value.detach() if isinstance(data, SparseBase) else moved(data, CPU).copy()
    if is_scipy(value) or hasattr(value, "__cuda_array_interface__"):
        return copy.deepcopy(value)
    if isinstance(value, memoryview) or any(hasattr(value, name) for name in _ARRAY_PROTOCOLS):
        return np.asarray(value).copy()
    if hasattr(value, "__index__"):
        return operator.index(value)
    return [*map(snapshot, value)] if np.iterable(value) else value
