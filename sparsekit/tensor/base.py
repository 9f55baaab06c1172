"""What dense and sparse tensors have in common: attributes, operators and methods."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import sparsekit.autograd.rules  # noqa: F401  (importing registers them)
from sparsekit.autograd import tape
from sparsekit.autograd.operands import is_operand
from sparsekit.ops import (
    arithmetic,
    axes,
    bits,
    choice,
    conversion,
    logic,
    parts,
    powers,
    products,
    trigonometry,
)
from sparsekit.storage.arrays import Array, DType, Shape
from sparsekit.storage.places import CPU, GPU
from sparsekit.tensor import numpy_calls, pickling

Operator = Callable[[Any, Any], Any]


def _forward(op: Operator) -> Operator:
    return lambda self, other: op(self, other) if is_operand(other) else NotImplemented


def _reflected(op: Operator) -> Operator:
    return lambda self, other: op(other, self) if is_operand(other) else NotImplemented


class Tensor(tape.Tensor):
    """The base of `DenseTensor` and `SparseTensor`. Ops that take a tensor first are methods."""

    __slots__ = ()
    layout: ClassVar[str]

    add = arithmetic.add
    divide = arithmetic.divide
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    multiply = arithmetic.multiply
    subtract = arithmetic.subtract
    clip = choice.clip
    mask_as = choice.mask_as
    nan_to_num = choice.nan_to_num
    where = choice.where
    cast = conversion.cast
    allclose = logic.allclose
    equal = logic.equal
    greater = logic.greater
    greater_equal = logic.greater_equal
    greater_than = logic.greater_than
    isfinite = logic.isfinite
    isinf = logic.isinf
    isnan = logic.isnan
    less = logic.less
    less_equal = logic.less_equal
    less_than = logic.less_than
    logical_and = logic.logical_and
    logical_not = logic.logical_not
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    not_equal = logic.not_equal
    abs = parts.abs
    angle = parts.angle
    ceil = parts.ceil
    conj = parts.conj
    floor = parts.floor
    imag = parts.imag
    neg = parts.neg
    real = parts.real
    round = parts.round
    sign = parts.sign
    trunc = parts.trunc
    exp = powers.exp
    expm1 = powers.expm1
    log = powers.log
    log1p = powers.log1p
    pow = powers.pow
    sqrt = powers.sqrt
    square = powers.square
    addmm = products.addmm
    masked_matmul = products.masked_matmul
    matmul = products.matmul
    mv = products.mv
    is_same_shape = axes.is_same_shape
    transpose = axes.transpose
    acos = trigonometry.acos
    acosh = trigonometry.acosh
    asin = trigonometry.asin
    asinh = trigonometry.asinh
    atan = trigonometry.atan
    atanh = trigonometry.atanh
    cos = trigonometry.cos
    cosh = trigonometry.cosh
    deg2rad = trigonometry.deg2rad
    rad2deg = trigonometry.rad2deg
    sin = trigonometry.sin
    sinh = trigonometry.sinh
    tan = trigonometry.tan
    tanh = trigonometry.tanh

    __add__, __radd__ = _forward(add), _reflected(add)
    __sub__, __rsub__ = _forward(subtract), _reflected(subtract)
    __mul__, __rmul__ = _forward(multiply), _reflected(multiply)
    __truediv__, __rtruediv__ = _forward(divide), _reflected(divide)
    __pow__, __rpow__ = _forward(pow), _reflected(pow)
    __matmul__, __rmatmul__ = _forward(matmul), _reflected(matmul)
    __and__, __rand__ = _forward(bits.bitwise_and), _reflected(bits.bitwise_and)
    __or__, __ror__ = _forward(bits.bitwise_or), _reflected(bits.bitwise_or)
    __xor__, __rxor__ = _forward(bits.bitwise_xor), _reflected(bits.bitwise_xor)
    __eq__, __ne__ = _forward(equal), _forward(not_equal)
    __lt__, __le__ = _forward(less), _forward(less_equal)
    __gt__, __ge__ = _forward(greater), _forward(greater_equal)
    __neg__, __abs__, __invert__ = neg, abs, bits.bitwise_not
    __hash__ = object.__hash__

    __array_ufunc__ = numpy_calls.call_ufunc
    __array_function__ = numpy_calls.call_function
    __reduce__ = pickling.reduce

    def __pos__(self) -> Any:
        return conversion.cast(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a tensor of shape {self.shape} is ambiguous; only a tensor "
                "with one cell has one"
            )
        return bool(self.to_numpy())

    @property
    def shape(self) -> Shape:
        lengths: Shape = self._record.shape
        return lengths

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells, stored or not."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> DType:
        dtype: DType = self._record.dtype
        return dtype

    @property
    def place(self) -> str:
        """Where the values are: "cpu" or "gpu"."""
        return self._place

    @property
    def T(self) -> Self:
        """The tensor with its axes reversed."""
        transposed: Self = self.transpose()
        return transposed

    def astype(self, dtype: Any) -> Self:
        """The tensor with values of another dtype; see `cast`."""
        converted: Self = conversion.cast(self, value_dtype=dtype)
        return converted

    def to(self, place: str) -> Self:
        """The tensor on "cpu" or "gpu". Its values are copied only if they are elsewhere."""
        placed: Self = conversion.to_place(self, place)
        return placed

    def cpu(self) -> Self:
        """``to("cpu")``."""
        return self.to(CPU)

    def cuda(self) -> Self:
        """``to("gpu")``."""
        return self.to(GPU)

    to_dense = conversion.to_dense

    def to_numpy(self) -> Array:
        """Every cell, as an ndarray."""
        raise NotImplementedError

    def is_dense(self) -> bool:
        return self.layout == "dense"

    def is_sparse(self) -> bool:
        return self.layout != "dense"

    def is_sparse_coo(self) -> bool:
        return self.layout == "coo"

    def is_sparse_csr(self) -> bool:
        return self.layout == "csr"

    def sparse_dim(self) -> int:
        """The number of sparse axes; 2 for CSR, batched or not."""
        raise NotImplementedError

    def dense_dim(self) -> int:
        """The number of dense axes, which follow the sparse ones."""
        raise NotImplementedError

    def _host_record(self, action: str) -> Any:
        if self._place != CPU:
            raise TypeError(f"{action}: the tensor is on the {self._place}; call cpu() first")
        return self._record

    def _remarks(self) -> str:
        """The end of a repr."""
        place = "" if self._place == CPU else f", place={self._place!r}"
        return place + ("" if self.stop_gradient else ", stop_gradient=False")
