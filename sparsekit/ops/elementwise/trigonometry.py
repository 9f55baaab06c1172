"""Circular and hyperbolic functions. A sparse result shares its input's pattern."""

import numpy as np

from sparsekit.dispatch.op import elementwise_op
from sparsekit.dispatch.operands import Operand, Out
from sparsekit.dispatch.results import Same
from sparsekit.ops.elementwise.engine import elementwise


@elementwise_op(np.sin)
def sin(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the sine of each cell, in radians.

    Examples
    --------
    >>> sk.sin(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.47942554])
    """
    return elementwise(np.sin, x, out=out)


@elementwise_op(np.cos)
def cos(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the cosine of each cell, in radians. A fill of 0 becomes 1.

    Examples
    --------
    >>> sk.cos(sk.from_dense([0.0, 0.5])).to_numpy()
    array([1.        , 0.87758256])
    """
    return elementwise(np.cos, x, out=out)


@elementwise_op(np.tan)
def tan(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the tangent of each cell, in radians.

    Examples
    --------
    >>> sk.tan(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.54630249])
    """
    return elementwise(np.tan, x, out=out)


@elementwise_op(np.arcsin, aliases=["arcsin"])
def asin(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse sine of each cell; NaN for real input outside [-1, 1].

    Examples
    --------
    >>> sk.asin(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.52359878])
    """
    return elementwise(np.arcsin, x, out=out)


@elementwise_op(np.arccos, aliases=["arccos"])
def acos(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse cosine of each cell; NaN for real input outside [-1, 1].

    Examples
    --------
    >>> sk.acos(sk.from_dense([0.0, 0.5])).to_numpy()
    array([1.57079633, 1.04719755])
    """
    return elementwise(np.arccos, x, out=out)


@elementwise_op(np.arctan, aliases=["arctan"])
def atan(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse tangent of each cell.

    Examples
    --------
    >>> sk.atan(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.46364761])
    """
    return elementwise(np.arctan, x, out=out)


@elementwise_op(np.sinh)
def sinh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the hyperbolic sine of each cell.

    Examples
    --------
    >>> sk.sinh(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.52109531])
    """
    return elementwise(np.sinh, x, out=out)


@elementwise_op(np.cosh)
def cosh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the hyperbolic cosine of each cell. A fill of 0 becomes 1.

    Examples
    --------
    >>> sk.cosh(sk.from_dense([0.0, 0.5])).to_numpy()
    array([1.        , 1.12762597])
    """
    return elementwise(np.cosh, x, out=out)


@elementwise_op(np.tanh)
def tanh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the hyperbolic tangent of each cell.

    Examples
    --------
    >>> sk.tanh(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.46211716])
    """
    return elementwise(np.tanh, x, out=out)


@elementwise_op(np.arcsinh, aliases=["arcsinh"])
def asinh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse hyperbolic sine of each cell.

    Examples
    --------
    >>> sk.asinh(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.48121183])
    """
    return elementwise(np.arcsinh, x, out=out)


@elementwise_op(np.arccosh, aliases=["arccosh"])
def acosh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse hyperbolic cosine of each cell; NaN for real input below 1.

    Examples
    --------
    >>> sk.acosh(sk.from_dense([0.0, 2.0])).to_numpy()
    array([      nan, 1.3169579])
    """
    return elementwise(np.arccosh, x, out=out)


@elementwise_op(np.arctanh, aliases=["arctanh"])
def atanh(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the inverse hyperbolic tangent of each cell; NaN for real input outside [-1, 1].

    Examples
    --------
    >>> sk.atanh(sk.from_dense([0.0, 0.5])).to_numpy()
    array([0.        , 0.54930614])
    """
    return elementwise(np.arctanh, x, out=out)


@elementwise_op(np.deg2rad, np.radians, aliases=["radians"])
def deg2rad(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Convert each cell from degrees to radians.

    Examples
    --------
    >>> sk.deg2rad(sk.from_dense([0.0, 180.0])).to_numpy()
    array([0.        , 3.14159265])
    """
    return elementwise(np.deg2rad, x, out=out)


@elementwise_op(np.rad2deg, np.degrees, aliases=["degrees"])
def rad2deg(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Convert each cell from radians to degrees.

    Examples
    --------
    >>> sk.rad2deg(sk.from_dense([0.0, np.pi])).to_numpy()
    array([  0., 180.])
    """
    return elementwise(np.rad2deg, x, out=out)
