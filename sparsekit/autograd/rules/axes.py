"""The gradient of a transpose is the inverse transpose."""

from typing import Any

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules.cellwise import as_record
from sparsekit.ops import axes as ops
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Sparse


@gradient(ops.transpose, "x")
def _transpose(grad: Array, perm: Any, x_form: Any, result_form: Any) -> Array:
    axes = ops.as_permutation(perm, x_form.shape)
    inverse = tuple(map(axes.index, range(len(axes))))
    if isinstance(x_form, Sparse):
        return as_record(grad, result_form).permuted(inverse).values.reshape(x_form.values.shape)
    return grad.transpose(inverse)
