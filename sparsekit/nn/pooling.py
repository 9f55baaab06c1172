"""The sparse max pooling layer."""

from typing import TYPE_CHECKING, Literal

from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer
from sparsekit.ops.neural.pooling import max_pool3d, max_pool3d_mask
from sparsekit.ops.neural.sites import as_margins, per_axis
from sparsekit.storage.annotations import Integers, Padding
from sparsekit.tensor.sparse import COOTensor


class MaxPool3D(Layer):
    """Apply `max_pool3d`. ``return_mask`` adds a second result, as in `adaptive_max_pool3d`.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0], [1], [1], [1]], [[-4.0]], (1, 4, 4, 4, 1))
    >>> MaxPool3D(2)(x).shape
    (1, 2, 2, 2, 1)
    """

    @public
    def __init__(
        self,
        kernel_size: Integers,
        stride: Integers | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: Literal["NDHWC"] = "NDHWC",
        name: str | None = None,
    ) -> None:
        as_margins(padding, 3)
        self.kernel_size, self.padding = per_axis("kernel_size", kernel_size, 3), padding
        self.stride = self.kernel_size if stride is None else per_axis("stride", stride, 3)
        self.return_mask, self.ceil_mode = return_mask, ceil_mode

    def forward(self, x: COOTensor) -> COOTensor | tuple[COOTensor, COOTensor]:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        result: COOTensor = max_pool3d(x, *window)
        return (result, max_pool3d_mask(x, *window)) if self.return_mask else result

    if TYPE_CHECKING:
        __call__ = forward
