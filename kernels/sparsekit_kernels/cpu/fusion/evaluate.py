"""Evaluate a program on a run of cells, a vector at a time, with every step in registers.

Operands on different patterns are read through a table of positions, with a row for each cell and
a column for each pattern: the entry that the pattern has there, or -1.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.fusion.formulas import formula
from sparsekit_kernels.cpu.fusion.program import Program, Step, gate_lines
from sparsekit_kernels.runtime import Array, Kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.compile.generated import generated_kernel
from sparsekit_kernels.runtime.simd.floats import load_before, store_before
from sparsekit_kernels.runtime.simd.intrinsics import select
from sparsekit_kernels.runtime.simd.lanes import convert, load_column, take

LANES = 8  # a table has this many spare rows at its end, of valid positions

_NO_TABLE = np.empty(0, np.int32)
_INTRINSICS = convert, load_before, load_column, select, store_before, take

# Row 0 of the table describes the cell `origin`.
_TEMPLATE = """
def evaluate(start, stop, origin, table, values, fills, constants, dense, offsets, out):
    while start < stop:
        {body}
        start += {lanes}
"""


class Inputs(NamedTuple):
    """The data of a program. No array of ``values`` is empty.

    For each array of ``dense``, ``offsets`` says which of its items each cell of the result reads.
    """

    values: tuple[Array, ...]
    fills: tuple[Any, ...]
    constants: tuple[Any, ...]
    dense: tuple[Array, ...]
    offsets: tuple[Array, ...] = ()


def evaluate_aligned(program: Program, inputs: Inputs, count: int) -> Array:
    """The values of a program whose operands share one pattern, of ``count`` entries."""
    return _evaluate(program, inputs, _NO_TABLE, count)


def evaluate_located(program: Program, inputs: Inputs, table: Array) -> Array:
    """The values of a program in the cells of a table from `merge_and_locate`."""
    return _evaluate(program, inputs, table, len(table) - LANES)


def _evaluate(program: Program, inputs: Inputs, table: Array, count: int) -> Array:
    out = empty(count, program.steps[-1].dtype)
    work = count * (1 + len(program.steps) // 8)
    run(evaluator(program), count, work, 0, table, *inputs, out)
    return out


@functools.cache
def evaluator(program: Program) -> Kernel:
    """Generate the kernel that evaluates ``program`` on a range of cells."""
    names: dict[str, Any] = {one.__name__: one for one in _INTRINSICS}
    for step in program.steps:
        names[f"{step.dtype}_"] = np.dtype(step.dtype).type
        if step.operation not in ("operand", "constant", "dense", "astype"):
            given = program.steps[step.arguments[-1]].dtype
            names[f"{step.operation}_{given}"] = formula(step.operation, np.dtype(given))
    body = "\n        ".join(_body(program))
    return generated_kernel(_TEMPLATE.format(body=body, lanes=LANES), names)


def _body(program: Program) -> Iterator[str]:
    """Yield the statements of the kernel's loop, which computes one vector of cells."""
    patterns, gates, stored, steps = program
    if patterns > 1:
        for one in range(patterns):
            yield f"at{one} = load_column(table, start - origin, {one}, {patterns}, {LANES})"
            yield f"in{one} = at{one} >= 0"
        yield from gate_lines(patterns, gates)
    for number, step in enumerate(steps):
        value = _expression(program, step)
        if step.within not in (None, stored):
            outside = f"fills[{step.arguments[0]}]" if step.operation == "operand" else "0"
            value = f"select(in{step.within}, {value}, {outside})"
        yield f"x{number} = {value}"
    yield f"store_before(out, start, stop, x{len(steps) - 1})"


def _expression(program: Program, step: Step) -> str:
    """Return the source code of one step's value."""
    operation, dtype, arguments, within = step
    if operation == "constant":
        return f"load_before(constants[{arguments[0]}], start, stop, {LANES})"
    if operation == "dense":
        at = f"load_before(offsets[{arguments[0]}], start, stop, {LANES})"
        return f"take(dense[{arguments[0]}], {at})"
    if operation == "operand" and program.patterns == 1:
        return f"load_before(values[{arguments[0]}], start, stop, {LANES})"
    if operation == "operand":
        return f"take(values[{arguments[0]}], select(in{within}, at{within}, 0))"
    if operation == "astype":
        return f"convert(x{arguments[0]}, {dtype}_)"
    given = program.steps[arguments[-1]].dtype
    return f"{operation}_{given}({', '.join(f'x{one}' for one in arguments)})"
