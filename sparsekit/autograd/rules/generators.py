"""The gradient of a matrix that is made from its diagonals."""

from sparsekit.autograd.rules.moves import moves_values
from sparsekit.ops import generators as ops

moves_values(ops.from_diagonals, "diagonals")
