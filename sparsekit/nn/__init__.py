"""Layers for graph and point-cloud networks."""

from sparsekit.nn import functional
from sparsekit.nn.basic import Dropout, LeakyReLU, Linear, ReLU, ReLU6, Sequential, Softmax
from sparsekit.nn.layer import Layer

__all__ = [
    "Dropout",
    "Layer",
    "LeakyReLU",
    "Linear",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Softmax",
    "functional",
]
