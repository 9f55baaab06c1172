"""The gradient rule of each op, in a file for each module of `sparsekit.ops`.

A complex gradient is ``dL/d(re) + 1j * dL/d(im)``: the incoming one times the conjugate derivative.
"""

from sparsekit.autograd.rules import (
    arithmetic,
    axes,
    choice,
    contractions,
    conversion,
    creation,
    dense,
    division,
    generators,
    indexing,
    joining,
    logic,
    lowrank,
    norms,
    parts,
    powers,
    products,
    reductions,
    shapes,
    structure,
    trigonometry,
    updates,
)

__all__ = [
    "arithmetic",
    "axes",
    "choice",
    "contractions",
    "conversion",
    "creation",
    "dense",
    "division",
    "generators",
    "indexing",
    "joining",
    "logic",
    "lowrank",
    "norms",
    "parts",
    "powers",
    "products",
    "reductions",
    "shapes",
    "structure",
    "trigonometry",
    "updates",
]
