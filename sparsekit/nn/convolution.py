"""Sparse convolution layers."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer, is_wanted, parameter, require_weight
from sparsekit.ops.create import seeding
from sparsekit.ops.neural import convolution
from sparsekit.ops.neural.rulebook import check_groups
from sparsekit.ops.neural.sites import FORMATS, Geometry, as_margins, check_format, per_axis
from sparsekit.ops.neural.transposed import conv_transpose
from sparsekit.tensor.sparse import COOTensor


class _Convolution(Layer):
    """The parameters and checks that all convolution layers share."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: int,
        padding_mode: str,
        weight_attr: Any,
        bias_attr: Any,
        data_format: str,
    ) -> None:
        check_groups(groups)
        check_format(data_format, self._rank)
        as_margins(padding, self._rank)
        if padding_mode != "zeros":
            raise ValueError(f"padding_mode must be 'zeros', not {padding_mode!r}")
        require_weight(weight_attr)
        (self.in_channels,) = per_axis("in_channels", in_channels, 1)
        (self.out_channels,) = per_axis("out_channels", out_channels, 1)
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.padding, self.data_format = padding, data_format
        shape = (*self.kernel_size, self.in_channels, self.out_channels)
        deviation = math.sqrt(2 / math.prod(shape[:-1]))
        self.weight = parameter(seeding.generator().normal(0, deviation, shape))
        self.bias = parameter(np.zeros(shape[-1])) if is_wanted("bias_attr", bias_attr) else None

    def forward(self, x: COOTensor) -> COOTensor:
        function = type(self)._function
        window = self.stride, self.padding, self.dilation
        return cast(COOTensor, function(x, self.weight, self.bias, *window))

    if TYPE_CHECKING:
        __call__ = forward


def _check_backend(backend: str | None) -> None:
    if backend not in (None, "igemm"):
        raise ValueError(f"backend must be None or 'igemm', not {backend!r}")


class Conv3D(_Convolution):
    """Apply `conv3d` with a trained ``weight`` and, unless ``bias_attr=False``, a ``bias``.

    The weight starts normal with variance ``2 / (in_channels * kernel cells)``, the bias at zero.

    Examples
    --------
    >>> Conv3D(4, 8, kernel_size=3).weight.shape
    (3, 3, 3, 4, 8)
    """

    _rank, _function = 3, convolution.conv3d

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, padding_mode, weight_attr, bias_attr, data_format)


class Conv2D(_Convolution):
    """Apply `conv2d`, with the parameters of `Conv3D` for two spatial axes.

    Examples
    --------
    >>> Conv2D(4, 8, kernel_size=3).weight.shape
    (3, 3, 4, 8)
    """

    _rank, _function = 2, convolution.conv2d

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, padding_mode, weight_attr, bias_attr, data_format)


class SubmConv3D(_Convolution):
    """Apply `subm_conv3d` with the parameters of `Conv3D`. ``key`` and ``backend`` are ignored.

    Examples
    --------
    >>> SubmConv3D(4, 8, kernel_size=3).weight.shape
    (3, 3, 3, 4, 8)
    """

    _rank, _function = 3, convolution.subm_conv3d

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        backend: str | None = None,
    ) -> None:
        _check_backend(backend)
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, padding_mode, weight_attr, bias_attr, data_format)


class SubmConv2D(_Convolution):
    """Apply `subm_conv2d`, with the parameters of `SubmConv3D` for two spatial axes.

    Examples
    --------
    >>> SubmConv2D(4, 8, kernel_size=3).weight.shape
    (3, 3, 4, 8)
    """

    _rank, _function = 2, convolution.subm_conv2d

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
        backend: str | None = None,
    ) -> None:
        _check_backend(backend)
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, padding_mode, weight_attr, bias_attr, data_format)


class _TransposedConvolution(_Convolution):
    """The implementation of the transposed convolutions, for any number of spatial axes."""

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        data_format = FORMATS[self._rank] if data_format is None else data_format
        super().__init__(*geometry, groups, "zeros", weight_attr, bias_attr, data_format)
        self.output_padding = per_axis("output_padding", output_padding, self._rank, least=0)
        if any(map(operator.ge, self.output_padding, self.stride)):
            raise ValueError(f"output_padding {output_padding} must be less than stride {stride}")

    def forward(
        self, x: COOTensor, output_size: Any = None, *, sites: COOTensor | None = None
    ) -> COOTensor:
        with errors_named(type(self).__name__):
            if output_size is not None and (
                sites is not None or isinstance(output_size, COOTensor)
            ):
                raise ValueError("pass an earlier tensor as sites=, and then no output_size")
            geometry = self.stride, self.padding, self.dilation, self.output_padding, output_size
            return cast(
                COOTensor, conv_transpose(x, self.weight, Geometry(*geometry), self.bias, sites)
            )

    if TYPE_CHECKING:
        __call__ = forward


class Conv3DTranspose(_TransposedConvolution):
    """Apply the transpose of a `Conv3D` of the same geometry, with a trained weight and bias.

    The weight has shape (*kernel, in_channels, out_channels). ``layer(x)`` has a site wherever the
    kernel reaches, on a grid that ``output_padding`` or the call's ``output_size`` may lengthen.
    ``layer(x, sites=earlier)`` has the sites of that tensor instead, as a U-Net needs, and reuses
    the table of the convolution that came from it.

    Examples
    --------
    >>> fine = sk.sparse_coo_tensor([[0], [1], [4], [2]], [[1.0]], (1, 6, 6, 6, 1))
    >>> coarse, up = Conv3D(1, 8, 2, stride=2)(fine), Conv3DTranspose(8, 4, 2, stride=2)
    >>> up(coarse).nnz(), up(coarse, sites=fine).nnz()
    (8, 1)
    """

    _rank = 3


class Conv2DTranspose(_TransposedConvolution):
    """Apply a transposed convolution, as `Conv3DTranspose` does, over two spatial axes.

    Examples
    --------
    >>> Conv2DTranspose(4, 8, kernel_size=3).weight.shape
    (3, 3, 4, 8)
    """

    _rank = 2
