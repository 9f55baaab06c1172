"""The decorators that make machine code of plain loops, with every compile option in one place.

Kernels run without the GIL and without Numba's allocator: they fill arrays that the caller owns.
There is no fast-math, so a sum is evaluated in the order in which it is written.
"""

import contextlib
import gc
import hashlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from llvmlite.binding import ffi
from numba import config, extending, types
from numba._dispatcher import compute_fingerprint
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.np.numpy_support import as_dtype

from sparsekit_kernels.runtime.compile import cache
from sparsekit_kernels.runtime.compile.ir import Type
from sparsekit_kernels.runtime.compile.launcher import layout_of
from sparsekit_kernels.runtime.compile.pipeline import InlinedCompiler, KernelCompiler
from sparsekit_kernels.runtime.compile.span import Span

Function = TypeVar("Function", bound=Callable[..., Any])

fingerprint: Callable[[Any], bytes] = compute_fingerprint  # equal for arguments of equal types

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = {**_OPTIONS, "nogil": True, "pipeline_class": KernelCompiler}
_INLINED_OPTIONS = {**_OPTIONS, "forceinline": True, "pipeline_class": InlinedCompiler}

OBSERVERS: list[Callable[[float], None]] = []  # each is told the seconds that a compilation took

# A child must not inherit a lock from a thread that compiles, or that collects LLVM's garbage.
# A fork takes the last one first, as a compilation does.
if hasattr(os, "register_at_fork"):
    for _lock in (ffi.lib._lock._lock, global_compiler_lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


class Specialisation(NamedTuple):
    """A kernel's machine code for one tuple of argument types."""

    call: Callable[..., Any]
    address: int  # of the native function, in Numba's calling convention
    wrapper: int  # the address of the code behind ``call``


class Task(NamedTuple):
    """A range kernel in the form that any thread can run; see `launcher`."""

    address: int
    layout: bytes
    kernel_address: int


class Kernel:
    """A function compiled on first use for each combination of argument types.

    Arguments are numbers, C-contiguous arrays in native byte order, and tuples of these. The
    fields of a NamedTuple keep their names.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = _named_after_closure(function)
        self._by_fingerprint: dict[bytes, Specialisation] = {}
        self._by_types: dict[tuple[Type, ...], Specialisation] = {}
        self.tasks: dict[bytes, Task] = {}  # the prepared launches, by their arguments' types
        self._launched: dict[int, Kernel] = {}  # by the number of scratch arrays

    def __call__(self, *args: object) -> Any:
        return (self._by_fingerprint.get(fingerprint(args)) or self.specialised(args)).call(*args)

    def specialised(self, args: tuple[Any, ...]) -> Specialisation:
        """Return the machine code for the types of these arguments, compiling it if needed."""
        found = self._by_fingerprint.get(fingerprint(args))
        if found is None:
            found = self.built(tuple(map(type_of, args)))
            self._by_fingerprint[fingerprint(args)] = found
        return found

    def task(self, args: tuple[Any, ...], scratch: tuple[Any, ...] = ()) -> Task:
        """Return the task that runs ``kernel(start, stop, *args, *scratch)`` for these types."""
        found = self.tasks.get(fingerprint((args, scratch)))
        if found is None:
            launched = Kernel(_task_copy(self.function, len(scratch)))
            launched = self._launched.setdefault(len(scratch), launched)
            shared, private = type_of(args), type_of(scratch)
            _, kernel_address, address = launched.built(
                (types.int64, types.int64, *shared, *private)
            )
            found = Task(address, layout_of(shared, private), kernel_address)
            self.tasks[fingerprint((args, scratch))] = found
        return found

    def compile(self, argument_types: tuple[Type, ...]) -> CompileResult:
        """Compile without any cache. The result's ``.library.get_asm_str()`` shows the code."""
        with jit_enabled(), _collector_paused():
            dispatcher = numba.njit(**_KERNEL_OPTIONS)(self.function)
            dispatcher.compile(argument_types)
        return dispatcher.overloads[argument_types]

    def built(self, argument_types: tuple[Type, ...]) -> Specialisation:
        """Return the machine code for these Numba types: from memory, from disk, or compiled."""
        with _ctrl_c_deferred(), jit_enabled():
            if argument_types not in self._by_types:
                entry = cache.Entry(self.function, argument_types)
                compiled = entry.load()
                if compiled is None:
                    started = time.perf_counter()
                    compiled = self.compile(argument_types)
                    entry.save(compiled)
                    for observer in OBSERVERS:
                        observer(time.perf_counter() - started)
                names = compiled.fndesc.llvm_func_name, compiled.fndesc.llvm_cpython_wrapper_name
                addresses = map(compiled.library.get_pointer_to_function, names)
                self._by_types[argument_types] = Specialisation(compiled.entry_point, *addresses)
            return self._by_types[argument_types]


def kernel(function: Callable[..., Any]) -> Kernel:
    """Mark a function that Python or the thread team calls."""
    return Kernel(function)


def inline(function: Function) -> Function:
    """Mark a function that kernels call, and that is inlined into them."""
    extending.register_jitable(**_INLINED_OPTIONS)(_named_after_closure(function))
    return function


def by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Mark an inlined function whose body depends on the dtypes of its arguments.

    ``choose`` gets the dtype of each number, vector or array, and returns the body: a plain
    function with the same parameters.
    """

    def typer(*args: Type) -> Callable[..., Any]:
        return _named_after_closure(choose(*(as_dtype(getattr(arg, "dtype", arg)) for arg in args)))

    extending.overload(choose, _INLINED_OPTIONS, strict=False)(typer)
    return _named_after_closure(choose)


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Hold Numba's compiler lock, and suspend ``NUMBA_DISABLE_JIT``.

    That setting is for debugging the user's own functions. Kernels cannot run as plain Python.
    """
    with global_compiler_lock:
        config.reload_config()  # or Numba would, in mid-compilation, if the environment has changed
        disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which otherwise takes a tenth of the time of compiling."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Delay Ctrl-C until the block ends, since it would be lost inside LLVM's callbacks."""
    handler = signal.getsignal(signal.SIGINT)
    received = []
    if not callable(handler) or not _set_ctrl_c_handler(lambda *args: received.append(args)):
        yield
        return
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


def _set_ctrl_c_handler(handler: Callable[..., None]) -> bool:
    """Install a SIGINT handler, and return False if this is not the main thread.

    Trying is the only test: `threading` cannot tell the main thread once greenlets patch it.
    """
    try:
        signal.signal(signal.SIGINT, handler)
    except ValueError:
        return False
    return True


def type_of(value: object) -> Type:
    """Return the Numba type with which a kernel receives a value. An array becomes a `Span`."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(item) for item in value], type(value))
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    if not value.flags.c_contiguous:
        raise TypeError("kernels take C-contiguous arrays only")
    return Span(numba.from_dtype(value.dtype))


def _task_copy(function: Callable[..., Any], scratch_arrays: int) -> Callable[..., Any]:
    """Return a copy of a function that compiles as a task, under a name of its own.

    Symbols and cache files are found by name, so the two must differ.
    """
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__qualname__}[launched with {scratch_arrays}]"
    twin.__module__, twin.__name__ = function.__module__, function.__name__
    vars(twin)["scratch_arrays"] = scratch_arrays
    return twin


def _named_after_closure(function: Function) -> Function:
    """Add a hash of a closure's variables to its name, so that its cache files are its own."""
    if function.__closure__ and "[" not in function.__qualname__:
        captured = [_describe(cell.cell_contents) for cell in function.__closure__]
        digest = hashlib.blake2b(repr(captured).encode(), digest_size=8).hexdigest()
        function.__qualname__ += f"[{digest}]"
    return function


def _describe(value: object) -> object:
    """Return a description of a captured constant or function that is equal in every process."""
    if hasattr(value, "__qualname__"):
        return getattr(value, "__module__", None), value.__qualname__
    return repr(value)
