"""The pickled form of a tensor. Stored pickles name `restore`, so it must stay here for good.

The state holds what the public accessors return, and nothing derived. It is checked on the way
back in, like any other input.
"""

import functools
import importlib
import sys
from typing import Any

import numpy as np

from sparsekit.dispatch.memory import note_shared
from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.storage.arrays import DType, as_dtype
from sparsekit.storage.places import converted, require_cpu
from sparsekit.storage.sparse import CSR, SparseBase
from sparsekit.storage.validation import restarting_pointers, validated_coo, validated_csr

VERSION = 1


def reduce(tensor: Variable) -> tuple[Any, ...]:
    """Implement ``__reduce__``: return `restore`, and the tensor's state as its argument."""
    require_cpu(tensor, "pickle")
    data, layout = tensor._storage, getattr(tensor._storage, "layout", "dense")
    state = {"version": VERSION, "layout": layout, "stop_gradient": tensor.stop_gradient}
    if not isinstance(data, SparseBase):
        note_shared(data)  # protocol 5 may hand the buffer itself to the new tensor
        return restore, (state | {"values": data},)
    state |= {"shape": data.shape, "values": data.values, "fill_value": data.fill}
    state["index_dtype"] = _name_of(data.index_dtype)
    if isinstance(data, CSR):
        return restore, (state | {"crows": restarting_pointers(data), "cols": data.pattern.cols},)
    return restore, (state | {"indices": data.coords},)


@functools.cache
def _name_of(dtype: DType) -> str:
    return dtype.name  # which NumPy works out slowly


def restore(state: dict[str, Any]) -> Variable:
    """Rebuild a tensor from its pickled state."""
    if state["version"] > VERSION:
        raise ValueError(f"this pickle has format version {state['version']}; upgrade sparsekit")
    importlib.import_module("sparsekit.tensor")  # waits for a thread that is still loading it
    data = values = state["values"]
    if state["layout"] != "dense":
        rest = converted(values, as_dtype(values.dtype)), state["shape"], state["fill_value"]
        if state["layout"] == "csr":
            data = validated_csr(state["crows"], state["cols"], *rest).coalesced.as_layout(CSR)
        else:
            data = validated_coo(state["indices"], *rest)
        data = data.with_values(data.values, data.fill, np.dtype(state["index_dtype"]))
    tensor = wrap(data)
    tensor.stop_gradient = state["stop_gradient"]
    return tensor


def tokenize(tensor: Variable) -> object:
    """Implement ``__dask_tokenize__``: hash the state without the cost of pickling it."""
    return sys.modules["dask.tokenize"].normalize_token(reduce(tensor)[1])
