"""What a file's header says of the tensor in it."""

from typing import NamedTuple

from sparsekit.storage.annotations import Number
from sparsekit.storage.arrays import DType, Shape


class Summary(NamedTuple):
    shape: Shape
    dtype: DType
    layout: str
    fill: Number = 0
