"""Contract a sparse tensor with dense arrays in one pass over its entries, as in MTTKRP.

For each entry ``p``: ``out[slots[p], r] += prod(f[rows_f[p], r] for f in factors)``.

``r`` stands for the *free* axes, of which each array has some. Those that it lacks are broadcast
or, in ``out``, summed. The *inner* ones are read a vector at a time, and a table of offsets lists
the *outer* ones. The cost is the number of entries times the cells of the free axes.

A *slot* is a row of ``out``, and gets its terms in the order of the entries. Where slots are few,
the entries are cut into parts with a partial result each. Their number depends on the data alone,
so the result is bit-identical for any number of threads.
"""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.products.locality import fits_near_cache
from sparsekit_kernels.runtime import Array, Kernel, run, threads_for
from sparsekit_kernels.runtime.compile.generated import generated_kernel
from sparsekit_kernels.runtime.simd import intrinsics

MIN_ENTRIES_PER_PARTIAL = 32
MIN_WORK_PER_PART = 1 << 14

_MAX_PARTS = 16
_MAX_SCANS = 8
_BLOCK = 512
_AHEAD = 8
_SAMPLE = 1024
_MAX_PREFETCHED_LINES = 4

Labels = tuple[Hashable, ...]

# The entries of a block that fall in the task's slots are listed first, without a branch.
_TEMPLATE = """
def contract(start, stop, tasks, arrays, rows, strides, table, width, chosen):
    {unpack}
    for task in range(start, stop):
        low, high, base = tasks[5 * task + 2], tasks[5 * task + 3], tasks[5 * task + 4]
        for first in range(tasks[5 * task], tasks[5 * task + 1], {block}):
            count = 0
            for entry in range(first, min(first + {block}, tasks[5 * task + 1])):
                chosen[count] = entry
                count += ({slot} >= low) & ({slot} < high)
                keep_rolled()
            for at in range(count):
                entry, coming = chosen[at], chosen[min(at + {ahead}, count - 1)]
                {prefetches}
                for cell in range(0, {cells}, {arrays}):
                    {positions}
                    scale, sums, done = {scale}, zeros(out, {lanes}), 0
                    while done + {lanes} <= width:
                        {vector_step}
                        done += {lanes}
                        keep_rolled()
                    rest = total(sums)
                    while done < width:
                        {scalar_step}
                        done += 1
                        keep_rolled()
                    {finish}
"""


class Indexed(NamedTuple):
    """An array with an axis of rows, and then the free axes ``labels``.

    Entry ``p`` has the row ``rows[p]``, or without ``rows`` the row ``p``.
    """

    array: Array
    rows: Array | None
    labels: Labels


class Target(NamedTuple):
    """The layout of a result, as in `Indexed`. ``is_sorted`` says that ``slots`` never decrease."""

    height: int
    slots: Array | None
    labels: Labels
    is_sorted: bool


class _Access(NamedTuple):
    """How the generated kernel reads one array, and which offsets of a row it prefetches."""

    is_indexed: bool
    has_inner: bool
    prefetched: tuple[int, ...]


