"""Compile a kernel once for each combination of argument types, and launch it cheaply.

Numba's own dispatcher spends longer on a launch than a small product takes, so kernels take bare
pointers and go straight to the driver.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numba import cuda, from_dtype, types

from . import driver, simulator
from .strided import Strided
from .target import BLOCK, SIMULATED, resident_threads

# Inside a kernel: an array's address, indexed by element, and a number of any dtype.
Pointer = Any
Number = Any

Argument = Strided | np.generic | int | tuple[int, ...] | None
# An argument's part in a signature: an array's type code, a tuple's length, or else its type.
_Kind = str | int | type
_Function = TypeVar("_Function", bound=Callable[..., Any])

_SLOT_FORMATS = {"uint8": "?7x", "int32": "i4x", "float32": "f4x", "float64": "d"}


def device_function(function: _Function) -> _Function:
    """Make `function` callable from kernels."""
    # Numba asks the driver for its target before it compiles a function that it does not inline.
    return cast(_Function, cuda.jit(device=True, inline="always")(function))


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def narrow(count: int) -> np.int32 | int:
    """Return `count` as an int32 if it fits, since multiplying those takes one instruction."""
    return np.int32(count) if count < 2**31 else count


class Kernel:
    """A function that runs as ``kernel(blocks, *arguments)``, on `BLOCK` threads a block.

    Its registers are limited so that `resident` blocks fit on one multiprocessor, or as many as the
    device allows. Without a limit, unrolled loops would take all of them.
    """

    def __init__(
        self, function: Callable[..., None], shared_bytes: int = 0, resident: int = 4
    ) -> None:
        self._resident = resident
        self._function = function
        self._shared_bytes = shared_bytes
        self._compiled: dict[tuple[_Kind, ...], driver.Function] = {}

    def __call__(self, blocks: int, *arguments: Argument) -> None:
        if blocks == 0:
            return
        if SIMULATED:
            self._simulate(blocks, arguments)
            return
        kinds, values = _flatten(arguments)
        if kinds not in self._compiled:
            self._compiled[kinds] = self._compile(kinds)
        self._compiled[kinds].launch(blocks, BLOCK, self._shared_bytes, values)

    def _compile(self, kinds: tuple[_Kind, ...]) -> driver.Function:
        """Compile the function to PTX for these kinds of argument, and load it."""
        signature = tuple(_numba_type(kind) for kind in kinds)
        capability = driver.compute_capability()
        # The assembler would ignore a bound that the device cannot meet, and limit no registers.
        bounds = BLOCK, min(self._resident, resident_threads(capability) // BLOCK)
        ptx, _ = cuda.compile_ptx(self._function, signature, cc=capability, launch_bounds=bounds)
        formats = []
        for kind, parameter in zip(kinds, signature, strict=True):
            slots = kind if isinstance(kind, int) else 1
            formats += slots * [_SLOT_FORMATS.get(parameter.name, "q")]
        return driver.Function(ptx, formats)

    def _simulate(self, blocks: int, arguments: Sequence[Argument]) -> None:
        """Run the function on Numba's simulator, with bounds-checked pointers."""
        simulated = [
            simulator.Pointer(each.address, each.dtype, each.reach())
            if isinstance(each, Strided)
            else each
            for each in arguments
        ]
        simulator.launch(self._function, blocks, BLOCK, self._shared_bytes, simulated)


def _flatten(arguments: Sequence[Argument]) -> tuple[tuple[_Kind, ...], list[Any]]:
    """Return the kind of each argument, and the value of each machine parameter."""
    kinds: list[_Kind] = []
    values: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Strided):
            kinds.append(argument.dtype.char)
            values.append(argument.address)
        elif isinstance(argument, tuple):
            kinds.append(len(argument))
            values += argument
        else:
            kinds.append(type(argument))
            values.append(0 if argument is None else argument)
    return tuple(kinds), values


def _numba_type(kind: _Kind) -> types.Type:
    """Return the Numba type with which a kernel receives this kind of argument."""
    if kind is type(None):
        return types.none
    if isinstance(kind, int):
        return types.UniTuple(types.int64, kind)
    # Numba's boolean is one bit wide, whereas NumPy stores a byte.
    dtype = np.dtype(kind)
    number = types.uint8 if dtype.kind == "b" else from_dtype(dtype)
    return types.CPointer(number) if isinstance(kind, str) else number
