"""``x.at[index]``: updates that return a new tensor."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from sparsekit.dispatch.errors import errors_named
from sparsekit.ops.index import indexing
from sparsekit.storage.annotations import IndexLike, OperandLike

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, eq=False)
class Cells(Generic[T]):
    """The cells of ``tensor`` that ``index`` selects."""

    tensor: T
    index: IndexLike

    @errors_named("at[].set")
    def set(self, value: OperandLike) -> T:
        """Return a new tensor with ``value`` in these cells. For a repeated cell, the last wins."""
        return indexing.set_at(self.tensor, self.index, value)

    @errors_named("at[].add")
    def add(self, value: OperandLike) -> T:
        """Return a new tensor with ``value`` added to these cells, once for each repeat."""
        return indexing.add_at(self.tensor, self.index, value)


@dataclass(frozen=True, eq=False)
class At(Generic[T]):
    """The value of ``x.at``. Indexing it selects the `Cells` to update."""

    tensor: T

    __iter__ = None  # Python would otherwise iterate by calling `__getitem__` for ever

    def __getitem__(self, index: IndexLike) -> Cells[T]:
        return Cells(self.tensor, index)
