"""Caches of derived data, which patterns and tensors keep for speed and can always rebuild.

Every kind is listed here, with the most entries of it that one owner keeps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Derived:
    """A kind of derived data, of which one cache keeps at most ``limit`` entries."""

    name: str
    limit: int = 1


# Of a `Pattern`.
OTHER_FORM = Derived("row pointers or coordinates")
TRANSPOSED_PATTERN = Derived("transposed pattern")
EXPANDED_PATTERN = Derived("pattern with dense blocks expanded into entries", 2)
ATTENTION_PATTERN = Derived("pattern with an axis of heads")
FIBRES = Derived("entries grouped along an axis", 2)
PROJECTION = Derived("pattern without the axes that einsum sums over", 2)
SUBMANIFOLD_RULEBOOK = Derived("pairs of neighbouring sites", 4)
RULEBOOK = Derived("pairs of input and output sites", 4)
WINDOWS = Derived("sites of each pooling window", 4)
MASK_FLAGS = Derived("flags of a mask before the cells that hold its fill were dropped", 2)
ORDERING = Derived("ordering that awaits its symbolic factor")
ANALYSIS = Derived("symbolic factor", 2)
# Of either class of pattern.
UPLOADED = Derived("indices as a back end reads them", 8)
ACCESSOR = Derived("indices as an accessor returns them", 4)
# Of an `UncoalescedPattern`.
SORT_ORDER = Derived("sort order and coalesced pattern")
SUM_PLAN = Derived("plan to sum duplicates", 2)
# Of a tensor's data.
COALESCED = Derived("coalesced tensor")
TRANSPOSE = Derived("transposed tensor")
MATERIALISED = Derived("pattern and values of a lazy transpose")
WITHOUT_FALSE = Derived("bool tensor without its stored False")
SOLVER = Derived("factors or preconditioner of linalg.solve")
PRODUCT_PLAN = Derived("plan for products with dense factors")


class Cache(dict[object, Any]):
    """The derived data of one owner, stored under ``(kind, key)``, or ``kind`` if it has no key.

    There is no lock, which a fork could leave held: threads that race each build the value, and
    all get the first one stored.
    """

    __slots__ = ()

    def fetch(self, kind: Derived, build: Callable[[], T], key: object = None) -> T:
        """Return an entry, calling ``build`` if it is missing. Evict the oldest over the limit."""
        slot = kind if key is None else (kind, key)
        found: T | None = self.get(slot)
        if found is not None:
            return found
        built: T = self.setdefault(slot, build())
        if key is not None and len(self) > kind.limit:
            slots = [one for one in list(self) if isinstance(one, tuple) and one[0] is kind]
            for stale in slots[: -kind.limit]:
                self.pop(stale, None)
        return built
