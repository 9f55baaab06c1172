"""Tests, comparisons and bitwise ops give bools or integers, which have no gradient."""

from sparsekit.autograd.primitive import PRIMITIVES
from sparsekit.autograd.recording import non_differentiable
from sparsekit.ops import bits, logic

for _op, _operands in PRIMITIVES.items():
    if _op.__module__ in (bits.__name__, logic.__name__):
        non_differentiable(_op, *_operands)
