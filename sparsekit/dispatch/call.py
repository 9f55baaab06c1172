"""The wrapper around each op, which turns tensors into data and the result back into tensors.

It also checks the settings, writes to ``out``, and records the call for `backward`, so an op itself
knows nothing of tensors or gradients.
"""

import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.errors import ERRORS, put_label
from sparsekit.dispatch.memory import note_write
from sparsekit.dispatch.mode import is_recording
from sparsekit.dispatch.operands import (
    PYTHON_NUMBERS,
    Kind,
    as_kind,
    check_out,
    data_of,
    named_data_of,
    not_a_mask,
    refuse_own_ufuncs,
)
from sparsekit.dispatch.recording import DECOMPOSITIONS, DenseResultNeeded, record_call
from sparsekit.dispatch.registry import Declaration, Function
from sparsekit.dispatch.settings import Setting, parameters_of
from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.storage.arrays import SUPPORTED, Array
from sparsekit.storage.places import CPU, GPU, place_of
from sparsekit.storage.sparse import Data, Sparse, SparseBase, Storage

# Bit flags that describe a call's operands. Most calls have none of `_NEEDS_SLOW_PATH`, and their
# overhead must stay tiny.
_PLAIN_ARRAY, _DENSE_TENSOR, _ON_CPU, _ON_GPU = 1, 2, 4, 8
_GRADIENT, _WRITTEN, _MAY_BE_LEAF = 16, 32, 64
_DENSE = _PLAIN_ARRAY | _DENSE_TENSOR
_PLAIN_ON_CPU = _PLAIN_ARRAY | _ON_CPU
_NEEDS_SLOW_PATH = _ON_GPU | _GRADIENT | _WRITTEN | _MAY_BE_LEAF


