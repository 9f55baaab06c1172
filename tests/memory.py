"""How much a call allocates, and how much a tensor keeps alive."""

import gc
import tracemalloc
import types

import numpy as np

import sparsekit as sk
from sparsekit_kernels.runtime import Kernel, buffers

_NOT_DATA = type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, Kernel


def peak_bytes(call):
    """The most memory that ``call`` holds at once. Compile its kernels beforehand."""
    buffers.RECENT.clear()  # a recycled block would go uncounted
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scattered(shape, count, seed, layout="coo", dtype=float):
    """A canonical tensor with ones at about ``count`` random cells."""
    rng = np.random.default_rng(seed)
    coords = [rng.integers(0, length, count) for length in shape]
    tensor = sk.sparse_coo_tensor(coords, np.ones(count, dtype), shape).coalesce()
    return tensor.to_sparse_csr() if layout == "csr" else tensor


def assert_frugal(op, make_operands):
    """``op`` of fresh operands allocates at most twice their size and the result's together."""
    result = op(*make_operands())
    operands = make_operands()
    budget = 2 * sum(tensor.nbytes for tensor in (*operands, result))
    assert peak_bytes(lambda: op(*operands)) <= budget
    return result


def arrays_in(*roots):
    """Every ndarray that ``roots`` refer to, however indirectly, with those that they view."""
    seen, waiting = {}, [*roots]
    while waiting:
        one = waiting.pop()
        if id(one) not in seen and not isinstance(one, _NOT_DATA):
            seen[id(one)] = one
            waiting += [one.base] if isinstance(one, np.ndarray) else gc.get_referents(one)
    return [one for one in seen.values() if isinstance(one, np.ndarray)]


def kept_bytes(*roots):
    """The memory of all arrays that ``roots`` keep alive."""
    return sum(one.nbytes for one in arrays_in(*roots) if one.flags.owndata)
