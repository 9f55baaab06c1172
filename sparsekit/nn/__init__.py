"""Layers for graph and point-cloud networks."""

from sparsekit.nn.layer import Layer

__all__ = ["Layer"]
