"""The GPU array, with the part of NumPy's interface that element-wise code and gradients use."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .elementwise import assign, evaluate
from .formulas import find_formula
from .reduce import sum_axes
from .strided import Shape, Strided, contiguous_steps, supported_dtype
from .take import take_along
from .target import runtime

# What NumPy's functions mean for a `DeviceArray`, filled in by `array_functions`.
ARRAY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

# NumPy takes these shortcuts too, and ``sqrt`` differs from ``pow`` at -0.0 and -inf.
_POWERS: dict[float, np.ufunc] = {0.5: np.sqrt, 2: np.square}


class _Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool
    aligned: bool = True


class DeviceArray(Strided, NDArrayOperatorsMixin):
    """A strided array in GPU memory. Its methods mean what NumPy's do."""

    place = "gpu"

    @property
    def flags(self) -> "_Flags":
        return _Flags(self.is_contiguous, self.writeable)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __bool__(self) -> bool:
        raise TypeError("the truth of a GPU array is not known on the host; call .cpu() first")

    def __setitem__(self, key: EllipsisType, value: object) -> None:
        if key is not Ellipsis:
            raise TypeError(f"a GPU array takes only array[...] = value, not the index {key!r}")
        assign(self, as_operand("assignment", value))

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray[Any, Any]:
        raise TypeError("a GPU array is never copied to the host implicitly; call .cpu() first")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(_handles_ufuncs_itself(operand) for operand in inputs):
            return NotImplemented
        out = options.pop("out", (None,))[0]
        if method != "__call__" or options:
            call = f"{ufunc.__name__}.{method}({', '.join(options)})"
            raise TypeError(f"{call} has no GPU kernel; move its operands with .cpu()")
        return apply(ufunc, *inputs, out=out)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        if function not in ARRAY_FUNCTIONS:
            raise TypeError(f"{function.__name__} has no GPU kernel; move its operands with .cpu()")
        return ARRAY_FUNCTIONS[function](*args, **kwargs)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a GPU array cannot be pickled; call .cpu() first")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self.size else 0, not self.writeable),
            "strides": None if self.is_contiguous else self.strides,
            "stream": runtime.STREAM,
        }

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "DeviceArray":
        return self if not copy and self.dtype == dtype else full(self.shape, self, dtype)

    def copy(self) -> "DeviceArray":
        return self.astype(self.dtype)

    def reshape(self, *shape: Any) -> "DeviceArray":
        # An array of empty records takes no memory, and lets NumPy check the shape and resolve -1.
        shape = np.empty(self.shape, dtype=[]).reshape(*shape).shape
        return contiguous(self).restride(shape, contiguous_steps(shape))

    def take(self, indices: "DeviceArray", axis: int = 0) -> "DeviceArray":
        """Gather along `axis`. The indices stay on the device, so their bounds are not checked."""
        as_operand("take", indices)
        if not isinstance(indices, DeviceArray) or indices.dtype.kind != "i":
            raise TypeError(f"take: the indices must be a GPU array of integers, not {indices!r}")
        axis = normalize_axis_index(axis, self.ndim)
        out = empty(self.shape[:axis] + indices.shape + self.shape[axis + 1 :], self.dtype)
        take_along(contiguous(self), contiguous(indices), axis, out)
        return out

    def sum(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> "DeviceArray":
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        shape = [
            1 if index in axes else length
            for index, length in enumerate(self.shape)
            if keepdims or index not in axes
        ]
        out = empty(shape, self.dtype if self.dtype.kind == "f" else np.int64)
        sum_axes(contiguous(self), axes, out)
        return out


empty = DeviceArray.empty


def full(shape: int | Sequence[int], value: object, dtype: DTypeLike) -> DeviceArray:
    """Return a C-contiguous array set to `value`: a scalar, or a GPU array that broadcasts."""
    out = empty(shape, dtype)
    out[...] = value
    return out


def contiguous(array: DeviceArray, dtype: DTypeLike | None = None) -> DeviceArray:
    """Return `array` if it is C-contiguous and of `dtype`, or else a copy that is."""
    return array.astype(array.dtype if dtype is None else dtype, copy=not array.is_contiguous)


def apply(ufunc: np.ufunc, *operands: Any, out: DeviceArray | None = None) -> DeviceArray:
    """Compute `ufunc` element by element, with NumPy's broadcasting and promotion."""
    name = ufunc.__name__
    operands = tuple(as_operand(name, operand) for operand in operands)
    *dtypes, result_dtype = ufunc.resolve_dtypes(
        (*map(_promotes_as, operands), *(None,) * ufunc.nout)
    )
    formula = find_formula(ufunc, dtypes[0])
    dtypes = [supported_dtype(dtype) for dtype in dtypes]
    if ufunc is np.power and not isinstance(operands[1], DeviceArray) and operands[1] in _POWERS:
        formula = find_formula(_POWERS[operands[1]], result_dtype)
        dtypes, operands = dtypes[:1], operands[:1]
    if out is None:
        out = empty(broadcast_shape(operands), result_dtype)
    else:
        _check_out(name, out, result_dtype)
    evaluate(formula, (*dtypes, result_dtype), operands, out)
    return out


def as_operand(op: str, value: object) -> DeviceArray | np.generic | complex:
    """Return `value` as a GPU array or a scalar; a host array is never uploaded implicitly."""
    if isinstance(value, DeviceArray | np.generic | int | float | complex):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        scalar: np.generic = value.flat[0]
        return scalar
    if isinstance(value, np.ndarray | list | tuple):
        raise _mixed_places(op)
    raise TypeError(f"{op}: expected a GPU array or a scalar, not {type(value).__name__}")


def broadcast_shape(operands: Sequence[Any]) -> Shape:
    shapes = {operand.shape for operand in operands if isinstance(operand, DeviceArray)}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _check_out(op: str, out: object, dtype: np.dtype[Any]) -> None:
    """Raise an error unless `out` is a GPU array that can hold a result of `dtype`."""
    if not isinstance(out, DeviceArray):
        raise _mixed_places(op)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"{op}: cannot store a result of {dtype} in {out.dtype}")


def _promotes_as(operand: DeviceArray | np.generic | complex) -> np.dtype[Any] | type:
    """Return the dtype of `operand`, or the type of a Python number, which promotes weakly."""
    if isinstance(operand, DeviceArray | np.generic):
        return operand.dtype
    return type(operand) if type(operand) in (int, float, complex) else np.result_type(operand)


def _handles_ufuncs_itself(operand: object) -> bool:
    return hasattr(operand, "__array_ufunc__") and not isinstance(operand, DeviceArray | np.ndarray)


def _mixed_places(op: str) -> ValueError:
    return ValueError(
        f"{op}: mixed places, one array on the GPU and one on the host; "
        "move one of them with .cuda() or .cpu()"
    )
