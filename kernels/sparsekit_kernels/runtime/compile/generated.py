"""Kernels whose source is written at run time."""

import hashlib
from collections.abc import Mapping
from typing import Any

from sparsekit_kernels.runtime.compile.compiler import Kernel, kernel


def generated_kernel(source: str, names: Mapping[str, Any]) -> Kernel:
    """Return a kernel of the one function defined in ``source``, with ``names`` as its globals.

    A name must mean the same in every process, since the disk cache goes by the source's digest.
    """
    defined: dict[str, Any] = {}
    exec(compile(source, __file__, "exec"), {**names, "__name__": __name__}, defined)
    (function,) = defined.values()
    function.__qualname__ += f"[{hashlib.blake2b(source.encode(), digest_size=12).hexdigest()}]"
    return kernel(function)
