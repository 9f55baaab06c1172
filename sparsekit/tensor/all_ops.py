"""Import every op, which puts it in the registry."""

# Written by `make generate` from the ops' declarations. Do not edit.
# ruff: noqa
# fmt: off

from sparsekit.ops.create import constructors, conversion, generators
from sparsekit.ops.elementwise import arithmetic, bitwise, complex_parts, logic, powers, rounding, trigonometry, ufuncs, updates, where_clip
from sparsekit.ops.index import diagonals, indexing, masks
from sparsekit.ops.neural import activations, attention, convolution, dropout, embedding, grids, losses, normalization, pooling, transposed
from sparsekit.ops.products import contractions, kronecker, lowrank, matrices, reduced, topk
from sparsekit.ops.products.einsum import entries, function
from sparsekit.ops.products.neighbors import search
from sparsekit.ops.reduce import lanes, norms, reductions, sorting, statistics
from sparsekit.ops.shape import joining, shapes, transposes
