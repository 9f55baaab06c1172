"""The gradient of dropout: the same key drops the same cells."""

from sparsekit.autograd.recording import gradient
from sparsekit.ops import dropout as ops
from sparsekit.storage.arrays import Array


@gradient(ops.dropout_by_key, "x")
def _dropout_by_key(grad: Array, key: int, p: float, scale: float) -> Array:
    return ops.dropped_from(grad, key, p, scale, 0.0, 0.0)
