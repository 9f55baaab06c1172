"""What may be passed for a tensor, as type checkers see it."""

from typing import TypeAlias

from sparsekit.storage.annotations import NestedSequence
from sparsekit.storage.annotations import Number as Number
from sparsekit.storage.annotations import SciPySparse as SciPySparse
from sparsekit.storage.arrays import Array
from sparsekit.tensor.base import Tensor

ArrayLike: TypeAlias = Array | NestedSequence
TensorLike: TypeAlias = Tensor | SciPySparse | ArrayLike | Number
