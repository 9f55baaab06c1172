"""The functions behind the layers, and those that need no layer."""

from sparsekit.ops.activations import leaky_relu, relu, relu6, softmax
from sparsekit.ops.attention import attention
from sparsekit.ops.dropout import alpha_dropout, dropout
from sparsekit.ops.grids import affine_grid
from sparsekit.ops.losses import cross_entropy

__all__ = [
    "affine_grid",
    "alpha_dropout",
    "attention",
    "cross_entropy",
    "dropout",
    "leaky_relu",
    "relu",
    "relu6",
    "softmax",
]
