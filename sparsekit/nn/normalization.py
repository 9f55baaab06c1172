"""Batch normalisation layers for sparse tensors."""

from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer, ParameterAttr, is_wanted, parameter
from sparsekit.ops.neural.normalization import batch_norm, site_statistics
from sparsekit.ops.neural.sites import per_axis
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.sparse import COOTensor


class BatchNorm(Layer):
    """Normalise each channel over the stored sites, then scale by ``weight`` and add ``bias``.

    Training uses the batch's mean and biased variance, and moves the buffers ``_mean`` and
    ``_variance`` towards them by ``1 - momentum``. After `eval` the buffers are used instead.
    ``use_global_stats`` True or False makes that choice for both modes.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0, 0], [0, 0], [0, 2]], [[1.0], [5.0]], (1, 1, 3, 1))
    >>> BatchNorm(1, epsilon=0, data_format="NHWC")(x).to_numpy().ravel()
    array([-1.,  0.,  1.])
    """

    _ranks: ClassVar[dict[str, int | None]] = {"NDHWC": 3, "NHWC": 2}
    _mean: DenseTensor
    _variance: DenseTensor

    @public
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        if data_format not in self._ranks:
            raise ValueError(f"data_format must be one of {[*self._ranks]}, not {data_format!r}")
        momentum, epsilon = float(momentum), float(epsilon)
        if not (0 <= momentum <= 1 and epsilon >= 0):
            raise ValueError(
                f"momentum must be from 0 to 1 and epsilon at least 0, not {momentum} and {epsilon}"
            )
        (self.num_features,) = shape = per_axis("num_features", num_features, 1)
        self.momentum, self.epsilon = momentum, epsilon
        self.data_format, self.use_global_stats = data_format, use_global_stats
        self.weight = parameter(np.ones(shape)) if is_wanted("weight_attr", weight_attr) else None
        self.bias = parameter(np.zeros(shape)) if is_wanted("bias_attr", bias_attr) else None
        self.register_buffer("_mean", np.zeros(shape, np.float32))
        self.register_buffer("_variance", np.ones(shape, np.float32))

    @errors_named("BatchNorm")
    def forward(self, x: COOTensor) -> COOTensor:
        rank = self._ranks[self.data_format]
        from_batch = self.training if self.use_global_stats is None else not self.use_global_stats
        running = self._mean, self._variance
        used = site_statistics(x, rank) if from_batch else running
        mean, variance = (one.to_numpy() for one in used)
        if len(mean) != self.num_features:
            raise ValueError(f"x has {len(mean)} channels, but num_features is {self.num_features}")
        operands = mean, variance, self.weight, self.bias
        result = batch_norm(x, rank, *operands, epsilon=self.epsilon, from_batch=from_batch)
        if from_batch and self.training and result.nnz():
            for buffer, batch in zip(running, (mean, variance), strict=True):
                buffer[...] = self.momentum * buffer + (1 - self.momentum) * batch
        return cast(COOTensor, result)

    if TYPE_CHECKING:
        __call__ = forward


class SyncBatchNorm(BatchNorm):
    """Normalise as `BatchNorm` does; sparsekit runs in one process, so nothing is synchronised.

    Channels are always last. Paddle's default ``data_format`` takes any number of spatial axes.

    Examples
    --------
    >>> type(SyncBatchNorm.convert_sync_batchnorm(BatchNorm(4))).__name__
    'SyncBatchNorm'
    """

    _ranks: ClassVar[dict[str, int | None]] = {**BatchNorm._ranks, "NCHW": None}

    @public
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Turn every `BatchNorm` in ``layer`` into this class, in place, and return ``layer``."""
        if not isinstance(layer, Layer):
            raise TypeError(f"convert_sync_batchnorm: expected a Layer, not {type(layer).__name__}")
        for one in layer.sublayers(include_self=True):
            if type(one) is BatchNorm:
                one.__class__ = cls  # keeps its state, and its place in every list that holds it
        return layer
