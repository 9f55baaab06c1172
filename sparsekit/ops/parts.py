"""Signs, roundings and parts of complex numbers. A sparse result shares its input's pattern."""

import operator
from typing import Any

import numpy as np

from sparsekit.autograd.operands import Operand, Out
from sparsekit.autograd.primitive import portable_primitive
from sparsekit.ops.engine.elementwise import elementwise


@portable_primitive
def neg(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """``-x``.

    Examples
    --------
    >>> sk.neg(sk.from_dense([0, 2])).to_numpy()
    array([ 0, -2])
    """
    return elementwise(np.negative, x, out=out)


@portable_primitive
def abs(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """The absolute value of each cell, which is real for complex input.

    Examples
    --------
    >>> sk.abs(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 5.])
    """
    return elementwise(np.absolute, x, out=out)


@portable_primitive
def sign(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """-1, 0 or 1 for real cells, and ``z / abs(z)`` for complex ones.

    Examples
    --------
    >>> sk.sign(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  1.])
    """
    return elementwise(np.sign, x, out=out)


@portable_primitive
def floor(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """Round each cell down.

    Examples
    --------
    >>> sk.floor(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -2.,  2.])
    """
    return elementwise(np.floor, x, out=out)


@portable_primitive
def ceil(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """Round each cell up.

    Examples
    --------
    >>> sk.ceil(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  3.])
    """
    return elementwise(np.ceil, x, out=out)


@portable_primitive
def trunc(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """Round each cell toward zero.

    Examples
    --------
    >>> sk.trunc(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  2.])
    """
    return elementwise(np.trunc, x, out=out)


@portable_primitive
def round(x: Operand, decimals: int = 0, name: str | None = None, *, out: Out = None) -> Any:
    """Round each cell to ``decimals`` places, with ties to even.

    Examples
    --------
    >>> sk.round(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -2.,  2.])
    """
    if operator.index(decimals) == 0 and x.dtype.kind == "f":
        return elementwise(np.rint, x, out=out)
    return elementwise(lambda cells: np.round(cells, decimals).copy(), x)


@portable_primitive
def conj(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """The complex conjugate of each cell.

    Examples
    --------
    >>> sk.conj(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0.-0.j, 3.-4.j])
    """
    return elementwise(np.conjugate, x, out=out)


@portable_primitive
def real(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """The real part of each cell.

    Examples
    --------
    >>> sk.real(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 3.])
    """
    return elementwise(lambda cells: np.real(cells).copy(), x)


@portable_primitive
def imag(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """The imaginary part of each cell.

    Examples
    --------
    >>> sk.imag(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 4.])
    """
    return elementwise(lambda cells: np.imag(cells).copy(), x)


@portable_primitive
def angle(x: Operand, name: str | None = None, *, out: Out = None) -> Any:
    """The argument of each cell, in radians.

    Examples
    --------
    >>> sk.angle(sk.from_dense([0, 1j, -1])).to_numpy()
    array([0.        , 1.57079633, 3.14159265])
    """
    return elementwise(np.angle, x)
