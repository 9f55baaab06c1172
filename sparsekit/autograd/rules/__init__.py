"""The gradient rule of each op, in a file for each module of `sparsekit.ops`.

A complex gradient is ``dL/d(re) + 1j * dL/d(im)``: the incoming one times the conjugate derivative.
"""

from sparsekit.autograd.rules import (
    arithmetic,
    axes,
    choice,
    conversion,
    creation,
    parts,
    powers,
    products,
    trigonometry,
)

__all__ = [
    "arithmetic",
    "axes",
    "choice",
    "conversion",
    "creation",
    "parts",
    "powers",
    "products",
    "trigonometry",
]