def contract(
    count: int, factors: Sequence[Indexed], target: Target, lengths: Mapping[Hashable, int]
) -> Array:
    """Return the sum over ``count`` entries of the product of the factors' rows.

    The factors have one dtype, and every label occurs in at least one of them.
    """
    dtype, every = factors[0].array.dtype, [*(one.labels for one in factors), target.labels]
    outer, inner = _split_free_axes(every, lengths)
    orders = [[label for label in outer + inner if label in labels] for labels in every]
    arrays = [
        np.ascontiguousarray(one.array.transpose(0, *(1 + one.labels.index(x) for x in order)))
        for one, order in zip(factors, orders, strict=False)
    ]
    width, cells = (math.prod(lengths[label] for label in some) for some in (inner, outer))
    work = count * cells * len(every) * (1 + width * dtype.itemsize // 64) if width else 0
    shape = target.height, *(lengths[label] for label in orders[-1])
    parts = _count_parts(count, work, target.height)
    arrays.append(np.zeros((parts * target.height, *shape[1:]), dtype))
    if work:
        rows = [*(one.rows for one in factors), target.slots]
        accesses = tuple(map(_access, arrays, rows, (bool({*inner} & {*x}) for x in every)))
        lanes = min(intrinsics.CACHE_LINE // dtype.itemsize, 1 << width.bit_length() - 1)
        strides = tuple(math.prod(one.shape[1:]) for one in arrays)
        tasks = _plan_tasks(count, work, target, parts, strides[-1])
        indices = tuple(tasks if one is None else one for one in rows)
        args = tasks, tuple(arrays), indices, strides, _outer_offsets(outer, orders, lengths), width
        method = _kernel(accesses, lanes, bool(outer))
        run(method, len(tasks), work, *args, scratch=[(_BLOCK, np.int64)])
    with np.errstate(all="ignore"):
        sums = arrays[-1] if parts == 1 else arrays[-1].reshape(parts, *shape).sum(0, dtype)
    return sums.transpose(0, *(1 + orders[-1].index(label) for label in target.labels))


def _split_free_axes(
    every: Sequence[Labels], lengths: Mapping[Hashable, int]
) -> tuple[list[Hashable], list[Hashable]]:
    """Return the outer and the inner free axes.

    Axes that occur in the same arrays form a group. The group with the most cells is inner.
    """
    free = [*dict.fromkeys(label for labels in every[::-1] for label in labels)]
    groups: dict[tuple[bool, ...], list[Hashable]] = {}
    for label in free:
        groups.setdefault(tuple(label in labels for labels in every), []).append(label)
    inner = max(
        [*groups.values()][::-1] or [[]], key=lambda x: math.prod(map(lengths.__getitem__, x))
    )
    return [label for label in free if label not in inner], inner


def _outer_offsets(
    outer: list[Hashable], orders: list[list[Hashable]], lengths: Mapping[Hashable, int]
) -> Array:
    """Return the offset of each cell of the outer axes within a row of each array."""
    table = np.zeros((1, len(orders)), np.int64)
    for label in outer:
        steps = [
            math.prod(lengths[x] for x in order[order.index(label) + 1 :]) if label in order else 0
            for order in orders
        ]
        table = (table[:, None] + np.outer(np.arange(lengths[label]), steps)).reshape(
            -1, len(steps)
        )
    return table


def _count_parts(count: int, work: int, height: int) -> int:
    """Return how many partial results to keep: one, unless each slot gets many terms."""
    worthwhile = min(count // max(MIN_ENTRIES_PER_PARTIAL * height, 1), work // MIN_WORK_PER_PART)
    return _MAX_PARTS if worthwhile >= _MAX_PARTS else 1


def _plan_tasks(count: int, work: int, target: Target, parts: int, stride: int) -> Array:
    """Divide the work into tasks.

    Each is a row of: first entry, end entry, first slot, end slot, offset of its partial result.
    """
    height, slots, _, is_sorted = target
    if parts > 1:
        cuts = [count * part // parts for part in range(parts + 1)]
        return np.array(
            [(*cuts[at : at + 2], 0, height, at * height * stride) for at in range(parts)]
        )
    threads = threads_for(work)
    if threads == 1:
        return np.array([(0, count, 0, height, 0)])
    tasks = np.zeros((4 * threads if is_sorted else min(threads, _MAX_SCANS), 5), np.int64)
    step = count // _SAMPLE + 1
    sample = np.arange(0, count, step) if slots is None else np.sort(slots[::step])
    tasks[1:, 2] = tasks[:-1, 3] = sample[np.arange(1, len(tasks)) * len(sample) // len(tasks)]
    tasks[-1, 3], tasks[:, 1] = height, count
    if is_sorted:
        bounds = tasks[1:, 2]
        bounds = bounds if slots is None else slots.searchsorted(bounds.astype(slots.dtype))
        tasks[1:, 0] = tasks[:-1, 1] = bounds
    return tasks


def _access(array: Array, rows: Array | None, has_inner: bool) -> _Access:
    """Choose how to read an array: rows are prefetched if they are indexed and it is large."""
    if rows is None or fits_near_cache(4 * array.nbytes):
        return _Access(rows is not None, has_inner, ())
    line = intrinsics.CACHE_LINE // array.itemsize
    length = min(array.size // len(array), _MAX_PREFETCHED_LINES * line)
    return _Access(True, has_inner, (*range(0, length - 1, line), length - 1))


@functools.cache
def _kernel(accesses: tuple[_Access, ...], lanes: int, has_outer: bool) -> Kernel:
    """Generate the kernel for these arrays, of which the last is the result."""
    last = len(accesses) - 1

    def row(number: int, entry: str) -> str:
        return f"rows{number}[{entry}]" if accesses[number].is_indexed else entry

    def product(items: Sequence[str]) -> str:
        return functools.reduce("times({}, {})".format, items)

    vectors = [at for at in range(last) if accesses[at].has_inner]
    scalars = [f"array{at}[at{at}]" for at in range(last) if at not in vectors]
    scale = ["scale"] if scalars else []
    whole = product([*scale, *(f"load(array{at}, at{at} + done, {lanes})" for at in vectors)])
    single = product([*scale, *(f"array{at}[at{at} + done]" for at in vectors)])
    cell = f"at{last} + done"
    if accesses[last].has_inner:
        vector_step = f"store(out, {cell}, plus({whole}, load(out, {cell}, {lanes})))"
        scalar_step, finish = f"out[{cell}] = plus({single}, out[{cell}])", "pass"
    else:
        vector_step, scalar_step = f"sums = plus({whole}, sums)", f"rest = plus({single}, rest)"
        finish = f"out[at{last}] = plus({'rest' if vectors else 'scale'}, out[at{last}])"
    names = [f"array{at}, rows{at} = arrays[{at}], rows[{at}]" for at in range(last + 1)]
    positions = [
        f"at{at} = {row(at, 'entry')} * strides[{at}]" + has_outer * f" + table[cell + {at}]"
        for at in range(last + 1)
    ]
    prefetches = [
        f"prefetch(array{at}, {row(at, 'coming')} * strides[{at}] + {offset})"
        for at, access in enumerate(accesses)
        for offset in access.prefetched
    ]
    source = _TEMPLATE.format(
        unpack="; ".join([*names, f"out = array{last}", *(not vectors) * ["width = 0"]]),
        slot=row(last, "entry"),
        prefetches="; ".join(prefetches) or "pass",
        cells="len(table)" if has_outer else 1,
        positions="; ".join(positions) + " + base",
        scale=product(scalars) if scalars else 0,
        vector_step=vector_step,
        scalar_step=scalar_step,
        finish=finish,
        arrays=last + 1,
        lanes=lanes,
        block=_BLOCK,
        ahead=_AHEAD,
    )
    return generated_kernel(source, vars(intrinsics))
