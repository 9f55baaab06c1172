"""NumPy's functions, routed to ours from one table.

A call that the table lacks raises TypeError if it has a sparse operand, so nothing densifies
silently. On dense tensors NumPy computes it from their arrays.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from sparsekit.autograd.operands import is_operand, to_record
from sparsekit.autograd.recording import note_write
from sparsekit.autograd.tape import MODE, Tensor
from sparsekit.ops import (
    arithmetic,
    axes,
    bits,
    choice,
    logic,
    parts,
    powers,
    products,
    trigonometry,
)
from sparsekit.storage.records import Record


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    ranks = [one.ndim if hasattr(one, "ndim") else np.ndim(one) for one in (a, b)]
    if ranks[1] > 2 and ranks[0] > 1:
        raise TypeError("dot: NumPy's rule for a stack of matrices is not supported; use matmul")
    return (products.matmul if all(ranks) else arithmetic.multiply)(a, b, out=out)


def _transpose(a: Any, axes_: Any = None, /, **named: Any) -> Any:
    return axes.transpose(a, named.pop("axes", axes_), **named)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    return choice.clip(a, **{"min": a_min, "max": a_max} | named, out=out)


def _nan_to_num(x: Any, copy: bool = True, *args: Any, **named: Any) -> Any:
    return choice.nan_to_num(x, *args, **named, out=None if copy else x)


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    return parts.round(a, decimals, out=out)


def _result_type(*args: Any) -> Any:
    return np.result_type(*(one.dtype if isinstance(one, Tensor) else one for one in args))


TABLE: dict[Callable[..., Any], Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.maximum: arithmetic.maximum,
    np.minimum: arithmetic.minimum,
    np.transpose: _transpose,
    np.bitwise_and: bits.bitwise_and,
    np.bitwise_or: bits.bitwise_or,
    np.bitwise_xor: bits.bitwise_xor,
    np.invert: bits.bitwise_not,
    np.clip: _clip,
    np.nan_to_num: _nan_to_num,
    np.where: choice.where,
    np.allclose: logic.allclose,
    np.equal: logic.equal,
    np.not_equal: logic.not_equal,
    np.less: logic.less,
    np.less_equal: logic.less_equal,
    np.greater: logic.greater,
    np.greater_equal: logic.greater_equal,
    np.isfinite: logic.isfinite,
    np.isinf: logic.isinf,
    np.isnan: logic.isnan,
    np.logical_and: logic.logical_and,
    np.logical_not: logic.logical_not,
    np.logical_or: logic.logical_or,
    np.logical_xor: logic.logical_xor,
    np.absolute: parts.abs,
    np.angle: lambda z: parts.angle(z),
    np.ceil: parts.ceil,
    np.conjugate: parts.conj,
    np.floor: parts.floor,
    np.imag: parts.imag,
    np.negative: parts.neg,
    np.real: parts.real,
    np.round: _round,
    np.around: _round,
    np.sign: parts.sign,
    np.trunc: parts.trunc,
    np.exp: powers.exp,
    np.expm1: powers.expm1,
    np.log: powers.log,
    np.log1p: powers.log1p,
    np.power: powers.pow,
    np.sqrt: powers.sqrt,
    np.square: powers.square,
    np.dot: _dot,
    np.matmul: products.matmul,
    np.arccos: trigonometry.acos,
    np.arccosh: trigonometry.acosh,
    np.arcsin: trigonometry.asin,
    np.arcsinh: trigonometry.asinh,
    np.arctan: trigonometry.atan,
    np.arctanh: trigonometry.atanh,
    np.cos: trigonometry.cos,
    np.cosh: trigonometry.cosh,
    np.deg2rad: trigonometry.deg2rad,
    np.rad2deg: trigonometry.rad2deg,
    np.sin: trigonometry.sin,
    np.sinh: trigonometry.sinh,
    np.tan: trigonometry.tan,
    np.tanh: trigonometry.tanh,
    np.ndim: lambda a: a.ndim,
    np.shape: lambda a: a.shape,
    np.result_type: _result_type,
}


def call_ufunc(_: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """``__array_ufunc__``."""
    if not all(map(is_operand, (*inputs, *options.get("out", ())))):
        return NotImplemented
    if len(options.get("out", ())) == 1:
        (options["out"],) = options["out"]
    is_plain_call = method == "__call__" and options.keys() <= {"out"}
    ours = TABLE.get(ufunc) if is_plain_call else None
    return _route(getattr(ufunc, method), ours, ufunc.__name__, inputs, options)


def call_function(
    _: Tensor,
    function: Callable[..., Any],
    types: Collection[type],
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """``__array_function__``."""
    if not all(issubclass(one, Tensor | np.ndarray) for one in types):
        return NotImplemented
    return _route(function, TABLE.get(function), function.__name__, args, options)


def _route(
    numpy_call: Callable[..., Any],
    ours: Callable[..., Any] | None,
    name: str,
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    tensors = _tensors_in([*args, *options.values()])
    has_sparse = any(isinstance(tensor._record, Record) for tensor in tensors)
    has_gradient = MODE.recording and not all(tensor.stop_gradient for tensor in tensors)
    is_elsewhere = any(not isinstance(tensor._record, np.ndarray) for tensor in tensors)
    if ours and (has_sparse or has_gradient or is_elsewhere):
        result = ours(*args, **options)
        return result if result is options.get("out") else _plain(result)
    if has_sparse:
        raise TypeError(
            f"numpy's {name} is not implemented for sparse tensors with these arguments; "
            "call to_numpy() or to_scipy() first"
        )
    arrays = {key: _arrays(value) for key, value in options.items()}
    result = numpy_call(*_arrays(args), **arrays)
    if (
        has_gradient
        and np.asarray(result[0] if type(result) is tuple else result).dtype.kind in "fc"
    ):
        raise TypeError(f"numpy's {name} would drop a gradient; detach() the tensor first")
    if options.get("out") is None or isinstance(options["out"], tuple):
        return result
    note_write(to_record(options["out"]))
    return options["out"]


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_arrays, value))
    return np.asarray(value) if isinstance(value, Tensor) else value


def _plain(result: Any) -> Any:
    """A dense result goes back to NumPy as an ndarray, unless that would lose something."""
    if isinstance(result, tuple):
        return tuple(map(_plain, result))
    if isinstance(result, Tensor) and result.stop_gradient and type(result._record) is np.ndarray:
        return result._record
    return result
