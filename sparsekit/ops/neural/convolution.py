"""Convolutions of sites: the stored cells of a channels-last hybrid COO tensor."""

from typing import Literal

from sparsekit.dispatch.op import neural_op
from sparsekit.dispatch.operands import DenseOperand, SparseOperand
from sparsekit.dispatch.results import NewCoo
from sparsekit.ops.neural.rulebook import (
    apply_rulebook,
    check_operands,
    regular_rulebook,
    submanifold_rulebook,
)
from sparsekit.storage.annotations import Integers, Padding


@neural_op()
def conv3d(
    x: SparseOperand,
    weight: DenseOperand,
    bias: DenseOperand | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: Literal["NDHWC"] = "NDHWC",
    name: str | None = None,
) -> NewCoo:
    """Cross-correlate sites with a kernel. The result has a site wherever the window meets one.

    Parameters
    ----------
    x : COOTensor, shape (N, D, H, W, C), with four sparse axes
    weight : dense, shape (kD, kH, kW, C, output channels)
    bias : dense, shape (output channels,), optional
        Added to the result's sites only.
    stride, dilation : int, or one for each axis
    padding : int, one for each axis, (before, after) for each axis, 'SAME' or 'VALID'

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0], [1], [1], [1]], [[2.0]], (1, 9, 9, 9, 1))
    >>> y = conv3d(x, np.ones((3, 3, 3, 1, 4)), stride=2, padding=1)
    >>> y.shape, y.nnz()
    ((1, 5, 5, 5, 4), 8)
    """
    check_operands(3, x, weight, bias, groups)
    rulebook = regular_rulebook(x.pattern, weight.shape[:-2], stride, padding, dilation)
    return apply_rulebook(rulebook, x, weight, bias)


@neural_op()
def conv2d(
    x: SparseOperand,
    weight: DenseOperand,
    bias: DenseOperand | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: Literal["NHWC"] = "NHWC",
    name: str | None = None,
) -> NewCoo:
    """Apply `conv3d` to ``x`` of shape (N, H, W, C), with ``weight`` of (kH, kW, C, outputs).

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0], [0], [1]], [[10.0]], (1, 1, 3, 1))
    >>> conv2d(x, np.array([1.0, 2.0]).reshape(1, 2, 1, 1)).to_numpy().ravel()
    array([20., 10.])
    """
    check_operands(2, x, weight, bias, groups)
    rulebook = regular_rulebook(x.pattern, weight.shape[:-2], stride, padding, dilation)
    return apply_rulebook(rulebook, x, weight, bias)


@neural_op(aliases=["subm_conv3d_igemm"])
def subm_conv3d(
    x: SparseOperand,
    weight: DenseOperand,
    bias: DenseOperand | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: Literal["NDHWC"] = "NDHWC",
    key: str | None = None,
    name: str | None = None,
) -> NewCoo:
    """Compute `conv3d` at the sites of ``x`` only, so that they do not spread.

    Tap ``k // 2`` of each axis lies on the site. As in Paddle, ``stride`` and ``padding`` have no
    effect. Nor has ``key``: calls on one pattern always share their table of neighbours.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0, 0], [1, 1], [1, 1], [1, 2]], [[2.0], [3.0]], (1, 9, 9, 9, 1))
    >>> subm_conv3d(x, np.ones((3, 3, 3, 1, 1))).values().numpy()
    array([[5.],
           [5.]])
    """
    check_operands(3, x, weight, bias, groups)
    rulebook = submanifold_rulebook(x.pattern, weight.shape[:-2], stride, padding, dilation)
    return apply_rulebook(rulebook, x, weight, bias)


@neural_op(aliases=["subm_conv2d_igemm"])
def subm_conv2d(
    x: SparseOperand,
    weight: DenseOperand,
    bias: DenseOperand | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    data_format: Literal["NHWC"] = "NHWC",
    key: str | None = None,
    name: str | None = None,
) -> NewCoo:
    """Apply `subm_conv3d` to ``x`` of shape (N, H, W, C), with ``weight`` as for `conv2d`.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0, 0], [0, 0], [0, 1]], [[2.0], [3.0]], (1, 1, 3, 1))
    >>> subm_conv2d(x, np.ones((3, 3, 1, 1))).to_numpy().ravel()
    array([5., 5., 0.])
    """
    check_operands(2, x, weight, bias, groups)
    rulebook = submanifold_rulebook(x.pattern, weight.shape[:-2], stride, padding, dilation)
    return apply_rulebook(rulebook, x, weight, bias)
