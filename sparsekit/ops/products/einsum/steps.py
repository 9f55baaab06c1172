"""Operands whose axes have labels, and the contractions of a few of them at a time."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sparsekit.dispatch.operands import data_of
from sparsekit.ops.elementwise import arithmetic
from sparsekit.ops.index import diagonals
from sparsekit.ops.products import contractions, matrices
from sparsekit.ops.products.einsum.entries import Pass, contract_entries
from sparsekit.ops.products.einsum.formula import Label
from sparsekit.ops.reduce import reductions
from sparsekit.ops.shape import shapes, transposes
from sparsekit.storage.places import is_on_cpu
from sparsekit.storage.sparse import SparseBase


class Term(NamedTuple):
    """An operand, and a label for each of its axes."""

    x: Any
    labels: list[Label]

    @property
    def is_sparse(self) -> bool:
        return isinstance(data_of(self.x), SparseBase)

    @property
    def allows_one_pass(self) -> bool:
        """Whether `contract_entries` accepts it: it is sparse, on the CPU, and has zero fill."""
        data = data_of(self.x)
        return isinstance(data, SparseBase) and not data.fill and is_on_cpu(data)

    def axes_of(self, labels: Sequence[Label]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def shape_of(self, labels: Sequence[Label]) -> list[int]:
        return [self.x.shape[axis] for axis in self.axes_of(labels)]

    def summed_to(self, kept: Collection[Label], stays_sparse: bool = False) -> "Term":
        """Sum over the labels not in ``kept``. One axis alone stays sparse only on request."""
        gone = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        labels = [label for label in self.labels if label in kept]
        if gone and len(labels) == 1 and stays_sparse and self.allows_one_pass:
            return _contract_in_one_pass(self, [], kept, True)
        return Term(reductions.sum(self.x, gone, self.x.dtype) if gone else self.x, labels)

    def arranged(self, labels: Sequence[Label]) -> Any:
        """Return the operand with its axes in this order, and length 1 for labels it lacks."""
        axes = self.axes_of([one for one in labels if one in self.labels])
        x = self.x if axes == sorted(axes) else transposes.transpose(self.x, axes)
        added = [axis for axis, label in enumerate(labels) if label not in self.labels]
        return shapes.unsqueeze(x, added) if added else x

    def merged(self, *groups: list[Label]) -> Any:
        """Return the operand reshaped to one axis for each group of labels."""
        x = self.arranged([label for group in groups for label in group])
        return shapes.reshape(x, [math.prod(self.shape_of(group)) for group in groups])

    def distinct(self, lengths: dict[Label, int]) -> "Term":
        """Take the diagonal over repeated labels, and drop the axes that only broadcast."""
        x, labels = self
        for label, count in Counter(labels).items():
            for _ in range(count - 1):
                pair = [axis for axis, one in enumerate(labels) if one == label][:2]
                x = diagonals.diagonal(x, 0, pair[0], pair[1])
                labels = [*(one for axis, one in enumerate(labels) if axis not in pair), label]
        kept = [label for label, n in zip(labels, x.shape, strict=True) if n == lengths[label]]
        dropped = [axis for axis, label in enumerate(labels) if label not in kept]
        return Term(shapes.squeeze(x, dropped) if dropped else x, kept)


def contract_step(terms: Sequence[Term], kept: Collection[Label], stays_sparse: bool) -> Term:
    """Perform one step from `order`: multiply the terms, and sum over labels not in ``kept``."""
    first, *others = sorted(terms, key=lambda one: not one.is_sparse)
    if (
        first.allows_one_pass
        and not others[0].is_sparse
        and not _is_matmul(first, others, kept, stays_sparse)
    ):
        return _contract_in_one_pass(first, others, kept, stays_sparse)
    if len(others) == 2 and _is_masked_matmul(first, others[0], others[1], kept):
        return _masked_matmul(first, others[0], others[1]).summed_to(kept, stays_sparse)
    while others:
        other = others.pop()
        first = _contract_pair(
            first, other, {*kept}.union(*(x.labels for x in others)), stays_sparse
        )
    return first


def _is_matmul(a: Term, others: list[Term], kept: Collection[Label], stays_sparse: bool) -> bool:
    """Return whether the step is a sparse matrix times a dense factor, with a dense result."""
    own, other = {*a.labels}, {*others[0].labels}
    is_matrix = len(own) == 2 and len(others) == 1 and len(own & other) == 1
    return is_matrix and own ^ other == {*kept} and not stays_sparse


def _is_masked_matmul(mask: Term, a: Term, b: Term, kept: Collection[Label]) -> bool:
    """Return whether the step is ``mask * (a @ b)`` for three sparse matrices."""
    are_matrices = all(one.allows_one_pass and len(one.labels) == 2 for one in (mask, a, b))
    return are_matrices and {*kept} <= {*mask.labels} == {*a.labels} ^ {*b.labels}


def _contract_in_one_pass(
    a: Term, dense: list[Term], kept: Collection[Label], stays_sparse: bool
) -> Term:
    """Contract a sparse term with any number of dense ones by `contract_entries`."""
    split = data_of(a.x).sparse_dim  # type: ignore[union-attr]
    is_shared = {*a.labels[split:]} <= {*kept}.union(*(one.labels for one in dense))
    if not is_shared or (stays_sparse and {*a.labels[:split]}.isdisjoint(kept)):
        split = len(a.labels)  # make every axis sparse
    own, blocks = a.labels[:split], a.labels[split:]

    def ordered(labels: Collection[Label]) -> list[Label]:
        return [*(x for x in own if x in labels), *(x for x in labels if x not in own)]

    every = dict.fromkeys(label for one in (a, *dense) for label in one.labels)
    output, orders = ordered([x for x in every if x in kept]), [ordered(x.labels) for x in dense]
    is_on_entries = stays_sparse and any(label in kept for label in own)
    labels = Pass(
        tuple(own), tuple(blocks), tuple(map(tuple, orders)), tuple(output), is_on_entries
    )
    return Term(contract_entries(a.x, [*map(Term.arranged, dense, orders)], labels), output)


def _masked_matmul(mask: Term, a: Term, b: Term) -> Term:
    """Return ``mask * (a @ b)``, computing the product only at the mask's entries."""
    row, column = mask.labels
    a, b = (a, b) if row in a.labels else (b, a)
    (inner,) = {*a.labels} & {*b.labels}
    product = matrices.masked_matmul(a.arranged([row, inner]), b.arranged([inner, column]), mask.x)
    return Term(arithmetic.multiply(mask.x, product), mask.labels)


def _contract_pair(a: Term, b: Term, needed: set[Label], stays_sparse: bool) -> Term:
    """Contract two terms by an element-wise product, `tensordot` or a batched `matmul`."""
    shared = [label for label in a.labels if label in b.labels]
    rows, cols = ([label for label in one.labels if label not in shared] for one in (a, b))
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    if not inner or not (rows or cols):
        cells = arithmetic.multiply(a.arranged(a.labels + cols), b.arranged(a.labels + cols))
        return Term(cells, a.labels + cols).summed_to(needed, stays_sparse)
    if not batch:
        pairs = a.axes_of(inner), b.axes_of(inner)
        return Term(contractions.tensordot(a.x, b.x, pairs), rows + cols)
    stack = matrices.matmul(a.merged(batch, rows, inner), b.merged(batch, inner, cols))
    return Term(
        shapes.reshape(stack, a.shape_of(batch + rows) + b.shape_of(cols)), batch + rows + cols
    )
