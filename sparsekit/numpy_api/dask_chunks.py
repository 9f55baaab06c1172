"""Registration of tensors as a chunk type of Dask's. It runs only once Dask is imported."""

import sys
from collections.abc import Iterable
from typing import Any

from sparsekit.dispatch.tape import Variable


def takes_over(operands: Iterable[Any]) -> Any:
    """Return the first Dask array among ``operands``, or None, and register tensors with Dask.

    Dask defers to any class that is not registered with it, but importing sparsekit must not import
    Dask. So tensors are registered the first time that Dask defers to one.
    """
    module = sys.modules.get("dask.array")
    if module is None:
        return None
    array = next((one for one in operands if isinstance(one, module.Array)), None)
    if array is not None and not module.chunk_types.is_valid_chunk_type(Variable):
        module.register_chunk_type(Variable)
    return array
