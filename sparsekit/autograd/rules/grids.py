"""The gradient of `affine_grid`."""

from sparsekit.autograd.recording import gradient
from sparsekit.ops import grids as ops
from sparsekit.storage.arrays import Array


@gradient(ops.affine_grid, "theta")
def _theta(grad: Array, align_corners: bool) -> Array:
    points = ops.grid_points(grad.shape[1:-1], align_corners)
    return grad.reshape(len(grad), len(points), grad.shape[-1]).mT @ points
