"""Reading a tensor at a mask, and finding its nonzeros."""

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, SparseOperand
from sparsekit.dispatch.results import Dense, LikeMask
from sparsekit.ops.index.selection import nonzero_cells
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import broadcast_shapes
from sparsekit.storage.places import moved
from sparsekit.storage.sparse import Sparse


@op(method=True, gpu=True)
def mask_as(x: Operand, mask: SparseOperand, name: str | None = None) -> LikeMask:
    """Read ``x`` at the stored cells of ``mask``; the rest is zero.

    The result has the layout and pattern of ``mask``, to whose shape ``x`` must broadcast. The
    values of ``mask`` are ignored, except that a cell that holds False is left out.

    Examples
    --------
    >>> sk.mask_as([[1, 2], [3, 4]], sk.from_dense([[0, 7], [7, 0]])).to_numpy()
    array([[0, 2],
           [3, 0]])
    """
    if broadcast_shapes(x.shape, mask.shape) != mask.shape:
        raise ValueError(f"x has shape {x.shape}, which is larger than the mask's {mask.shape}")
    if mask.dtype == bool and mask.fill:
        raise ValueError(
            "the mask is True in the cells that it does not store, as a < 1 is; use "
            "where(mask, x, 0)"
        )
    mask = mask.without_false
    values = values_at(x if isinstance(x, Sparse) or x.ndim else moved(x.copy(), mask.place), mask)
    return mask.with_values(values, values.dtype.type(0))


@op(np.nonzero, method=True)
def nonzero(x: Operand) -> tuple[Dense, ...]:
    """Return the indices of the nonzero cells in row-major order, as one array for each axis.

    Examples
    --------
    >>> sk.nonzero(sk.from_dense([[0, 5], [6, 0]]))
    (DenseTensor([0, 1]), DenseTensor([1, 0]))
    """
    if not x.ndim:
        raise ValueError("a tensor of shape () has no indices; reshape it to (1,) first")
    return tuple(nonzero_cells(x).astype(np.intp)) if isinstance(x, Sparse) else x.nonzero()
