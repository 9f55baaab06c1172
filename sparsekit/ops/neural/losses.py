"""The cross-entropy loss."""

import operator
from typing import Literal, cast

import numpy as np

from sparsekit.dispatch.op import neural_op
from sparsekit.dispatch.operands import DenseOperand
from sparsekit.dispatch.results import Dense
from sparsekit.ops.arguments import as_axis, as_floats
from sparsekit.storage.arrays import Array, Shape, computed_in
from sparsekit.storage.places import converted


@neural_op()
def cross_entropy(
    input: DenseOperand,
    label: DenseOperand,
    weight: DenseOperand | None = None,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Dense:
    """Return minus the logarithm of the probability that ``softmax(input)`` gives each label.

    Parameters
    ----------
    input : dense, with a score for each class along ``axis``
    label : dense
        Class numbers, shaped like ``input`` without ``axis`` or with length 1 there.
    weight : dense, shape (classes,), optional
        A sample's loss is multiplied by the weight of its label.
    ignore_index : int
        Samples with this label do not count.
    reduction : {"mean", "sum", "none"}
        The mean divides by the samples' total weight, and is 0 if that is.
    soft_label : bool
        If True, ``label`` holds probabilities and has the shape of ``input``.
    axis : int
    use_softmax : bool
        If False, ``input`` holds probabilities already.
    label_smoothing : float, from 0 to 1
        The share of each label that is spread evenly over all classes.

    Examples
    --------
    >>> loss = sk.nn.functional.cross_entropy(sk.to_tensor([[0.0, 0.0], [99.0, 0.0]]), [1, 0])
    >>> round(float(loss), 4)
    0.3466
    """
    options = ignore_index, reduction, soft_label, axis, use_softmax, label_smoothing
    with np.errstate(all="ignore"):
        terms = CrossEntropy(input, label, weight, *options)
        losses = terms.shares * terms.unweighted()
        if reduction != "none":
            losses = np.asarray(losses.sum(dtype=np.float64))
        elif label.ndim < input.ndim:
            losses = losses.squeeze(terms.axis)
    return converted(losses, np.result_type(input.dtype, 1.0))


class CrossEntropy:
    """The intermediate arrays that the loss and its gradients share.

    ``logs`` are the log-probabilities, ``targets`` the smoothed labels, and ``shares`` each
    sample's weight in the result. Per-sample arrays keep the class axis, with length 1.
    """

    def __init__(
        self,
        input: Array,
        label: Array,
        weight: Array | None,
        ignore_index: int,
        reduction: str,
        soft_label: bool,
        axis: int,
        use_softmax: bool,
        label_smoothing: float,
    ) -> None:
        smoothing = float(label_smoothing)
        if not 0 <= smoothing <= 1:
            raise ValueError(f"label_smoothing must be from 0 to 1, not {smoothing}")
        self.axis = axis = as_axis("cross_entropy", axis, input.shape)
        classes, scores = input.shape[axis], as_floats(input, "input")
        if not classes:
            raise ValueError(f"input of shape {input.shape} has no classes along axis {axis}")
        scores = scores.astype(computed_in(scores.dtype), copy=False)
        if use_softmax:
            scores = scores - scores.max(axis, keepdims=True)
            self.logs = scores - np.log(np.exp(scores).sum(axis, keepdims=True))
        else:
            self.logs = np.log(scores)

        if not soft_label:
            targets, counted = _one_hot(label, input.shape, axis, operator.index(ignore_index))
        elif label.shape == input.shape:
            targets, counted = as_floats(label, "label"), np.ones_like(self.summed(scores), bool)
        else:
            raise ValueError(f"a soft label must have shape {input.shape}, not {label.shape}")
        self.targets = targets.astype(scores.dtype)
        if smoothing:
            self.targets = (self.targets * (1 - smoothing) + smoothing / classes) * counted

        weights = counted.astype(scores.dtype)
        if weight is not None:
            if weight.shape != (classes,):
                raise ValueError(f"weight must have shape {(classes,)}, not {weight.shape}")
            self.class_weights = _along(as_floats(weight, "weight"), axis, input.ndim)
            weights = self.summed(self.targets * self.class_weights)
        self.divisor = (float(weights.sum(dtype=np.float64)) or 1.0) if reduction == "mean" else 1.0
        self.shares = weights / self.divisor

    def summed(self, cells: Array) -> Array:
        """Sum over the classes, keeping their axis."""
        return cast(Array, cells.sum(self.axis, keepdims=True))

    def unweighted(self) -> Array:
        """Return each sample's loss. A class with target 0 adds nothing, even at probability 0."""
        return self.summed(np.where(self.targets != 0, -self.targets * self.logs, 0))


def _along(vector: Array, axis: int, rank: int) -> Array:
    """Reshape a vector so that it broadcasts along ``axis`` of an array of ``rank`` axes."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis))


def _one_hot(label: Array, shape: Shape, axis: int, ignore_index: int) -> tuple[Array, Array]:
    """Return the one-hot encoding of the labels, and a flag for each sample that is not ignored."""
    if label.dtype.kind not in "iu":
        raise TypeError(f"label must hold integers, not {label.dtype}; cast it, or set soft_label")
    kept, dropped = (*shape[:axis], 1, *shape[axis + 1 :]), shape[:axis] + shape[axis + 1 :]
    if label.shape not in (kept, dropped):
        raise ValueError(f"label must have shape {dropped} or {kept}, not {label.shape}")
    label = label.reshape(kept)
    counted = label != ignore_index
    invalid = label[counted & ((label < 0) | (label >= shape[axis]))]
    if invalid.size:
        raise ValueError(
            f"label {invalid[0]} is neither a class from 0 to {shape[axis] - 1} nor ignore_index"
        )
    return (label == _along(np.arange(shape[axis]), axis, len(shape))) & counted, counted
