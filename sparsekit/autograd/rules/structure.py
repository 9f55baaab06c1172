"""Gradients of triangles and diagonals."""

from sparsekit.autograd.recording import non_differentiable
from sparsekit.autograd.rules.moves import moves_values
from sparsekit.ops import structure as ops

for _op in (ops.tril, ops.triu, ops.diagonal):
    moves_values(_op, "x")
non_differentiable(ops.nonzero, "x")
