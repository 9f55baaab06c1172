"""Looking up rows of a table, with a gradient that may hold those rows alone."""

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, dense_operand
from sparsekit.dispatch.results import Dense
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import backend_of, require_cpu


def as_ids(x: object, count: int) -> Array:
    """Return ``x`` as int64 row numbers, checked against a table of ``count`` rows."""
    ids = dense_operand("x", x)
    require_cpu(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"x must hold integers, not {ids.dtype}; cast it")
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        invalid = ids.min() if ids.min() < 0 else ids.max()
        raise IndexError(f"x holds {invalid}, but num_embeddings={count} allows 0 to {count - 1}")
    return np.asarray(ids, np.int64, "C")


@op(export=None)
def embedding(
    ids: Array,
    weight: DenseOperand,
    padding_idx: int | None,
    sparse: bool,
    scale_grad_by_freq: bool,
) -> Dense:
    """Return ``weight[ids]``, with zeros for the row ``padding_idx``. ``ids`` is from `as_ids`."""
    rows = backend_of(weight).gather(weight, ids.ravel())
    if padding_idx is not None:
        rows[ids.ravel() == padding_idx] = 0
    return rows.reshape(*ids.shape, weight.shape[1])
