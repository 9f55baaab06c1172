"""Sampling grids for spatial transformers."""

import numpy as np

from sparsekit.dispatch.op import neural_op
from sparsekit.dispatch.operands import DenseOperand
from sparsekit.dispatch.results import Dense
from sparsekit.ops.arguments import as_floats
from sparsekit.storage.annotations import ShapeLike
from sparsekit.storage.arrays import Array, Shape, allocate, as_shape
from sparsekit.storage.places import converted


@neural_op()
def affine_grid(
    theta: DenseOperand, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Dense:
    """Return ``theta @ (x, y, 1)`` or ``theta @ (x, y, z, 1)`` on a grid from -1 to 1.

    Parameters
    ----------
    theta : dense, shape (N, 2, 3) or (N, 3, 4)
    out_shape : (N, C, H, W) or (N, C, D, H, W)
    align_corners : bool
        Whether -1 and 1 are the centres of the corner cells, rather than their outer edges.

    Returns
    -------
    dense, shape (N, H, W, 2) or (N, D, H, W, 3)

    Examples
    --------
    >>> sk.nn.functional.affine_grid(np.eye(2, 3)[None], (1, 1, 2, 2))[0, 0]
    array([[-1., -1.],
           [ 1., -1.]])
    """
    shape, theta = as_shape(out_shape), as_floats(theta, "theta")
    rank = len(shape) - 2
    if rank not in (2, 3) or theta.shape != (shape[0], rank, rank + 1):
        raise ValueError(
            "theta and out_shape must be (N, 2, 3) and (N, C, H, W), or (N, 3, 4) and "
            f"(N, C, D, H, W), not {theta.shape} and {shape}"
        )
    with np.errstate(all="ignore"):
        points = grid_points(shape[2:], align_corners) @ theta.mT
    return converted(points, theta.dtype).reshape(shape[0], *shape[2:], rank)


def grid_points(lengths: Shape, align_corners: bool) -> Array:
    """Return the homogeneous coordinates ``(x, y, ..., 1)`` of each cell of a grid, as rows.

    ``x`` runs along the last axis. On an axis of length 1 the coordinate is 0.
    """
    points = allocate((*lengths, len(lengths) + 1), np.float64(1))
    for column, length in enumerate(reversed(lengths)):
        span = max(length - 1 if align_corners else length, 1)
        steps = (2 * np.arange(length) + 1 - length) / span
        points[..., column] = steps.reshape(length, *[1] * column)
    return points.reshape(-1, len(lengths) + 1)
