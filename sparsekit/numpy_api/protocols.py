"""NumPy's functions, routed to ours through `table`.

A call that the table lacks raises TypeError if it has a sparse operand, so nothing densifies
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
_MAKERS: set[Function] = {np.empty_like, np.ones_like, np.zeros_like}


def call_ufunc(self: Variable, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """``__array_ufunc__``."""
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
        if options.get("dtype") is not None:
            inputs = _computed_in(ufunc, inputs, np.dtype(options["dtype"]))
        return _for_numpy(TABLE[ufunc](*inputs, out=outs[0] if outs else None), outs)
    if _has_sparse(_tensors_in(operands)):
        given, names = options.get("out") or (None,) * ufunc.nout, options.keys() - {"out"}
        named, result = {name: options[name] for name in names}, NotImplemented
        if method == "__call__" and not ufunc.signature and names <= {"dtype"}:
            if named.get("dtype") is not None:
                inputs = _computed_in(ufunc, inputs, np.dtype(named["dtype"]))
            result = ufuncs.call(ufunc, inputs, given)
            return _for_numpy(result, outs if ufunc.nout == 1 else ())
        if method == "reduce" and names <= {"axis", "dtype", "keepdims"}:
            result = ufuncs.reduce(ufunc, inputs[0], **named)
        elif method == "__call__" and ufunc is np.vecdot and names <= {"axis"}:
            result = ufuncs.vecdot(*inputs, **named)
        if result is not NotImplemented:
            return _for_numpy(conversion.copy_into(result, out=given[0]), outs)
    if method == "at":
        update = functools.partial(ufunc_at, ufunc)
        return _by_numpy(update, ufunc.__name__, inputs, options, inputs[:1])
    return _by_numpy(getattr(ufunc, method), ufunc.__name__, inputs, options, outs)


def call_function(
    self: Variable,
    function: Function,
    types: Collection[type],
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """``__array_function__``."""
    if not all(issubclass(one, Variable | np.ndarray) for one in types):
        lazy = dask_chunks.takes_over(_leaves([args, *options.values()]))
        if lazy is None:
            return NotImplemented
        return lazy.__array_function__(function, types, args, options)
    args, options = [*map(_listed, args)], {key: _listed(one) for key, one in options.items()}
    tensors = _tensors_in([args, *options.values()])
    if function in _WRITERS:
        target = args[0] if args else options[_WRITERS[function]]
    elif function is np.nan_to_num:
        named = _named(function, args, options)
        target = None if named.get("copy", True) else named["x"]
    else:
        target = _named(function, args, options).get("out")
    targets = [] if target is None else [target]
    ours, is_general = TABLE.get(function), function in SPARSE_ONLY
    is_ours = _has_sparse(tensors) if is_general else not all(map(is_plain, tensors))
    if ours and is_ours and _named(ours, args, options):
        with errors_named(function.__name__) if is_general else contextlib.nullcontext():
            result = ours(*args, **options)
        if result is not NotImplemented:
            return _for_numpy(result, targets)
    return _by_numpy(function, function.__name__, args, options, targets)


def _listed(value: Any) -> Any:
    """NumPy finds tensors in any sequence, such as a deque. We look only in lists and tuples."""
    if isinstance(value, Variable | list | tuple | range | str) or not np.iterable(value):
        return value
    may_hold = not isinstance(value, Iterator) and getattr(value, "dtype", "O") == np.dtype("O")
    return [*value] if may_hold and any(isinstance(one, Variable) for one in value) else value


_signature = functools.cache(inspect.signature)


def _named(
    function: Function, args: Sequence[Any], options: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The arguments by name, or none if ``function`` does not take them."""
    try:
        return _signature(function).bind(*args, **options).arguments
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return options
    except TypeError:
        return {}


def _computed_in(ufunc: np.ufunc, inputs: Sequence[Any], dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The inputs, converted as a ufunc's ``dtype=`` converts them."""
    given = [type(x) if type(x) in (int, float, complex) else data_of(x).dtype for x in inputs]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
    return tuple(
        to.type(x) if np.isscalar(x) else conversion.cast(x, value_dtype=to)
        for x, to in zip(inputs, dtypes, strict=False)
    )


def _for_numpy(result: Any, targets: Sequence[Any] = ()) -> Any:
    """A dense result as an ndarray or a NumPy scalar, unless that would lose something."""
    if targets:
        return targets[0]
    if isinstance(result, tuple):  # which may be a named one
        items: tuple[Any, ...] = getattr(result, "_make", tuple)(map(_for_numpy, result))
        return items
    if isinstance(result, Variable) and is_plain(result):
        result = np.asarray(result)
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result


def _by_numpy(
    function: Function,
    name: str,
    args: Sequence[Any],
    options: Mapping[str, Any],
    targets: Sequence[Any],
) -> Any:
    """Leave a call to NumPy, which writes to ``targets``."""
    tensors = _tensors_in([args, *options.values()])
    if _has_sparse(tensors):
        raise TypeError(
            f"numpy's {name} is not implemented for sparse tensors with these arguments; "
            "call to_numpy() or to_scipy() first"
        )
    needs_gradient = function not in _MAKERS and any(map(is_tracked, tensors))
    if needs_gradient and targets:
        raise ValueError(f"numpy's {name} cannot write while recording a gradient; use no_grad()")
    arrays = {key: _arrays(value, targets) for key, value in options.items()}
    written = [_arrays(target, targets) for target in targets]
    # ufunc.at does not check this itself, and would write into a sparse tensor's own arrays.
    if any(isinstance(array, np.ndarray) and not array.flags.writeable for array in written):
        raise ValueError(f"numpy's {name} cannot write to a read-only tensor; clone() it first")
    result = function(*_arrays(args, targets), **arrays)
    if needs_gradient and _has_floats(result):
        raise TypeError(f"numpy's {name} would drop a gradient; detach() the tensor first")
    for array in written:
        note_write(array)
    return _restored(result, _tensors_in(targets))


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _tensors_in(value: Any) -> list[Variable]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Variable)]


def _has_sparse(tensors: list[Variable]) -> bool:
    return any(isinstance(tensor._storage, SparseBase) for tensor in tensors)


def _arrays(value: Any, targets: Sequence[Any]) -> Any:
    if isinstance(value, list | tuple):
        items = [_arrays(item, targets) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, Variable):
        return value
    array = no_grad()(np.asarray)(value)  # read-only if it needs a gradient; refused on a GPU
    return value._storage if any(value is target for target in targets) else array


def _restored(result: Any, targets: list[Variable]) -> Any:
    """``result``, with each of ``targets`` in the place of its array."""
    if type(result) is tuple:
        return tuple(_restored(item, targets) for item in result)
    return next((target for target in targets if target._storage is result), result)


def _has_floats(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return any(map(_has_floats, result))
    return np.asarray(result).dtype.kind in "fc"
