"""Conversion and validation of arrays, dtypes, shapes and numbers, and checks of memory."""

import contextlib
import math
import numbers
import operator
import os
import reprlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparsekit.storage.annotations import DTypeLike, Number, ShapeLike
from sparsekit_kernels.limits import container

Array: TypeAlias = NDArray[Any]  # or a GPU array, which implements a subset of ndarray
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Scalar: TypeAlias = np.number[Any] | np.bool

MAX_RANK = 64
MAX_LENGTH = 2**63 - 1

_UNCHECKED_BYTES = 1 << 27
_NATIVE = [np.dtype(code) for code in "?bBhHiIqQefdFD"]
SUPPORTED = {form: np.dtype(one.name) for one in _NATIVE for form in (one, one.newbyteorder())}


def as_dtype(dtype: DTypeLike | None) -> DType:
    """Return ``dtype`` in native byte order, or raise TypeError if it is not supported."""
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
    """Return the dtype that kernels use for ``dtype``: float32 for float16, or else itself."""
    return np.dtype(np.float32) if dtype.type is np.float16 else dtype


def as_array(data: object) -> Array:
    """Return ``data`` as an ndarray of a supported dtype. An ndarray is not copied."""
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


def as_array_for(data: object, dtype: DType) -> Array:
    """Convert data that will be cast to ``dtype``, like `as_array`.

    If ``dtype`` is float or complex, Python integers beyond 64 bits are accepted too.
    """
    if dtype.kind in "fc" and isinstance(data, list | tuple | int):
        data = np.asarray(data)
        if data.dtype == object and all(isinstance(one, numbers.Complex) for one in data.flat):
            is_real = all(isinstance(one, numbers.Real) for one in data.flat)
            return data.astype(float if is_real else complex)
    return as_array(data)


def require_finite_for(dtype: DType, values: object) -> None:
    """Raise if a cast to ``dtype`` would turn NaN, pandas' missing value, into a number."""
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


def as_integer(value: object) -> int:
    """Return ``value`` as an int. Like NumPy's shapes and axes, this refuses a bool."""
    if isinstance(value, bool):
        raise TypeError(f"expected an integer, not {value}")
    return operator.index(value)  # type: ignore[arg-type]  # it raises TypeError for us


def items_of(given: object) -> Iterable[Any]:
    """Return ``given`` if it is iterable, and otherwise a list that holds it."""
    return given if np.iterable(given) else [given]


def as_int_tuple(given: object) -> tuple[int, ...]:
    """Return one integer or several as a tuple of ints, or raise TypeError."""
    if type(given) is tuple or type(given) is list:
        for item in given:
            if type(item) is not int:
                break
        else:
            return tuple(given)
    return tuple(map(as_integer, items_of(given)))


def as_shape(shape: ShapeLike) -> Shape:
    """Return one length or several as a tuple of ints, checked against the limits."""
    try:
        lengths = as_int_tuple(shape)
    except TypeError:
        raise TypeError(f"a shape is a sequence of integers, not {shape!r}") from None
    if len(lengths) > MAX_RANK:
        raise ValueError(f"the shape has {len(lengths)} axes; the limit is {MAX_RANK}")
    for length in lengths:
        if not 0 <= length <= MAX_LENGTH:
            raise ValueError(f"shape {lengths} must have lengths from 0 to 2**63 - 1")
    return lengths


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that ``shapes`` broadcast to. Unlike NumPy, allow over 2**63 cells."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for lengths in zip(*[padded(shape, rank) for shape in shapes], strict=True):
        stretched = set(lengths) - {1}
        if len(stretched) > 1:
            raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def broadcasts_to(own: Shape, shape: Shape) -> bool:
    """Return whether an array of shape ``own`` can be broadcast to ``shape``."""
    pairs = zip(own[::-1], shape[::-1], strict=False)
    return own == shape or (len(own) <= len(shape) and all(n in (1, m) for n, m in pairs))


def padded(shape: Shape, rank: int) -> Shape:
    """Return ``shape`` with leading axes of length 1 added, up to ``rank`` axes."""
    return (1,) * (rank - len(shape)) + shape


def as_fill(value: object, dtype: DType) -> Any:
    """Return ``value`` as a scalar of ``dtype``. Raise if that changes it beyond rounding."""
    if type(value) is int and value == 0:
        return dtype.type(0)
    if type(value) is dtype.type:
        return value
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
    """Make an array that we own read-only, along with its base, and return it."""
    base = getattr(array, "base", None)
    if isinstance(base, np.ndarray):
        base.setflags(write=False)
    array.setflags(False)  # type: ignore[call-arg]  # the keyword would more than double its time
    return array


def read_only(array: Array) -> Array:
    """Return a read-only view of ``array``, which itself stays writeable."""
    view = array.view() if isinstance(array, np.ndarray) else array.transpose(range(array.ndim))
    view.setflags(write=False)
    return view


def require_memory(nbytes: int, what: str, advice: str = "") -> None:
    """Raise MemoryError if ``nbytes`` cannot fit, before the system kills the process for it."""
    if nbytes < _UNCHECKED_BYTES:
        return
    if nbytes <= min(_physical_memory(), container.memory_limit() or MAX_LENGTH):
        with contextlib.suppress(MemoryError):
            np.empty(nbytes, np.uint8)  # touches no page, but meets the process's own limits
            return
    size = f"{nbytes:,} bytes ({nbytes >> 30:,} GiB)"
    advice = advice and f"; {advice}"
    raise MemoryError(f"{what} needs {size}, which is more memory than there is{advice}")


def _physical_memory() -> int:
    """Return the machine's memory in bytes."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so the allocation itself fails
        return MAX_LENGTH
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_array(shape: Shape, dtype: DType) -> None:
    """Raise MemoryError if a dense array of this shape and dtype cannot fit in memory."""
    if (nbytes := math.prod(shape) * dtype.itemsize) >= _UNCHECKED_BYTES:
        require_memory(nbytes, f"an array of shape {shape}")


def allocate(shape: Shape, fill: np.generic) -> Array:
    """Return a new ndarray filled with the NumPy scalar ``fill``, if it fits in memory."""
    require_array(shape, fill.dtype)
    return np.full(shape, fill) if any(fill.tobytes()) else np.zeros(shape, fill.dtype)


def differs(array: Array | Scalar, fill: Number | Array) -> Array:
    """Return where ``array`` differs from ``fill``. NaN equals NaN, and -0.0 equals 0.0."""
    flags: Array = array != fill if fill == fill else array == array
    return flags


def require_entries(count: int) -> None:
    """Raise MemoryError if a sparse result with ``count`` entries cannot fit in memory."""
    if (nbytes := count * 24) >= _UNCHECKED_BYTES:
        require_memory(nbytes, f"a result with {count:,} entries")
