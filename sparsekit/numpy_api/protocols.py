"""``__array_ufunc__`` and ``__array_function__``, which route NumPy's functions to our ops.

A call that `table` lacks raises TypeError if it has a sparse operand, so nothing densifies
silently. On dense tensors NumPy computes it from their arrays.
"""

import contextlib
import functools
import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.memory import note_write
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.operands import data_of, is_operand, is_plain
from sparsekit.dispatch.registry import Function
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.numpy_api import dask_chunks, ufuncs
from sparsekit.numpy_api.table import SPARSE_ONLY, TABLE
from sparsekit.ops.create import conversion
from sparsekit.ops.index.indexing import ufunc_at
from sparsekit.storage.annotations import DTypeLike
from sparsekit.storage.sparse import SparseBase

# The functions that write to their first parameter, with its name.
_WRITERS: dict[Function, str] = {
    np.copyto: "dst",
    np.fill_diagonal: "a",
    np.place: "arr",
    np.put: "a",
    np.put_along_axis: "arr",
    np.putmask: "a",
}
# These read only a shape and a dtype, so they have no gradient to drop.
_SHAPE_ONLY: set[Function] = {np.empty_like, np.ones_like, np.zeros_like}


def call_ufunc(
    self: Variable, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
) -> object:
    """Implement ``__array_ufunc__``: call our op if there is one, or fall back to NumPy."""
    is_usual = method == "__call__" and not options and ufunc in TABLE and not is_plain(self)
    if is_usual and is_operand(inputs[0], self) and is_operand(inputs[-1], self):  # as `array @ a`
        return _as_numpy_result(TABLE[ufunc](*inputs))
    outs = [out for out in options.get("out", ()) if out is not None]
    operands = inputs if method == "__call__" else inputs[:1]  # the others may be indices
    if not all(is_operand(one, self) for one in (*operands, *outs)):
        lazy = dask_chunks.takes_over(inputs)
        if lazy is None:
            return NotImplemented
        return lazy.__array_ufunc__(ufunc, method, *inputs, **options)
    tensors = _tensors_in([inputs, *options.values()])
    is_supported = method == "__call__" and ufunc in TABLE and options.keys() <= {"out", "dtype"}
    if is_supported and not all(map(is_plain, tensors)):
        inputs = _cast_inputs(ufunc, inputs, options.get("dtype"))
        return _as_numpy_result(TABLE[ufunc](*inputs, out=outs[0] if outs else None), outs)
    if _has_sparse(_tensors_in(operands)):
        given, names = options.get("out") or (None,) * ufunc.nout, options.keys() - {"out"}
        named = {name: options[name] for name in names}
        result: object = NotImplemented
        if method == "__call__" and not ufunc.signature and names <= {"dtype"}:
            result = ufuncs.call(ufunc, _cast_inputs(ufunc, inputs, named.get("dtype")), given)
            return _as_numpy_result(result, outs if ufunc.nout == 1 else ())
        if method == "reduce" and names <= {"axis", "dtype", "keepdims"}:
            result = ufuncs.reduce(ufunc, inputs[0], **named)
        elif method == "__call__" and ufunc is np.vecdot and names <= {"axis"}:
            result = ufuncs.vecdot(*inputs, **named)
        if result is not NotImplemented:
            return _as_numpy_result(conversion.copy_into(result, out=given[0]), outs)
    if method == "at":
        update = functools.partial(ufunc_at, ufunc)
        return _fall_back_to_numpy(update, ufunc.__name__, inputs, options, inputs[:1])
    return _fall_back_to_numpy(getattr(ufunc, method), ufunc.__name__, inputs, options, outs)


