"""Choose the order of a contraction's steps by beam search on their estimated nanoseconds."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from sparsekit.ops.products.einsum.formula import Label

BEAM_WIDTH = 32  # partial orders that are kept, for each number of remaining terms

_PER_BLAS_TERM, _PER_ONE_PASS_TERM, _PER_SPARSE_TERM = 0.05, 0.25, 4.0
_PER_DENSE_CELL, _PER_ENTRY = 1.0, 10.0


class Estimate(NamedTuple):
    """The size of an operand or a partial result. An *anchor* makes the final result sparse."""

    operands: frozenset[int]
    labels: frozenset[Label]
    entries: float
    is_sparse: bool
    allows_one_pass: bool  # whether it is sparse, on the CPU, and has a fill of zero
    is_anchor: bool


class Axis(NamedTuple):
    length: int
    spread: float  # 1 / the probability that two entries have the same index on this axis


class Step(NamedTuple):
    """One contraction and its estimated work. The first of ``inputs`` is sparse, if any is."""

    inputs: tuple[Estimate, ...]
    result: Estimate
    work: float


@functools.lru_cache(maxsize=128)
def cheapest_steps(
    terms: tuple[Estimate, ...], output: frozenset[Label], axes: tuple[tuple[Label, Axis], ...]
) -> tuple[Step, ...]:
    """Return the cheapest steps that leave one term. The search is exhaustive for a few terms."""
    sizes = dict(axes)
    found: list[dict[object, tuple[float, tuple[Step, ...], tuple[Estimate, ...]]]]
    found = [{} for _ in terms]
    found[-1][None] = 0.0, (), terms
    for beam in found[:0:-1]:
        for work, steps, left in sorted(beam.values(), key=lambda one: one[0])[:BEAM_WIDTH]:
            for inputs in _candidates(left):
                rest = tuple(one for one in left if one not in inputs)
                step = _estimate_step(inputs, output.union(*(one.labels for one in rest)), sizes)
                state = (*rest, step.result)
                key = frozenset(one.operands for one in state)
                known = found[len(rest)].get(key)
                if known is None or work + step.work < known[0]:
                    found[len(rest)][key] = work + step.work, (*steps, step), state
    return min(found[0].values(), key=lambda one: one[0])[1]


def _candidates(terms: tuple[Estimate, ...]) -> Iterator[tuple[Estimate, ...]]:
    """Yield the possible next steps: pairs, one sparse with many dense, and masked products."""
    ordered = sorted(terms, key=lambda one: not one.is_sparse)
    pairs = [*itertools.combinations(ordered, 2)]
    yield from [(a, b) for a, b in pairs if a.labels & b.labels] or pairs
    eligible = [one for one in terms if one.allows_one_pass]
    dense = [one for one in terms if not one.is_sparse]
    for sparse in eligible:
        near = [one for one in dense if one.labels & sparse.labels]
        yield from ((sparse, *some) for some in (dense, near) if len(some) > 1)
    matrices = [one for one in eligible if len(one.labels) == 2]
    for a, b in itertools.combinations(matrices, 2):
        inner = a.labels & b.labels
        if sum(bool(inner & one.labels) for one in terms) == 2:
            yield from ((mask, a, b) for mask in matrices if mask.labels == a.labels ^ b.labels)


def _estimate_step(
    inputs: tuple[Estimate, ...], needed: frozenset[Label], sizes: dict[Label, Axis]
) -> Step:
    """Estimate the work and the result of contracting ``inputs`` down to the ``needed`` labels."""

    def cells(labels: frozenset[Label]) -> float:
        return math.prod(sorted(float(max(sizes[label].length, 1)) for label in labels))

    first, second, *_ = inputs
    labels = frozenset().union(*(one.labels for one in inputs))
    kept, is_anchor = labels & needed, any(one.is_anchor for one in inputs)
    if not first.is_sparse:
        work, entries, is_sparse = cells(labels) * _PER_BLAS_TERM, cells(kept), False
    elif not second.is_sparse:
        work = first.entries * len(inputs) * (1 + cells(labels - first.labels) * _PER_ONE_PASS_TERM)
        entries = min(first.entries, cells(kept & first.labels)) * cells(kept - first.labels)
        is_sparse_cheaper = entries * _PER_ENTRY < cells(kept) * _PER_DENSE_CELL
        is_sparse = bool(kept) and (is_anchor or is_sparse_cheaper)
    else:  # no more indices are in use than there are entries
        a, b = inputs[-2:]
        spread = math.prod(sorted(sizes[label].spread for label in a.labels & b.labels))
        distinct_indices = max(min(spread, a.entries, b.entries), 1)
        terms = a.entries * b.entries / distinct_indices
        work, entries, is_sparse = terms * _PER_SPARSE_TERM, min(terms, cells(kept)), bool(kept)
        if len(inputs) == 3:
            is_allowed = not (a.labels & b.labels & needed)
            work, entries = work / 2 if is_allowed else math.inf, min(first.entries, cells(kept))
    entries = entries if is_sparse else cells(kept)
    per_result = _PER_ENTRY if is_sparse else _PER_DENSE_CELL
    work += sum(one.entries for one in inputs) + entries * per_result
    allows_one_pass = is_sparse and all(one.allows_one_pass for one in inputs if one.is_sparse)
    operands = frozenset().union(*(one.operands for one in inputs))
    return Step(
        inputs, Estimate(operands, kept, entries, is_sparse, allows_one_pass, is_anchor), work
    )
