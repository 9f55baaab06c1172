"""Users' arrays, dtypes, shapes and numbers, checked and brought into one form."""

import contextlib
import math
import numbers
import operator
import os
import reprlib
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from sparsekit_kernels.runtime.threads import container

Array: TypeAlias = NDArray[Any]  # or a GPU array, which imitates the part that portable code uses
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 64
MAX_LENGTH = 2**63 - 1

_SURELY_FITS = 1 << 27
_NATIVE = [np.dtype(code) for code in "?bBhHiIqQefdFD"]
SUPPORTED = {form: np.dtype(one.name) for one in _NATIVE for form in (one, one.newbyteorder())}


def as_dtype(dtype: Any) -> DType:
    """A supported dtype, in native byte order."""
    try:
        return SUPPORTED[np.dtype(dtype)]
    except KeyError:
        shown = str(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        shown = reprlib.repr(dtype)
    raise TypeError(
        f"dtype {shown} is not supported; use bool, an integer type, float16, float32, float64, "
        "complex64 or complex128"
    )


def computed_in(dtype: DType) -> DType:
    """float16 only stores; kernels work in float32."""
    return np.dtype(np.float32) if dtype.type is np.float16 else dtype


def as_array(data: Any) -> Array:
    """A host array of a supported dtype, without copying one that is given."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; call filled() on it first")
    array = np.asarray(data)
    if array.dtype not in SUPPORTED:
        if array.dtype == object and hasattr(data, "fillna"):
            raise TypeError(
                f"a {type(data).__name__} has missing values, or columns that NumPy holds only as "
                "objects; call fillna(), and astype() with a NumPy dtype"
            )
        if not isinstance(data, np.ndarray | np.generic | list | tuple | int):
            raise TypeError(f"expected a tensor, an array or a number, not {type(data).__name__}")
        if array.dtype == object and not isinstance(data, np.ndarray):
            raise TypeError(
                f"{reprlib.repr(data)} has dtype object; it must hold only numbers, and integers "
                "past 64 bits need a float dtype"
            )
        as_dtype(array.dtype)
    return array


def as_array_for(data: Any, dtype: DType) -> Array:
    """`as_array` of what will be cast to ``dtype``, which if inexact holds integers of any size."""
    if dtype.kind in "fc" and isinstance(data, list | tuple | int):
        data = np.asarray(data)
        if data.dtype == object and all(isinstance(one, numbers.Complex) for one in data.flat):
            is_real = all(isinstance(one, numbers.Real) for one in data.flat)
            return cast(Array, data.astype(float if is_real else complex))
    return as_array(data)


def require_finite_for(dtype: DType, values: Any) -> None:
    """Raise if NaN, which is how pandas hands over a gap, would become an integer or True."""
    if dtype.kind not in "biu" or not isinstance(values, np.ndarray | np.inexact | float):
        return
    if np.result_type(values).kind not in "fc":
        return
    if (np.isnan(values) if dtype.kind == "b" else ~np.isfinite(values)).any():
        unfit = "NaN" if dtype.kind == "b" else "NaN, inf"
        raise ValueError(
            f"{dtype} cannot hold {unfit} or a missing value; "
            "replace those first, as with fillna() or nan_to_num(), or use a float dtype"
        )


def as_integer(value: Any) -> int:
    """``operator.index``, which as NumPy's shapes and axes do takes no bool."""
    if isinstance(value, bool):
        raise TypeError(f"expected an integer, not {value}")
    return operator.index(value)


def as_shape(shape: Any) -> Shape:
    try:
        lengths = tuple(map(as_integer, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise TypeError(f"a shape is a sequence of integers, not {shape!r}") from None
    if len(lengths) > MAX_RANK:
        raise ValueError(f"the shape has {len(lengths)} axes; the limit is {MAX_RANK}")
    if not all(0 <= length <= MAX_LENGTH for length in lengths):
        raise ValueError(f"shape {lengths} must have lengths from 0 to 2**63 - 1")
    return lengths


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's, which refuses shapes of more than 2**63 cells."""
    rank = max(map(len, shapes))
    result = []
    for lengths in zip(*(padded(shape, rank) for shape in shapes), strict=True):
        stretched = set(lengths) - {1}
        if len(stretched) > 1:
            raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def broadcasts_to(own: Shape, shape: Shape) -> bool:
    pairs = zip(own[::-1], shape[::-1], strict=False)
    return own == shape or (len(own) <= len(shape) and all(n in (1, m) for n, m in pairs))


def padded(shape: Shape, rank: int) -> Shape:
    """``shape`` with leading axes of length 1."""
    return (1,) * (rank - len(shape)) + shape


def as_fill(value: Any, dtype: DType) -> Any:
    """``value`` as a scalar of ``dtype``. Floats may round; nothing else may change."""
    if type(value) is int and value == 0:
        return dtype.type(0)
    given = as_array_for(value, dtype)
    if given.ndim:
        raise ValueError(f"fill_value must be one number, but has shape {given.shape}")
    with np.errstate(all="ignore"):  # `real` avoids a warning; muting one is not thread-safe
        fill = (given if dtype.kind == "c" else given.real).astype(dtype)[()]
    rounds = dtype.kind == "c" or (dtype.kind == "f" and given.imag == 0)
    if not (np.isfinite(fill) == np.isfinite(given) if rounds else fill.item() == given.item()):
        raise ValueError(f"dtype {dtype} cannot hold fill_value {value!r}; cast the values first")
    return fill


def frozen(array: Array) -> Array:
    """``array``, which we own, made read-only together with the array that it views."""
    base = getattr(array, "base", None)
    if isinstance(base, np.ndarray):
        base.setflags(write=False)
    array.setflags(write=False)
    return array


def read_only(array: Array) -> Array:
    """A read-only view, which leaves ``array`` as it is."""
    view = array.transpose(tuple(range(array.ndim)))
    view.setflags(write=False)
    return view


def require_memory(nbytes: int, what: str, advice: str = "") -> None:
    """Refuse at once what could only fail, or get the process killed, while it is being filled."""
    if nbytes < _SURELY_FITS:
        return
    if nbytes <= min(_physical_memory(), container.memory_limit() or MAX_LENGTH):
        with contextlib.suppress(MemoryError):
            np.empty(nbytes, np.uint8)  # touches no page, but meets the process's own limits
            return
    size = f"{nbytes:,} bytes ({nbytes >> 30:,} GiB)"
    advice = advice and f"; {advice}"
    raise MemoryError(f"{what} needs {size}, which is more memory than there is{advice}")


def _physical_memory() -> int:
    if not hasattr(os, "sysconf"):  # Windows, which refuses what it cannot back
        return MAX_LENGTH
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def allocate(shape: Shape, fill: Any) -> Array:
    """A host array that holds the NumPy scalar ``fill`` throughout."""
    require_memory(math.prod(shape) * fill.itemsize, f"an array of shape {shape}")
    return np.full(shape, fill) if any(fill.tobytes()) else np.zeros(shape, fill.dtype)


def differs(array: Array, fill: Any) -> Array:
    """Where ``array`` is not ``fill``. NaN equals NaN, and -0.0 equals 0.0."""
    return cast(Array, array != fill if fill == fill else array == array)


def require_entries(count: int) -> None:
    require_memory(count * 24, f"a result with {count:,} entries")
