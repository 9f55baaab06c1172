"""A k-way merge of CSR patterns, row by row, which keeps the cells that a program stores.

The loop is generated for each number of patterns, so that every cursor is a register, and has no
data-dependent branch within a row. It records positions in a table that fits the L1 cache, and
passes each full table to a *sink*: a range kernel, called by address so that one merge serves every
expression.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.fusion.evaluate import LANES, Inputs, evaluator
from sparsekit_kernels.cpu.fusion.program import Gate, Program, gate_lines
from sparsekit_kernels.cpu.structure.partition import cut_parts, push_together
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, Kernel, index_dtype, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.compile.generated import generated_kernel
from sparsekit_kernels.runtime.simd.intrinsics import item_or, select
from sparsekit_kernels.runtime.threads.native import call_kernel

TABLE_ROWS = 512

# A line with # is repeated for each pattern. A pattern that has run out of entries in the row reads
# the column `beyond`. Each one's next column is loaded a step early, so that no step waits for it.
_TEMPLATE = """
def merge(start, stop, cuts, starts, indptrs, columns, beyond, sink, arguments, room,
          indptr, indices, ends, table):
    for part in range(start, stop):
        at = origin = starts[part]
        for row in range(cuts[part], cuts[part + 1]):
            i#, end# = widened(indptrs[#][row]), indptrs[#][row + 1]
            column# = item_or(i# < end#, columns[#], i#, beyond)
            while True:
                full = origin + room
                while at < full:
                    column = {least}
                    if column == beyond[0]:
                        break
                    next# = item_or(i# + 1 < end#, columns[#], i# + 1, beyond)
                    in# = column# == column
                    {gates}
                    indices[at] = column
                    table[(at - origin) * {patterns} + #] = select(in#, i#, -1)
                    i# += in#
                    column# = select(in#, next#, column#)
                    at += in{stored}
                if at < full:
                    break
                call_kernel(sink, (origin, at, origin, table) + arguments)
                origin = at
            indptr[row + 1] = at
        call_kernel(sink, (origin, at, origin, table) + arguments)
        ends[part] = at
"""


def merge_and_evaluate(
    program: Program, patterns: Sequence[CsrMatrix], inputs: Inputs
) -> tuple[CsrMatrix, Array]:
    """Return the pattern of the cells that ``program`` stores, and its values there."""
    out = empty(_entries(patterns), program.steps[-1].dtype)
    return _merge(program, patterns, evaluator(program), inputs, out)


def merge_and_locate(program: Program, patterns: Sequence[CsrMatrix]) -> tuple[CsrMatrix, Array]:
    """Return the cells that ``program`` stores, and a table of their positions in ``patterns``."""
    entries, width = _entries(patterns), len(patterns)
    table = empty((entries, width), index_dtype(entries))
    rows, table = _merge(program, patterns, _copy_rows, (width,), table)
    return rows, np.pad(table, [(0, LANES), (0, 0)])


def _entries(patterns: Sequence[CsrMatrix]) -> int:
    return sum(one.nnz for one in patterns)


def _merge(
    program: Program,
    patterns: Sequence[CsrMatrix],
    sink: Kernel,
    given: tuple[Any, ...],
    out: Array,
) -> tuple[CsrMatrix, Array]:
    """Merge the patterns, and call ``sink(start, stop, origin, table, *given, out)`` on each run.

    ``out`` has room for the entries of all the patterns. Return the merged pattern, and the part of
    ``out`` that was used.
    """
    height, entries = patterns[0].height, _entries(patterns)
    dtype, column_dtype = index_dtype(entries), patterns[0].indices.dtype
    indptrs = tuple(np.asarray(one.indptr, dtype) for one in patterns)
    columns = tuple(one.indices for one in patterns)
    beyond = np.array([np.iinfo(column_dtype).max], column_dtype)
    work = len(patterns) * (entries + height)
    cuts, starts = cut_parts(indptrs, True, work)
    ends = np.empty_like(cuts)
    indptr, indices = empty(height + 1, dtype), empty(entries, column_dtype)
    arguments = *given, out
    address = sink.task((0, indptr, *arguments)).kernel_address  # indptr: a table's dtype
    run(
        _merger(program.patterns, program.gates, program.stored),
        len(cuts) - 1,
        work,
        *(cuts, starts, indptrs, columns, beyond, address, arguments, TABLE_ROWS),
        *(indptr, indices, ends),
        scratch=[((TABLE_ROWS + LANES) * len(patterns), dtype)],
    )
    indices, out = push_together(cuts, starts, ends, indptr, (indices, out))
    return CsrMatrix(indptr, indices, patterns[0].width), out


@kernel
def _copy_rows(start: int, stop: int, origin: int, table: Array, width: int, out: Array) -> None:
    """Copy the table's rows to ``out``: the sink of `merge_and_locate`."""
    for item in range(start * width, stop * width):
        out[item] = table[item - origin * width]


@functools.cache
def _merger(patterns: int, gates: tuple[Gate, ...], stored: int) -> Kernel:
    """Generate the merge kernel for this number of patterns and these gates."""
    numbers = [str(one) for one in range(patterns)]
    lines = [
        line.replace("#", number)
        for line in _TEMPLATE.splitlines()
        for number in (numbers if "#" in line else numbers[:1])
    ]
    source = "\n".join(lines).format(
        patterns=patterns,
        stored=stored,
        least=functools.reduce("min({}, {})".format, [f"column{number}" for number in numbers]),
        gates="; ".join(gate_lines(patterns, gates)),
    )
    used = call_kernel, item_or, select, widened
    return generated_kernel(source, {one.__name__: one for one in used})
