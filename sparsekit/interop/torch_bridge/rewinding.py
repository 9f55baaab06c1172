"""Repeat our random numbers when PyTorch repeats a call, as ``checkpoint`` does.

A call that needs random numbers draws a token from PyTorch's generator. If the token has been seen
before, the call is a repeat, and gets our generator as it was the first time.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from sparsekit.ops.create import seeding

MAX_REMEMBERED_CALLS = 16_384

_STARTS: OrderedDict[int, tuple[np.random.Generator, Any]] = OrderedDict()  # with its state


def generator() -> np.random.Generator:
    """Return the generator for one call: the current one, or a replay if the call is a repeat."""
    token, current = int(torch.randint(2**63 - 1, (), device="cpu")), seeding.generator()
    source, state = _STARTS.get(token, (None, {}))
    is_in_backward = torch._C._current_graph_task_id() != -1
    if source is None and is_in_backward:
        raise RuntimeError(
            "the random numbers of the forward pass cannot be drawn again: checkpoint needs "
            f"preserve_rng_state=True, and at most {MAX_REMEMBERED_CALLS:,} calls that draw any"
        )
    if source is current or is_in_backward:  # else `seed` was called since, and wins
        repeat = np.random.default_rng(0)
        repeat.bit_generator.state = state
        return repeat
    _STARTS.pop(token, None)
    _STARTS[token] = current, current.bit_generator.state
    if len(_STARTS) > MAX_REMEMBERED_CALLS:
        _STARTS.popitem(last=False)
    return current