def call_function(
    self: Variable,
    function: Function,
    types: Collection[type],
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> object:
    """Implement ``__array_function__``: call our function if there is one, or else NumPy's."""
    if not all(issubclass(one, Variable | np.ndarray) for one in types):
        lazy = dask_chunks.takes_over(_leaves([args, *options.values()]))
        if lazy is None:
            return NotImplemented
        return lazy.__array_function__(function, types, args, options)
    args, options = (
        [*map(_as_list_if_tensors, args)],
        {key: _as_list_if_tensors(one) for key, one in options.items()},
    )
    tensors = _tensors_in([args, *options.values()])
    if function in _WRITERS:
        target = args[0] if args else options[_WRITERS[function]]
    elif function is np.nan_to_num:
        named = _bind(function, args, options)
        target = None if named.get("copy", True) else named["x"]
    else:
        target = _bind(function, args, options).get("out")
    targets = [] if target is None else [target]
    ours, is_sparse_only = TABLE.get(function), function in SPARSE_ONLY
    is_ours = _has_sparse(tensors) if is_sparse_only else not all(map(is_plain, tensors))
    if ours and is_ours and _bind(ours, args, options):
        with errors_named(function.__name__) if is_sparse_only else contextlib.nullcontext():
            result = ours(*args, **options)
        if result is not NotImplemented:
            return _as_numpy_result(result, targets)
    return _fall_back_to_numpy(function, function.__name__, args, options, targets)


def _as_list_if_tensors(value: object) -> object:
    """Return a container of tensors, such as a deque, as a list; and anything else unchanged.

    NumPy finds tensors in any sequence, but the code here looks only in lists and tuples.
    """
    if isinstance(value, Variable | list | tuple | range | str) or not np.iterable(value):
        return value
    may_hold = not isinstance(value, Iterator) and getattr(value, "dtype", "O") == np.dtype("O")
    return [*value] if may_hold and any(isinstance(one, Variable) for one in value) else value


_signature = functools.cache(inspect.signature)


def _bind(function: Function, args: Sequence[Any], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments by name, or an empty mapping if ``function`` does not accept them."""
    try:
        return _signature(function).bind(*args, **options).arguments
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return options
    except TypeError:
        return {}


def _cast_inputs(
    ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: DTypeLike | None
) -> tuple[Any, ...]:
    """Cast the inputs as a ufunc's ``dtype=`` argument would."""
    if dtype is None:
        return inputs
    given = [type(x) if type(x) in (int, float, complex) else data_of(x).dtype for x in inputs]
    signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
    return tuple(
        to.type(x) if np.isscalar(x) else conversion.cast(x, value_dtype=to)
        for x, to in zip(inputs, dtypes, strict=False)
    )


def _as_numpy_result(result: object, targets: Sequence[Any] = ()) -> object:
    """Return a dense result as an ndarray or a NumPy scalar, unless tracked or on the GPU.

    If the call wrote to ``targets``, return the first of those instead.
    """
    if targets:
        return targets[0]
    if type(result) is np.ndarray and result.ndim:
        return result
    if isinstance(result, tuple):  # which may be a named one
        return getattr(result, "_make", tuple)(map(_as_numpy_result, result))
    if isinstance(result, Variable) and is_plain(result):
        result = np.asarray(result)
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result


def _fall_back_to_numpy(
    function: Function,
    name: str,
    args: Sequence[Any],
    options: Mapping[str, Any],
    targets: Sequence[Any],
) -> object:
    """Call NumPy's own ``function`` on the arrays of dense tensors. It writes to ``targets``."""
    tensors = _tensors_in([args, *options.values()])
    if _has_sparse(tensors):
        raise TypeError(
            f"numpy's {name} is not implemented for sparse tensors with these arguments; "
            "call to_numpy() or to_scipy() first"
        )
    needs_gradient = function not in _SHAPE_ONLY and any(map(is_tracked, tensors))
    if needs_gradient and targets:
        raise ValueError(f"numpy's {name} cannot write while recording a gradient; use no_grad()")
    arrays = {key: _as_arrays(value, targets) for key, value in options.items()}
    written = [_as_arrays(target, targets) for target in targets]
    # ufunc.at does not check this itself, and would write into a sparse tensor's own arrays.
    if any(isinstance(array, np.ndarray) and not array.flags.writeable for array in written):
        raise ValueError(f"numpy's {name} cannot write to a read-only tensor; clone() it first")
    result = function(*_as_arrays(args, targets), **arrays)
    if needs_gradient and _has_floats(result):
        raise TypeError(f"numpy's {name} would drop a gradient; detach() the tensor first")
    for array in written:
        note_write(array)
    return _restore_targets(result, _tensors_in(targets))


def _leaves(value: object) -> list[Any]:
    """Return the items of nested lists and tuples, as one flat list."""
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _tensors_in(value: object) -> list[Variable]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Variable)]


def _has_sparse(tensors: list[Variable]) -> bool:
    return any(isinstance(tensor._storage, SparseBase) for tensor in tensors)


def _as_arrays(value: object, targets: Sequence[Any]) -> Any:
    """Replace each tensor in ``value`` by its ndarray, writeable only if it is in ``targets``."""
    if isinstance(value, list | tuple):
        items = [_as_arrays(item, targets) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, Variable):
        return value
    array = no_grad()(np.asarray)(value)  # read-only if it needs a gradient; refused on a GPU
    return value._storage if any(value is target for target in targets) else array


def _restore_targets(result: object, targets: list[Variable]) -> object:
    """Return ``result``, with the array of each of ``targets`` replaced by that tensor."""
    if type(result) is tuple:
        return tuple(_restore_targets(item, targets) for item in result)
    return next((target for target in targets if target._storage is result), result)


def _has_floats(result: object) -> bool:
    """Return whether a result holds floats or complex numbers, which could carry a gradient."""
    if isinstance(result, list | tuple):
        return any(map(_has_floats, result))
    return np.asarray(result).dtype.kind in "fc"
