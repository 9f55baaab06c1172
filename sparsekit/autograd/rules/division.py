"""Gradients of ``//``, which is a step, and of ``%``."""

import numpy as np

from sparsekit.autograd.rules.cellwise import cellwise, zero_slope
from sparsekit.ops import division as ops

cellwise(ops.floor_divide, x=zero_slope, y=zero_slope)
cellwise(ops.remainder, x=lambda grad: grad, y=lambda grad, x, y: -grad * np.floor_divide(x, y))
