"""The fallback for element-wise ufuncs, of NumPy or another library, that have no op here."""

from typing import Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import OperandsOrNumbers
from sparsekit.dispatch.results import Broadcast
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.storage.arrays import as_dtype


@op(export=None)
def apply_ufunc(x: OperandsOrNumbers, ufunc: np.ufunc, output: int) -> Broadcast:
    """Apply ``ufunc`` to the operands ``x``, and return its result number ``output``."""

    def one_result(*arrays: Any) -> Any:
        return ufunc(*arrays)[output]

    function = ufunc if ufunc.nout == 1 else one_result
    samples = [np.empty(0, one.dtype) if hasattr(one, "dtype") else one for one in x]
    as_dtype(evaluate(function, *samples).dtype)
    return elementwise(function, *x)
