"""Gradients of the cross-entropy loss."""

import inspect
from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient
from sparsekit.ops import losses as ops
from sparsekit.storage.arrays import Array

_ARGUMENTS = tuple(inspect.signature(ops.CrossEntropy).parameters)


def _terms(grad: Array, call: dict[str, Any]) -> tuple[ops.CrossEntropy, Array]:
    """The forward pass's terms, and the gradient in a shape that broadcasts to its samples."""
    terms = ops.CrossEntropy(**call)
    return terms, grad.reshape(terms.shares.shape) if grad.ndim else grad


def _of_sample_weights(terms: ops.CrossEntropy, grad: Array, reduction: str) -> Array:
    losses = terms.unweighted()
    mean = (terms.shares * losses).sum() if reduction == "mean" else 0
    return grad * (losses - mean) / terms.divisor


@gradient(ops.cross_entropy, "input", _ARGUMENTS)
def _input(grad: Array, **call: Any) -> Array:
    terms, grad = _terms(grad, call)
    targets, mass = terms.targets, terms.summed(terms.targets)
    if call["use_softmax"]:
        return np.where(mass != 0, np.exp(terms.logs) * mass - targets, 0) * (grad * terms.shares)
    return np.where(targets != 0, -targets / call["input"], 0) * (grad * terms.shares)


@gradient(ops.cross_entropy, "label", _ARGUMENTS)
def _label(grad: Array, **call: Any) -> Array:
    terms, grad = _terms(grad, call)
    total = -terms.logs * (grad * terms.shares)
    if call["weight"] is not None:
        total = total + _of_sample_weights(terms, grad, call["reduction"]) * terms.class_weights
    return total * (1 - float(call["label_smoothing"]))


@gradient(ops.cross_entropy, "weight", _ARGUMENTS)
def _weight(grad: Array, **call: Any) -> Array:
    terms, grad = _terms(grad, call)
    return (_of_sample_weights(terms, grad, call["reduction"]) * terms.targets).swapaxes(
        terms.axis, -1
    )
