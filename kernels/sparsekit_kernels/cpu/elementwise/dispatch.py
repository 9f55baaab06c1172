"""`apply`: the choice between a kernel and NumPy's own loop."""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.elementwise import transcendental
from sparsekit_kernels.cpu.elementwise.exact import formula_for
from sparsekit_kernels.cpu.elementwise.loops import binary_loop, unary_loop
from sparsekit_kernels.runtime import Array, Kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.outputs import can_write

# Below this many elements NumPy computes an exact ufunc sooner, and nothing is compiled.
MIN_EXACT_SIZE = 32_768

_TRANSCENDENTAL_WORK_PER_BYTE = 0.25


class _Loop(NamedTuple):
    """A kernel for a ufunc, with the dtypes of its operands and its result."""

    kernel: Kernel
    operand_dtype: np.dtype[Any]
    result_dtype: np.dtype[Any]


def apply(ufunc: np.ufunc, *operands: Any, out: Array | None = None) -> Array:
    """Return ``ufunc(*operands, out=out)`` as an array, without floating-point warnings.

    Operands are arrays, NumPy scalars or Python numbers. An element's result is bit-identical
    whatever its position, the layout or size of its array, or the number of threads.
    """
    if ufunc in transcendental.FORMULAS and len(operands) == 1:
        result = _approximate(ufunc, np.asarray(operands[0]), out)
    else:
        result = _compute_exactly(ufunc, operands, out)
    return _with_numpy(ufunc, operands, out) if result is None else result


@np.errstate(all="ignore")
def _with_numpy(ufunc: np.ufunc, operands: tuple[Any, ...], out: Array | None) -> Array:
    return np.asarray(ufunc(*operands, out=out))


@np.errstate(all="ignore")
def _converted(operand: object, dtype: np.dtype[Any]) -> Array:
    return np.asarray(operand, dtype, order="C")


def _approximate(ufunc: np.ufunc, x: Array, out: Array | None) -> Array | None:
    """Compute a transcendental ufunc with a kernel, or return None for an unsupported dtype.

    Small arrays use the kernel too, since NumPy's last bits would differ from it.
    """
    loop = _transcendental_loop(ufunc, x.dtype)
    if loop is None:
        return None
    kernel, dtype, result_dtype = loop
    if x.dtype != dtype or not x.flags.c_contiguous:
        x = _converted(x, dtype)
    is_direct = result_dtype == dtype
    if is_direct and out is not None and can_write(out, x.shape, dtype, [x], in_place=True):
        result = out
    else:
        result = empty(x.shape, dtype)
    run(kernel, x.size, int(x.nbytes * _TRANSCENDENTAL_WORK_PER_BYTE), x, result)
    if result_dtype != dtype:  # float16
        result = _converted(result, result_dtype)
    # np.positive copies to `out` with the casts, broadcasting and errors of any ufunc.
    return result if out is None or result is out else _with_numpy(np.positive, (result,), out)


def _compute_exactly(ufunc: np.ufunc, operands: tuple[Any, ...], out: Array | None) -> Array | None:
    """Compute an exactly specified ufunc with a kernel, or return None to leave it to NumPy.

    The kernel is used only for large arrays that need no conversion, which NumPy does faster, in
    cache-sized blocks.
    """
    for full in operands:
        if isinstance(full, np.ndarray) and full.size >= MIN_EXACT_SIZE:
            break
    else:
        return None
    given: list[Any] = [getattr(operand, "dtype", type(operand)) for operand in operands]
    loop = _exact_loop(ufunc, *given)
    if loop is None:
        return None
    kernel, dtype, result_dtype = loop
    shape = full.shape
    arguments = []
    for operand in operands:
        if getattr(operand, "ndim", 0) == 0:
            # Whether an int that does not fit is an error depends on the ufunc.
            if type(operand) is int and operand not in _integers_for(dtype):
                return None
            operand = _converted(operand, dtype)[()]
        elif operand.shape != shape or operand.dtype != dtype or not operand.flags.c_contiguous:
            return None
        arguments.append(operand)
    if out is None:
        out = empty(shape, result_dtype)
    elif not can_write(out, shape, result_dtype, operands, in_place=True):
        return None
    run(kernel, full.size, full.size, *arguments, out)
    return out


@functools.cache
def _integers_for(dtype: np.dtype[Any]) -> range:
    """Return the range of Python ints that every ufunc converts to ``dtype`` without error."""
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    return range(limits.min, limits.max + 1)


def _lanes(dtype: np.dtype[Any]) -> int:
    """Return the vector length: several registers, so that their latencies overlap."""
    return 16 if dtype.itemsize == 8 else 32


@functools.cache
def _transcendental_loop(ufunc: np.ufunc, given: np.dtype[Any]) -> _Loop | None:
    """Return the kernel of a transcendental ufunc for an operand's dtype, or None."""
    if given.kind not in "biuf" or given.type is np.longdouble:
        return None
    result_dtype = ufunc.resolve_dtypes((given, None))[-1]
    dtype = np.promote_types(result_dtype, np.float32)
    return _Loop(unary_loop(transcendental.FORMULAS[ufunc], _lanes(dtype)), dtype, result_dtype)


@functools.cache
def _exact_loop(ufunc: np.ufunc, *given: np.dtype[Any] | type) -> _Loop | None:
    """Return the kernel of an exact ufunc for these dtypes or Python number types, or None."""
    try:
        *dtypes, result_dtype = ufunc.resolve_dtypes(
            (*(np.dtype(bool) if one is bool else one for one in given), None)
        )
    except TypeError:  # leave the error message to NumPy
        return None
    dtype = dtypes[0]
    formula = formula_for(ufunc, dtype)
    if formula is None or dtypes[-1] != dtype:
        return None
    loop = unary_loop if ufunc.nin == 1 else binary_loop
    return _Loop(loop(formula, _lanes(dtype)), dtype, result_dtype)