def wrapper_of(op: Function, declaration: Declaration) -> Function:
    """Return the function that users call in place of ``op``."""
    parameters, kinds, operands = parameters_of(op), declaration.kinds, declaration.operands
    positional = [name for name, one in parameters.items() if one.kind != one.KEYWORD_ONLY]
    slots = [
        (at, name, kind, is_read and kind.dense, is_read and kind.sparse)
        for at, name in enumerate(positional)
        if (kind := kinds.get(name))
        for is_read in [not (kind.is_written or kind.is_sequence)]
    ]
    settings = {n: Setting(n, one.annotation) for n, one in parameters.items() if n not in kinds}
    placed = [(at, settings[name]) for at, name in enumerate(positional) if name in settings]
    first_setting = placed[0][0] if placed else len(positional)
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    written = next((name for name, kind in kinds.items() if kind.is_written), None)
    always = _DENSE_TENSOR if "stop_gradient" in parameters else 0
    leaf_at = positional.index("stop_gradient") if "stop_gradient" in positional else sys.maxsize

    def bound(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return all the arguments by name, with defaults filled in."""
        return defaults | dict(zip(positional, args, strict=False)) | kwargs

    @functools.wraps(op)
    def wrapper(*args: object, **kwargs: object) -> object:
        raw, raw_kwargs, found, count = [*args], kwargs, always, len(args)
        try:
            for at, name, kind, takes_arrays, takes_sparse in slots:
                if at >= count:
                    break
                # The commonest operands are unwrapped here, which spares a call for each.
                if type(given := args[at]) is np.ndarray:
                    if takes_arrays and given.ndim and given.dtype in SUPPORTED:
                        found |= _PLAIN_ON_CPU
                        continue
                elif takes_sparse and isinstance(given, Variable):
                    data = given._storage
                    if given._node is None and given._place == CPU and isinstance(data, Sparse):
                        raw[at], found = data, found | _ON_CPU
                        continue
                elif takes_arrays and kind.keeps_numbers and type(given) in PYTHON_NUMBERS:
                    continue
                if given is not None or defaults[name] is not None:
                    raw[at], bits = _unwrap(name, kind, given)
                    found |= bits
            if count > first_setting:
                for at, setting in placed:
                    if at < count and type(args[at]) not in setting.plain:
                        setting.check(args[at])
            for name in kwargs:
                if name in settings:
                    if type(kwargs[name]) not in settings[name].plain:
                        settings[name].check(kwargs[name])
                elif name in kinds and (kwargs[name] is not None or defaults[name] is not None):
                    unwrapped, bits = _unwrap(name, kinds[name], kwargs[name])
                    raw_kwargs, found = raw_kwargs | {name: unwrapped}, found | bits
            if always and (count > leaf_at or "stop_gradient" in kwargs):
                found |= _MAY_BE_LEAF
            if found & _NEEDS_SLOW_PATH:
                result: Any = slow_path(found, args, kwargs, raw, raw_kwargs)
            else:
                result = op(*raw, **raw_kwargs) if kwargs else op(*raw)
        except ERRORS as error:
            put_label(error, op.__name__, is_op=True)
            raise
        if found & _WRITTEN:
            return result
        keeps_arrays = found & _DENSE == _PLAIN_ARRAY
        if keeps_arrays and type(result) is np.ndarray:
            return result
        return wrap(result) if type(result) in Variable._classes else _wrapped(result, keeps_arrays)

    def slow_path(
        found: int,
        args: Sequence[object],
        kwargs: dict[str, object],
        raw: list[object],
        raw_kwargs: dict[str, object],
    ) -> object:
        """Call the op when a GPU, a gradient or ``out`` is involved. ``raw`` holds the data."""
        if found & _ON_GPU:
            _check_places(found, declaration.gpu)
        is_recorded = found & _GRADIENT and is_recording()
        if is_recorded and found & _WRITTEN:
            raise ValueError(
                "a write in place or to out= cannot record a gradient; make a new tensor, "
                "or use no_grad()"
            )
        if is_recorded and wrapper in DECOMPOSITIONS:
            given = bound(args, kwargs)
            return DECOMPOSITIONS[wrapper](**{name: given[name] for name in operands})
        if is_recorded:  # the tape cannot keep an iterator that the op has used up
            raw = [[*one] if isinstance(one, Iterator) else one for one in raw]
            raw_kwargs = {n: [*v] if isinstance(v, Iterator) else v for n, v in raw_kwargs.items()}
        result = op(*raw, **raw_kwargs)
        if written and found & _WRITTEN:
            return _write_out(result, bound(args, kwargs)[written])
        if not is_recorded and not found & _MAY_BE_LEAF:
            return result
        result, given = _wrapped(result), bound(args, kwargs)
        if is_recorded:
            result = _attach_nodes(wrapper, operands, given, bound(raw, raw_kwargs), result)
        if not given.get("stop_gradient", True):
            cast(Variable, result).stop_gradient = False
        return result

    return wrapper


def _attach_nodes(
    op: Function,
    operands: Sequence[str],
    given: dict[str, Any],
    received: dict[str, Any],
    result: object,
) -> object:
    """Return ``result``, after giving each float or complex tensor in it a node of the graph."""
    outputs = result if isinstance(result, tuple) else [result]
    received["outputs"] = tuple(getattr(one, "_storage", one) for one in outputs)
    for index, one in enumerate(outputs):
        if isinstance(one, Variable) and one._storage.dtype.kind in "fc":
            given["output"] = received["output"] = index
            try:
                one._node = record_call(op, given, received, operands, one._storage)
            except DenseResultNeeded as needed:
                return _attach_nodes(op, operands, given, received, wrap(needed.dense))
    return result


def _unwrap(name: str, kind: Kind, given: object) -> tuple[object, int]:
    """Return the data that the op receives for an operand, and the bit flags that describe it."""
    data: Storage
    if kind.is_sequence:
        if not isinstance(given, list | tuple):
            raise TypeError(f"{name} must be a list or tuple, not {type(given).__name__}")
        items, found = [], 0
        for item in given:
            unwrapped, bits = _unwrap(name, kind.of_items, item)
            items.append(unwrapped)
            found |= bits
        return items, found
    bits = _WRITTEN if kind.is_written else 0
    if type(given) is np.ndarray and given.ndim and kind.dense and given.dtype in SUPPORTED:
        return given, bits | _PLAIN_ON_CPU
    if isinstance(given, Variable):
        data = given._storage
        bits |= (_ON_CPU if given._place == CPU else _ON_GPU) | (_GRADIENT if given._node else 0)
        if kind.sparse and isinstance(data, Sparse):
            return data, bits
        if data.ndim and not isinstance(data, SparseBase):
            bits |= _DENSE_TENSOR
        return as_kind(name, kind, data), bits
    if kind.is_written and not isinstance(given, np.ndarray):
        raise TypeError(f"{name} must be a DenseTensor or an ndarray, not {type(given).__name__}")
    if kind.keeps_numbers and type(given) in PYTHON_NUMBERS:
        return given, bits
    if kind.keeps_literals and type(given) in (list, tuple, *PYTHON_NUMBERS):
        return given, bits
    if kind.sparse and not kind.keeps_literals:
        refuse_own_ufuncs(name, given)
    data = as_kind(name, kind, named_data_of(name, given))
    if kind.is_mask and isinstance(given, Sequence) and data.ndim == 1 and data.dtype.kind in "iu":
        raise not_a_mask(name)
    if place_of(data) == GPU:
        bits |= _ON_GPU | _DENSE_TENSOR
    elif isinstance(data, SparseBase):
        bits |= _ON_CPU
    elif data.ndim:  # a host scalar suits any place
        bits |= _PLAIN_ON_CPU
    elif not kind.is_written:  # the result is a tensor, which must not view the caller's scalar
        return data[()] if kind.keeps_scalars else data.copy(), bits
    return data, bits


def _check_places(found: int, runs_on_gpu: bool) -> None:
    """Raise unless a call with an operand on the GPU can run there."""
    if found & _ON_CPU:
        raise ValueError(
            "some operands are on the cpu and some on the gpu; move them to one place with "
            "cuda() or cpu()"
        )
    if not runs_on_gpu:
        raise TypeError("this op has no GPU kernel; move its operands with cpu() first")


def _wrapped(result: Any, keeps_arrays: bool = False) -> object:
    """Return an op's result as tensors. With ``keeps_arrays``, ndarrays in a tuple stay so."""
    if not Variable._classes:  # the op came from a pickle, before any use of the package
        importlib.import_module("sparsekit.tensor")
    if type(result) in Variable._classes:
        return wrap(result)
    if isinstance(result, Variable):
        return result
    if isinstance(result, tuple):
        return tuple(r if keeps_arrays and type(r) is np.ndarray else _wrapped(r) for r in result)
    if isinstance(result, np.generic):
        result = np.asarray(result)
    return wrap(result) if hasattr(result, "strides") else result


def _write_out(result: Data, out: object) -> object:
    """Copy ``result`` into ``out``, unless the op wrote it there already, and return ``out``."""
    target = cast(Array, data_of(out))
    if result is not target:
        check_out(target, result.shape, result.dtype)
        with np.errstate(all="ignore"):
            target[...] = result.to_array() if isinstance(result, Sparse) else result
    note_write(target)
    return out
