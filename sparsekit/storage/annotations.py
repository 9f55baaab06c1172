"""Annotations for the arguments of public functions: what a user may pass, before conversion.

Only `Layout` is enforced at run time, by `sparsekit.dispatch.settings`. The others are checked
where they are converted, as by `as_dtype`.
"""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray


class SciPySparse(Protocol):
    """A SciPy sparse array or matrix."""

    def asformat(self, format: Literal["csr"], /) -> object: ...


class SupportsArray(Protocol):
    """An object with NumPy's array protocol: an ndarray, a tensor, a pandas column and so on."""

    def __array__(self) -> NDArray[Any]: ...


class NestedSequence(Protocol):
    """A list, tuple or other sequence, but not a string, whose ``__contains__`` takes only str."""

    def __len__(self) -> int: ...
    def __contains__(self, value: object, /) -> bool: ...
    def index(self, value: Any, /) -> int: ...


Layout: TypeAlias = Literal["coo", "csr"]
if TYPE_CHECKING:
    Place: TypeAlias = Literal["cpu", "gpu", "gpu:0", "cuda", "cuda:0"]
else:
    Place = str  # `as_place` checks it, and ignores case

DTypeLike: TypeAlias = np.dtype[Any] | type | str
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]  # one or several
ShapeLike: TypeAlias = Integers
Axis: TypeAlias = SupportsIndex
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = Literal["SAME", "VALID", "same", "valid"] | SupportsIndex | Iterable[Integers]
OutputSize: TypeAlias = SupportsIndex | Iterable[SupportsIndex | None]  # None keeps a length
Seed: TypeAlias = (
    int
    | np.integer[Any]
    | Sequence[int]
    | np.random.Generator
    | np.random.BitGenerator
    | np.random.SeedSequence
    | np.random.RandomState
)

Number: TypeAlias = complex | np.number[Any] | np.bool
ArrayLike: TypeAlias = SupportsArray | NestedSequence | Number  # also a fill value
IndexLike: TypeAlias = (
    SupportsIndex | slice | EllipsisType | SupportsArray | NestedSequence | SciPySparse | None
)
OperandLike: TypeAlias = ArrayLike | SciPySparse  # any tensor too, as it has ``__array__``
