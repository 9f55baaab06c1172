"""Sparse convolution layers."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer, ParameterAttr, is_wanted, parameter, require_weight
from sparsekit.ops.create import seeding
from sparsekit.ops.neural import convolution
from sparsekit.ops.neural.rulebook import check_groups
from sparsekit.ops.neural.sites import FORMATS, Geometry, as_margins, check_format, per_axis
from sparsekit.ops.neural.transposed import conv_transpose
from sparsekit.storage.annotations import Integers, Padding
from sparsekit.tensor.sparse import COOTensor

DataFormat: TypeAlias = Literal["NHWC", "NDHWC"]


class _Convolution(Layer):
    """The parameters and checks that all convolution layers share."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]
    _left_out_of_repr = ("data_format",)  # it has only one valid value

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: Padding = 0,
        dilation: Integers = 1,
        groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros",
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        data_format: DataFormat | None = None,
    ) -> None:
        check_groups(groups)
        if data_format is not None:
            check_format(data_format, self._rank)
        as_margins(padding, self._rank)
        require_weight(weight_attr)
        (self.in_channels,) = per_axis("in_channels", in_channels, 1)
        (self.out_channels,) = per_axis("out_channels", out_channels, 1)
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.padding, self.data_format = padding, FORMATS[self._rank]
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


class _SubmanifoldConvolution(_Convolution):
    """A convolution that also accepts, and ignores, Paddle's ``key`` and ``backend``."""

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: Padding = 0,
        dilation: Integers = 1,
        groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros",
        key: str | None = None,
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        data_format: DataFormat | None = None,
        backend: Literal["igemm"] | None = None,
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, padding_mode, weight_attr, bias_attr, data_format)


class Conv3D(_Convolution):
    """Apply `conv3d` with a trained ``weight`` and, unless ``bias_attr=False``, a ``bias``.

    The weight starts normal with variance ``2 / (in_channels * kernel cells)``, the bias at zero.

    Examples
    --------
    >>> Conv3D(4, 8, kernel_size=3).weight.shape
    (3, 3, 3, 4, 8)
    """

    _rank, _function = 3, convolution.conv3d


class Conv2D(_Convolution):
    """Apply `conv2d`, with the parameters of `Conv3D` for two spatial axes.

    Examples
    --------
    >>> Conv2D(4, 8, kernel_size=3).weight.shape
    (3, 3, 4, 8)
    """

    _rank, _function = 2, convolution.conv2d


class SubmConv3D(_SubmanifoldConvolution):
    """Apply `subm_conv3d` with the parameters of `Conv3D`. ``key`` and ``backend`` are ignored.

    Examples
    --------
    >>> SubmConv3D(4, 8, kernel_size=3).weight.shape
    (3, 3, 3, 4, 8)
    """

    _rank, _function = 3, convolution.subm_conv3d


class SubmConv2D(_SubmanifoldConvolution):
    """Apply `subm_conv2d`, with the parameters of `SubmConv3D` for two spatial axes.

    Examples
    --------
    >>> SubmConv2D(4, 8, kernel_size=3).weight.shape
    (3, 3, 4, 8)
    """

    _rank, _function = 2, convolution.subm_conv2d


class _TransposedConvolution(_Convolution):
    """The implementation of the transposed convolutions, for any number of spatial axes."""

    @public
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        padding: Padding = 0,
        output_padding: Integers = 0,
        dilation: Integers = 1,
        groups: int = 1,
        weight_attr: ParameterAttr = None,
        bias_attr: ParameterAttr = None,
        data_format: DataFormat | None = None,
    ) -> None:
        geometry = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, "zeros", weight_attr, bias_attr, data_format)
        self.output_padding = per_axis("output_padding", output_padding, self._rank, least=0)
        if any(map(operator.ge, self.output_padding, self.stride)):
            raise ValueError(f"output_padding {output_padding} must be less than stride {stride}")

    def forward(
        self, x: COOTensor, output_size: Integers | None = None, *, sites: COOTensor | None = None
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
