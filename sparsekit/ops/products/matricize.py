"""A sum of products over any pairs of axes, as one product of two matrices."""

import math

import numpy as np

from sparsekit.ops.products.engine import product
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.arrays import MAX_LENGTH, Shape, as_shape, require_memory
from sparsekit.storage.keys import Numbering
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Data, Sparse


class Matricized:
    """Two tensors reshaped to matrices, so that ``left @ right`` contracts the given axes."""

    left: Data
    right: Data

    def __init__(self, x: Data, y: Data, x_axes: Shape, y_axes: Shape) -> None:
        x_free = tuple(axis for axis in range(x.ndim) if axis not in x_axes)
        y_free = tuple(axis for axis in range(y.ndim) if axis not in y_axes)
        self.x_order, self.y_order = x_free + x_axes, y_axes + y_free
        x, y = _permuted(x, self.x_order), _permuted(y, self.y_order)
        before, after = len(x_free), len(y_axes)
        self.shape = as_shape(x.shape[:before] + y.shape[after:])
        if isinstance(x, Sparse) and isinstance(y, Sparse):
            self._first = x
            self._rows = Numbering(x.shape[:before], x.coords[:before], most=MAX_LENGTH)
            self._cols = Numbering(y.shape[after:], y.coords[after:], most=MAX_LENGTH)
            inner = Numbering(y.shape[:after], x.coords[before:], y.coords[:after], most=MAX_LENGTH)
            self.left, self.right = _matrix(x, self._rows, inner), _matrix(y, inner, self._cols)
        else:  # the dense factor and the dense result bound every merged length
            nbytes = math.prod(self.shape) * np.promote_types(x.dtype, y.dtype).itemsize
            require_memory(nbytes, f"a dense result of shape {self.shape}")
            self.left, self.right = _folded_at(x, before), _folded_at(y, after)

    def result(self) -> Data:
        """Return ``left @ right``, reshaped to the free axes of both tensors."""
        matrix = product(self.left, self.right)
        if not isinstance(matrix, Sparse):
            return matrix.reshape(self.shape)
        if not self.shape:
            return matrix.to_array().reshape(())
        coords = np.concatenate(
            [self._rows.coords_of(matrix.coords[0]), self._cols.coords_of(matrix.coords[1])]
        )
        return self._first.like(Pattern.from_coords(self.shape, coords), matrix.values, matrix.fill)


def _permuted(x: Data, axes: Shape) -> Data:
    """Permute the axes of a factor. A sparse one must have zero fill, and is made flat."""
    if not isinstance(x, Sparse):
        return x.transpose(axes)
    x.require_zero_fill()
    return x.flat.permuted(axes)


def _folded_at(x: Data, split: int) -> Data:
    """Reshape ``x`` to a matrix whose rows are the axes before ``split``."""
    return reshaped(x, (math.prod(x.shape[:split]), math.prod(x.shape[split:])))


def _matrix(x: Sparse, rows: Numbering, cols: Numbering) -> Sparse:
    """Return a factor as a matrix, given the numberings of its rows and columns.

    The inner numbering has keys for both factors: the left one's first, the right one's last.
    """
    shape = rows.length, cols.length
    if x.shape == shape:
        return x
    return x.like(Pattern.from_coords(shape, np.stack([rows.keys[-1], cols.keys[0]])), x.values)
