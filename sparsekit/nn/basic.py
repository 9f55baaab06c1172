"""Activations, dropout, the linear layer and the container that chains layers."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer, ParameterAttr, is_wanted, parameter, require_weight
from sparsekit.ops.arguments import as_integers
from sparsekit.ops.create import seeding
from sparsekit.ops.elementwise.arithmetic import add
from sparsekit.ops.neural.activations import leaky_relu, relu, relu6, softmax
from sparsekit.ops.neural.dropout import as_rate, dropout
from sparsekit.ops.neural.sites import per_axis
from sparsekit.ops.products.matrices import matmul
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Array
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.likes import TensorLike
from sparsekit.tensor.sparse import COOTensor, SparseTensor

T = TypeVar("T", bound=Tensor | Array)


class ReLU(Layer):
    """Apply `functional.relu`.

    Examples
    --------
    >>> sk.nn.ReLU()(np.array([-1.0, 2.0]))
    array([0., 2.])
    """

    @public
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def forward(self, x: T) -> T:
        return cast(T, relu(x))

    if TYPE_CHECKING:
        __call__ = forward


class ReLU6(Layer):
    """Apply `functional.relu6`.

    Examples
    --------
    >>> sk.nn.ReLU6()(np.array([-1.0, 7.0]))
    array([0., 6.])
    """

    @public
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def forward(self, x: T) -> T:
        return cast(T, relu6(x))

    if TYPE_CHECKING:
        __call__ = forward


class LeakyReLU(Layer):
    """Apply `functional.leaky_relu`.

    Examples
    --------
    >>> sk.nn.LeakyReLU(0.5)(np.array([-1.0, 2.0]))
    array([-0.5,  2. ])
    """

    @public
    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        self.negative_slope, self.name = negative_slope, name

    def forward(self, x: T) -> T:
        return cast(T, leaky_relu(x, self.negative_slope))

    if TYPE_CHECKING:
        __call__ = forward


class Softmax(Layer):
    """Apply `functional.softmax`.

    Examples
    --------
    >>> sk.nn.Softmax()(np.array([3.0, 3.0]))
    array([0.5, 0.5])
    """

    @public
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        self.axis, self.name = axis, name

    def forward(self, x: T) -> T:
        return cast(T, softmax(x, self.axis))

    if TYPE_CHECKING:
        __call__ = forward


class Dropout(Layer):
    """Apply `functional.dropout`, which drops values only in training mode.

    Examples
    --------
    >>> sk.nn.Dropout(0.9).eval()(np.ones(3))
    array([1., 1., 1.])
    """

    @public
    def __init__(
        self,
        p: float = 0.5,
        axis: Axes | None = None,
        mode: Literal["upscale_in_train", "downscale_in_infer"] = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        if axis is not None:
            as_integers(axis, "axis")
        self.p, self.axis, self.mode, self.name = as_rate(p), axis, mode, name

    def forward(self, x: T) -> T:
        return cast(T, dropout(x, self.p, self.axis, self.training, self.mode))

    if TYPE_CHECKING:
        __call__ = forward


class Linear(Layer):
    """Compute ``x @ weight + bias``. The input may be sparse; the result is dense.

    With ``keep_sparse=True``, a tensor of sites, whose last axis is dense, keeps its pattern: only
    the sites are computed, and only they get the bias.

    ``weight``, of shape (in_features, out_features), starts uniform as in Glorot and Bengio (2010).
    ``bias`` starts at zero, and is left out with ``bias_attr=False``. Both are float32.

    Examples
    --------
    >>> sk.nn.Linear(3, 2)(sk.eye(4, 3)).shape
    (4, 2)
    """

    keep_sparse = False  # for layers pickled before this attribute existed

    @public
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        name: str | None = None,
        *,
        keep_sparse: bool = False,
    ) -> None:
        require_weight(weight_attr)
        self.keep_sparse = keep_sparse
        (self.in_features,) = per_axis("in_features", in_features, 1, least=0)
        (self.out_features,) = per_axis("out_features", out_features, 1, least=0)
        self.name, shape = name, (self.in_features, self.out_features)
        limit = math.sqrt(6 / (sum(shape) or 1))
        self.weight = parameter(seeding.generator().uniform(-limit, limit, shape))
        self.bias = parameter(np.zeros(shape[1])) if is_wanted("bias_attr", bias_attr) else None

    @overload
    def forward(self, x: COOTensor) -> Any: ...
    @overload
    def forward(self, x: TensorLike) -> DenseTensor: ...
    def forward(self, x: Any) -> Any:
        if not (self.keep_sparse and isinstance(x, SparseTensor)):
            return self._affine(x)
        with errors_named("Linear"):
            if not x.dense_dim() or x.shape[-1] != self.in_features:
                raise ValueError(
                    f"keep_sparse=True needs a tensor whose last axis is dense and has length "
                    f"{self.in_features}, but shape {x.shape} has {x.dense_dim()} dense axes; "
                    "build it from values of shape (sites, channels)"
                )
            x._storage.coalesced.require_zero_fill()
        sites = x.coalesce()
        return sites.with_values(self._affine(sites.values()))

    def _affine(self, x: Any) -> Any:
        product = matmul(x, self.weight)
        return product if self.bias is None else add(product, self.bias)

    if TYPE_CHECKING:
        __call__ = forward


class Sequential(Layer):
    """Run layers one after another. They are named "0", "1", ..., or by (name, layer) pairs.

    Examples
    --------
    >>> list(sk.nn.Sequential(sk.nn.Linear(3, 2), sk.nn.ReLU()).state_dict())
    ['0.weight', '0.bias']
    """

    @public
    def __init__(self, *layers: Layer | tuple[str, Layer]) -> None:
        for at, item in enumerate(layers):
            is_pair = isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)
            name, layer = item if is_pair else (str(at), item)  # type: ignore[misc]
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"item {at} must be a Layer or a (name, Layer) pair, not {type(layer).__name__}"
                )
            if hasattr(self, name) or "." in name:
                raise ValueError(f"the name {name!r} is taken or has a dot; change it")
            setattr(self, name, layer)

    def __iter__(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | str | slice) -> Layer:
        if isinstance(index, slice):
            return Sequential(*[*self.named_children()][index])
        return dict(self.named_children())[index] if isinstance(index, str) else [*self][index]

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x
