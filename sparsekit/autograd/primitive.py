"""`primitive`: an op's only contact with tensors, places and gradients."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from sparsekit.autograd.operands import PYTHON_NUMBERS, Kind, accepted, check_out, to_record
from sparsekit.autograd.recording import note_write, record_call
from sparsekit.autograd.tape import MODE, Tensor, wrap
from sparsekit.storage.arrays import SUPPORTED
from sparsekit.storage.places import CPU, GPU, place_of
from sparsekit.storage.records import Record, Sparse

P = ParamSpec("P")

PRIMITIVES: dict[Callable[..., Any], tuple[str, ...]] = {}  # every op, with its operands' names

# What a call's operands include, as bits.
_PLAIN_ARRAY, _DENSE_TENSOR, _GRADIENT, _ON_CPU, _ON_GPU = (1 << bit for bit in range(5))


class _OutOfRangeError(ValueError, OverflowError):
    """A number that its dtype cannot hold: NumPy's OverflowError, and one of our four errors."""


def primitive(op: Callable[P, Any]) -> Callable[P, Any]:
    """Make a public function of ``op``, which is written on records and arrays.

    Parameters annotated with a name from `sparsekit.autograd.operands` are unwrapped and checked.
    The call is recorded if an operand needs a gradient. A record or array that ``op`` returns,
    alone or in a tuple, is wrapped; if there is an ``out`` it goes there, unless ``op`` has put it
    there itself. A ``stop_gradient`` parameter is honoured. Errors get the op's name.
    """
    return _public(op, runs_on_gpu=False)


def portable_primitive(op: Callable[P, Any]) -> Callable[P, Any]:
    """`primitive` for an op that computes through a back end, and so runs on a GPU too."""
    return _public(op, runs_on_gpu=True)


def conversion(op: Callable[P, Any]) -> Callable[P, Any]:
    """`portable_primitive` for an op whose result is a tensor even if it was given plain arrays."""
    return _public(op, runs_on_gpu=True, always=_DENSE_TENSOR)


def _public(op: Callable[P, Any], runs_on_gpu: bool, always: int = 0) -> Callable[P, Any]:
    signature = inspect.signature(op)
    slots = [
        (position if parameter.kind != parameter.KEYWORD_ONLY else 1 << 30, name, kind, parameter)
        for position, (name, parameter) in enumerate(signature.parameters.items())
        for kind in getattr(parameter.annotation, "__metadata__", ())
    ]
    operands = tuple(name for _, name, kind, _ in slots if not kind.is_written)
    makes_leaves = "stop_gradient" in signature.parameters

    @functools.wraps(op)
    def public(*args: Any, **kwargs: Any) -> Any:
        raw, raw_kwargs, found, out = list(args), kwargs.copy(), always, None
        try:
            for position, name, kind, parameter in slots:
                if position < len(args):
                    given, target, key = args[position], raw, position
                elif name in kwargs:
                    given, target, key = kwargs[name], raw_kwargs, name  # type: ignore[assignment]
                else:
                    continue
                if given is not None or parameter.default is not None:
                    target[key], bits = _unwrap(name, kind, given)
                    found |= bits
                    if kind.is_written:
                        out = given
            if found & _ON_GPU:
                _check_places(found, runs_on_gpu)
            is_recorded = found & _GRADIENT and MODE.recording
            if is_recorded and out is not None:
                raise ValueError(
                    "a write in place or to out= cannot record a gradient; make a new tensor, "
                    "or use no_grad()"
                )
            result = op(*raw, **raw_kwargs)  # type: ignore[call-arg]
            if out is not None:
                return _deliver(result, out)
            if is_recorded or makes_leaves:
                return finish(result, _bind(signature, args, kwargs), raw, raw_kwargs, is_recorded)
        except OverflowError as error:
            raise _OutOfRangeError(f"{op.__name__}: {error}") from None
        except (ValueError, TypeError, IndexError, MemoryError) as error:
            _name_op(error, op.__name__)
            raise
        if found & (_PLAIN_ARRAY | _DENSE_TENSOR) == _PLAIN_ARRAY and type(result) is np.ndarray:
            return result
        return _wrapped(result)

    def finish(result: Any, given: dict[str, Any], raw: Any, raw_kwargs: Any, records: Any) -> Any:
        tensor = _wrapped(result)
        first = tensor[0] if isinstance(tensor, tuple) else tensor
        if records and isinstance(first, Tensor):
            received = _bind(signature, raw, raw_kwargs)
            for index, one in enumerate(tensor if isinstance(tensor, tuple) else [tensor]):
                if one._record.dtype.kind in "fc":
                    given["output"] = received["output"] = index
                    one._node = record_call(public, given, received, operands, one._record)
        if makes_leaves and not given["stop_gradient"]:
            tensor.stop_gradient = False
        return tensor

    PRIMITIVES[public] = operands
    return public


def _unwrap(name: str, kind: Kind, given: Any) -> tuple[Any, int]:
    if kind.is_sequence:
        if not isinstance(given, list | tuple):
            raise TypeError(f"{name} must be a list or tuple, not {type(given).__name__}")
        pairs = [_unwrap(name, Kind(), item) for item in given]
        found = functools.reduce(operator.or_, (bits for _, bits in pairs), 0)
        return [record for record, _ in pairs], found
    if isinstance(given, Tensor):
        record = given._record
        bits = (_ON_CPU if given._place == CPU else _ON_GPU) | (_GRADIENT if given._node else 0)
        if record.ndim and not isinstance(record, Record):
            bits |= _DENSE_TENSOR
        return accepted(name, kind, record), bits
    if type(given) is np.ndarray and given.ndim and given.dtype in SUPPORTED and kind.dense:
        return given, _ON_CPU | _PLAIN_ARRAY
    if kind.is_written and not isinstance(given, np.ndarray):
        raise TypeError(f"{name} must be a DenseTensor or an ndarray, not {type(given).__name__}")
    if kind.keeps_numbers and type(given) in PYTHON_NUMBERS:
        return given, 0
    record = accepted(name, kind, to_record(given))
    if place_of(record) == GPU:
        return record, _ON_GPU | _DENSE_TENSOR
    if isinstance(record, Record):
        return record, _ON_CPU
    return record, _ON_CPU | _PLAIN_ARRAY if record.ndim else 0  # a host scalar suits any place


def _check_places(found: int, runs_on_gpu: bool) -> None:
    if found & _ON_CPU:
        raise ValueError(
            "some operands are on the cpu and some on the gpu; move them to one place with "
            "cuda() or cpu()"
        )
    if not runs_on_gpu:
        raise TypeError("this op has no GPU kernel; move its operands with cpu() first")


def _bind(signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    return defaults | dict(zip(signature.parameters, args, strict=False)) | kwargs  # type: ignore[no-any-return]


def _wrapped(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_wrapped, result))
    if isinstance(result, np.generic):
        result = np.asarray(result)
    return wrap(result) if isinstance(result, Record) or hasattr(result, "strides") else result


def _deliver(result: Any, out: Any) -> Any:
    target = to_record(out)
    if result is not target:
        check_out(target, result.shape, result.dtype)
        with np.errstate(all="ignore"):
            target[...] = result.to_array() if isinstance(result, Sparse) else result
    note_write(target)
    return out


def _name_op(error: Exception, op: str) -> None:
    is_plain = type(error).__module__ == "builtins" and len(error.args) == 1
    if is_plain and not str(error).startswith(op):
        error.args = (f"{op}: {error}",)
