"""Gradients of the circular and hyperbolic functions."""

import math

import numpy as np

from sparsekit.autograd.rules.cellwise import holomorphic
from sparsekit.ops import trigonometry as ops
from sparsekit.ops.engine.elementwise import evaluate

holomorphic(ops.sin, lambda x: evaluate(np.cos, x))
holomorphic(ops.cos, lambda x: -evaluate(np.sin, x))
holomorphic(ops.tan, lambda result: 1 + result * result)
holomorphic(ops.asin, lambda x: 1 / np.sqrt((1 - x) * (1 + x)))
holomorphic(ops.acos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)))
holomorphic(ops.atan, lambda x: 1 / (1 + x * x))
holomorphic(ops.sinh, lambda x: evaluate(np.cosh, x))
holomorphic(ops.cosh, lambda x: evaluate(np.sinh, x))
holomorphic(ops.tanh, lambda result: (1 - result) * (1 + result))
holomorphic(ops.asinh, lambda result: 1 / evaluate(np.cosh, result))  # x * x could overflow
holomorphic(ops.acosh, lambda result: 1 / evaluate(np.sinh, result))
holomorphic(ops.atanh, lambda x: 1 / ((1 - x) * (1 + x)))
holomorphic(ops.deg2rad, lambda x: math.pi / 180)
holomorphic(ops.rad2deg, lambda x: 180 / math.pi)
