"""A decomposition depends smoothly on its operand, so to record nothing would lose a gradient."""

from sparsekit.autograd.recording import refused
from sparsekit.ops import lowrank as ops

refused(ops.pca_lowrank, "x")
