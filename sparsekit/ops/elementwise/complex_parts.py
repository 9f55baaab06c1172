"""The parts of complex numbers. A sparse result shares its input's pattern."""

import numpy as np

from sparsekit.dispatch.op import elementwise_op
from sparsekit.dispatch.operands import Operand, Out
from sparsekit.dispatch.results import Same
from sparsekit.ops.elementwise.engine import elementwise


@elementwise_op(np.conjugate, aliases=["conjugate"])
def conj(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the complex conjugate of each cell.

    Examples
    --------
    >>> sk.conj(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0.-0.j, 3.-4.j])
    """
    return elementwise(np.conjugate, x, out=out)


@elementwise_op(np.real)
def real(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the real part of each cell.

    Examples
    --------
    >>> sk.real(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 3.])
    """
    return elementwise(lambda cells: np.real(cells).copy(), x)


@elementwise_op(np.imag)
def imag(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the imaginary part of each cell.

    Examples
    --------
    >>> sk.imag(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 4.])
    """
    return elementwise(lambda cells: np.imag(cells).copy(), x)


@elementwise_op()
def angle(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the argument of each cell, in radians.

    Examples
    --------
    >>> sk.angle(sk.from_dense([0, 1j, -1])).to_numpy()
    array([0.        , 1.57079633, 3.14159265])
    """
    return elementwise(np.angle, x)
