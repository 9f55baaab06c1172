"""Layers for graph and point-cloud networks."""

import sparsekit.tensor as _tensor  # noqa: F401  (first; see `support.loading`)
from sparsekit.nn import functional
from sparsekit.nn.basic import Dropout, LeakyReLU, Linear, ReLU, ReLU6, Sequential, Softmax
from sparsekit.nn.convolution import (
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    SubmConv2D,
    SubmConv3D,
)
from sparsekit.nn.embedding import Embedding
from sparsekit.nn.layer import Layer
from sparsekit.nn.normalization import BatchNorm, SyncBatchNorm
from sparsekit.nn.pooling import MaxPool3D

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "Dropout",
    "Embedding",
    "Layer",
    "LeakyReLU",
    "Linear",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
    "functional",
]
