"""Contract a sparse operand with any dense ones, in one pass over its entries."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operands, SparseOperand
from sparsekit.dispatch.results import Joined, Same
from sparsekit.ops.products.einsum.formula import Labels
from sparsekit.ops.products.sparse_dense import KEEPING_SITES
from sparsekit.storage.arrays import Array, DType, computed_in, require_entries, require_memory
from sparsekit.storage.cache import PROJECTION
from sparsekit.storage.keys import unique_cells
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.products.contract import Indexed, Target, contract


@dataclass(frozen=True)
class Pass:
    """The labels of the operands and of the result of one pass over a sparse operand's entries.

    ``sparse`` labels the axes of the pattern. In ``factors`` and ``output``, those labels come
    first, in the same order.
    """

    sparse: Labels
    blocks: Labels  # of the dense axes of a hybrid operand
    factors: tuple[Labels, ...]
    output: Labels
    stays_sparse: bool


@op(export=None)
def contract_entries(x: SparseOperand, factors: Operands, labels: Pass) -> Joined:
    """Contract ``x`` with dense factors of the same dtype, in one pass over its entries."""
    layout = Layout(x, factors, labels)
    shape = tuple(layout.lengths[label] for label in labels.output)
    if not labels.stays_sparse:
        require_memory(
            math.prod(shape) * x.dtype.itemsize,
            f"a dense result of shape {shape}",
            KEEPING_SITES
            if labels.blocks
            else "it is sparse if every operand is, as from_dense() makes them",
        )
    pattern, target = layout.output()
    blocks = tuple(layout.lengths[label] for label in target.labels)
    require_entries(target.height * math.prod(blocks) if pattern else 0)
    sums = converted(layout.summed(layout.inputs(), target), x.dtype)
    return sums.reshape(shape) if pattern is None else x.like(pattern, sums)


@op(export=None, gpu=True)
def without_blocks(x: SparseOperand) -> Same:
    """Return ``x`` with every axis sparse, so that each cell of a dense block is an entry."""
    return x.flat


class Layout:
    """Arranges the operands and the result of a pass as the kernel's rows, indexed by entry."""

    def __init__(self, x: Sparse, factors: list[Data], labels: Pass) -> None:
        self._x = x.with_sparse_dim(len(labels.sparse))
        self._factors, self._labels = cast(list[Array], factors), labels
        self._dtype: DType = computed_in(x.dtype)
        self.lengths: dict[Hashable, int] = {
            label: length
            for one, own in zip(
                [x, *factors], [labels.sparse + labels.blocks, *labels.factors], strict=True
            )
            for label, length in zip(own, one.shape, strict=True)
        }

    def target(self, labels: Labels) -> Target:
        """Return the row layout of a dense array with these labels."""
        x, own = self._x, self._labels.sparse
        shape = tuple(n if label in labels else 1 for label, n in zip(own, x.shape, strict=False))
        shared = [label for label in labels if label in own]
        is_sorted = tuple(shared) == own[: len(shared)]
        return Target(math.prod(shape), x.pattern.offsets(shape), labels[len(shared) :], is_sorted)

    def output(self) -> tuple[Pattern | None, Target]:
        """Return the result's pattern, or None if it is dense, and its row layout."""
        own, labels = self._labels.sparse, self._labels.output
        if not self._labels.stays_sparse:
            return None, self.target(labels)
        pattern, axes = self._x.pattern, tuple(at for at, one in enumerate(own) if one in labels)
        slots = None
        if len(axes) < len(own):
            pattern, slots = pattern.derive(
                PROJECTION, lambda: _project(self._x.pattern, axes), axes
            )
        return pattern, Target(pattern.nnz, slots, labels[len(axes) :], axes[-1] == len(axes) - 1)

    def indexed(self, array: Array, target: Target) -> Indexed:
        """Return ``array`` in the working dtype, reshaped to the rows of ``target``."""
        shape = target.height, *(self.lengths[label] for label in target.labels)
        return Indexed(
            array.astype(self._dtype, copy=False).reshape(shape), target.slots, target.labels
        )

    def targets(self) -> list[Target]:
        """Return the row layouts of the sparse operand's values and of each dense factor."""
        return [
            Target(self._x.pattern.nnz, None, self._labels.blocks, True),
            *map(self.target, self._labels.factors),
        ]

    def inputs(self) -> list[Indexed]:
        """Return the sparse operand's values and the dense factors, as the kernel takes them."""
        return [*map(self.indexed, [self._x.values, *self._factors], self.targets())]

    def summed(self, inputs: list[Indexed], target: Target) -> Array:
        """Run the kernel, which sums the products of ``inputs`` into the rows of ``target``."""
        return contract(self._x.pattern.nnz, inputs, target, self.lengths)


def _project(pattern: Pattern, axes: tuple[int, ...]) -> tuple[Pattern, Array]:
    """Return the pattern on ``axes`` alone, and the position in it of each original entry."""
    shape = tuple(pattern.shape[axis] for axis in axes)
    cells, (slots,) = unique_cells(shape, np.take(pattern.coords, axes, 0))
    return Pattern.from_coords(shape, cells), slots
