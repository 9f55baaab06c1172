"""What a file's header says of the tensor in it."""

from typing import Any, NamedTuple

from sparsekit.storage.arrays import DType, Shape


class Summary(NamedTuple):
    shape: Shape
    dtype: DType
    layout: str
    fill: Any = 0
