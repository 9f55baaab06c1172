"""Reverse-mode automatic differentiation: the graph, the backward pass, and `Variable`.

The backward pass visits the nodes from newest to oldest, which is a reverse topological order.

Inside the graph a gradient is a plain array, shaped like a dense tensor or like the stored values
of a sparse one. If only some rows of a dense tensor were read, its gradient may be sparse data.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, cast, overload

import numpy as np

from sparsekit.dispatch.mode import is_recording
from sparsekit.storage.align import values_at
from sparsekit.storage.annotations import ArrayLike, Place
from sparsekit.storage.arrays import Array, as_array
from sparsekit.storage.places import backend_of, converted, place_of
from sparsekit.storage.sparse import Sparse, SparseBase, Storage, Triplets, coo_of

if TYPE_CHECKING:
    from sparsekit.tensor.dense import DenseTensor
    from sparsekit.tensor.sparse import SparseTensor

Gradient: TypeAlias = Array | SparseBase
Pull = Callable[[Array], Gradient]  # from the gradient of a result to that of one operand

LOCK = threading.Lock()  # guards the gradients of leaves that several threads share
if hasattr(os, "register_at_fork"):  # a forked child must not inherit it locked
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class Node:
    """A tensor's vertex in the graph, with an edge to each operand. A leaf has no edges."""

    __slots__ = ("collects", "edges", "gradient", "serial")
    _serials: ClassVar[Iterator[int]] = itertools.count()

    def __init__(self, edges: Sequence[tuple["Node", Pull]] = ()) -> None:
        self.edges, self.collects = edges, not edges
        self.gradient: Gradient | None = None
        self.serial = next(self._serials)


def backpropagate(seeds: Iterable[tuple[Node, Array]]) -> dict[Node, Gradient]:
    """Return the gradient of each collecting node, given those of some results.

    Nothing is stored in the nodes; `accumulate` does that.
    """
    gradients: dict[Node, Gradient] = {}
    with np.errstate(all="ignore"):
        for root, seed in seeds:
            gradients[root] = _sum(gradients.get(root), seed)
        nodes, unvisited = set(gradients), list(gradients)
        while unvisited:
            parents = {parent for parent, _ in unvisited.pop().edges} - nodes
            nodes |= parents
            unvisited.extend(parents)
        for node in sorted(nodes, key=lambda node: node.serial, reverse=True):  # newest first
            if node.edges:
                gradient = _dense(gradients[node] if node.collects else gradients.pop(node))
                for parent, pull in node.edges:
                    gradients[parent] = _sum(gradients.get(parent), pull(gradient))
    return gradients


def accumulate(gradients: Mapping[Node, Gradient]) -> None:
    """Add each gradient to the one that its node has collected so far."""
    with np.errstate(all="ignore"), LOCK:
        for leaf, gradient in gradients.items():
            is_first = leaf.gradient is None  # it may be shared with another leaf, or the seed
            leaf.gradient = canonical_gradient(_sum(leaf.gradient, gradient), copy=is_first)


def canonical_gradient(gradient: Gradient, copy: bool) -> Gradient:
    """Return a gradient as users get it: contiguous if dense, and coalesced if sparse."""
    if isinstance(gradient, Sparse):
        return gradient.with_values(converted(gradient.values, copy=copy), gradient.fill)
    return (
        gradient.coalesced if isinstance(gradient, SparseBase) else converted(gradient, copy=copy)
    )


def is_tracked(value: object) -> bool:
    """Return whether ``value`` is a tensor that needs a gradient, and recording is on."""
    return isinstance(value, Variable) and value._node is not None and is_recording()


def refuse_tracked(value: object, what: str) -> None:
    """Raise if ``value`` is being recorded, since its gradient would be lost in ``what``."""
    if is_tracked(value):
        raise ValueError(
            f"this tensor needs a gradient, which would be lost in {what}; compute with "
            "sparsekit's ops, such as matmul() and stack(), or detach() the tensor first"
        )


def _sum(total: Gradient | None, gradient: Gradient) -> Gradient:
    """Add two gradients. The sum stays sparse if both are."""
    if total is None:
        return gradient
    if isinstance(total, SparseBase) and isinstance(gradient, SparseBase):
        rows = np.concatenate([total.coords, gradient.coords], axis=1)
        values = np.concatenate([total.values, gradient.values])
        return coo_of(total.shape[:1], rows, values, total.fill, total.index_dtype)
    total = _dense(total)
    return backend_of(total).apply(np.add, total, _dense(gradient))


def _dense(gradient: Gradient) -> Array:
    return gradient.coalesced.to_array() if isinstance(gradient, SparseBase) else gradient


def stored(data: Storage) -> Array:
    """Return the stored values of sparse data, or a dense array itself."""
    return data.values if isinstance(data, SparseBase) else data


class Variable:
    """The base of all tensors: data, and a graph node if gradients flow to it.

    A subclass lists in ``wraps`` the classes of data for which `wrap` creates it.
    """

    # No slot is called ``_data``, which ``np.ma`` would read without asking ``__array__``.
    __slots__ = ("__weakref__", "_node", "_place", "_storage", "_was_leaf")
    _classes: ClassVar[dict[type, type["Variable"]]] = {}

    _storage: Storage
    _node: Node | None
    _place: Place
    _was_leaf: bool  # set when a leaf is frozen, so that a layer still lists it as a parameter

    def __init_subclass__(cls, wraps: Sequence[type] = ()) -> None:
        Variable._classes.update(dict.fromkeys(wraps, cls))

    @property
    def stop_gradient(self) -> bool:
        """False if gradients flow to this tensor. Setting it to False makes a leaf."""
        return self._node is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if stop:
            if self._node is not None and not self._node.edges:
                self._was_leaf = True
            self._node = None
        elif self._node is None:
            if self._storage.dtype.kind not in "fc":
                raise TypeError(
                    f"a tensor of {self._storage.dtype} cannot have a gradient; cast it to a float"
                )
            self._node = Node()

    @property
    def grad(self) -> Self | None:
        """What `backward` has collected for this leaf, or None.

        A sparse leaf's gradient has its layout, its coalesced pattern and a fill of zero. That of
        the weight of an ``Embedding(sparse=True)`` is a COO tensor of the rows that were read. A
        tensor that was computed from others raises ValueError, unless `retain_grads` was called.
        """
        if self._node is not None and not self._node.collects:
            raise ValueError(
                "grad: this tensor was computed from others, so it collects no gradient; call "
                "retain_grads() on it before backward()"
            )
        gradient = self._node.gradient if self._node else None
        if gradient is None:
            return None
        return cast(Self, wrap(as_gradient_of(self._storage, gradient)))

    def retain_grads(self) -> None:
        """Have `backward` collect this tensor's `grad` although it is not a leaf."""
        if self._node is None:
            raise ValueError(
                "retain_grads: no gradient flows to this tensor; set stop_gradient=False on it, or "
                "on one that it is computed from"
            )
        self._node.collects = True

    def clear_grad(self) -> None:
        """Forget the collected gradient."""
        if self._node is not None:
            self._node.gradient = None

    def detach(self) -> Self:
        """Return a tensor that shares this one's data, but through which no gradient flows."""
        return cast(Self, wrap(self._storage))

    def backward(
        self,
        grad: ArrayLike | None = None,
        retain_graph: bool = False,
        *,
        grad_tensor: ArrayLike | None = None,
    ) -> None:
        """Add the gradient of ``sum(grad * self)`` to the `grad` of each leaf behind this tensor.

        ``grad`` has this tensor's shape and place, and is all ones by default. Of a sparse tensor
        only the stored cells count. ``grad_tensor`` is Paddle's name for it. ``retain_graph`` has
        no effect: a graph lasts as long as its result.

        Examples
        --------
        >>> a = sk.sparse_coo_tensor([[0, 1], [1, 0]], [2.0, 3.0], stop_gradient=False)
        >>> (a @ np.array([1.0, 10.0])).backward()
        >>> a.grad.to_numpy()
        array([[ 0., 10.],
               [ 1.,  0.]])
        """
        if not isinstance(retain_graph, int | np.bool_):
            raise TypeError("backward: retain_graph must be True or False")
        if grad is not None and grad_tensor is not None:
            raise TypeError("backward: grad_tensor is another name for grad; pass only one")
        grad = grad_tensor if grad is None else grad
        if self._node is None:
            raise ValueError(
                "backward: no gradient flows to this tensor; compute it, outside no_grad(), from "
                "one that has stop_gradient=False"
            )
        accumulate(backpropagate([(self._node, self._as_output_gradient(grad))]))

    def _as_output_gradient(self, grad: object) -> Array:
        """Check a user's gradient of this tensor, and return it shaped like the stored values."""
        data, values = self._storage, stored(self._storage)
        if grad is None:
            return backend_of(values).full(values.shape, 1, values.dtype)
        try:
            seed = grad._storage if isinstance(grad, Variable) else as_array(grad)
        except (TypeError, ValueError) as error:
            raise type(error)(f"backward: grad: {error}") from None
        if (seed.shape, place_of(seed)) != (data.shape, self._place):
            raise ValueError(
                f"backward: grad has shape {seed.shape} on the {place_of(seed)}, but the tensor "
                f"has shape {data.shape} on the {self._place}"
            )
        if not np.can_cast(seed.dtype, data.dtype, "same_kind"):
            raise TypeError(f"backward: grad is {seed.dtype}, but the tensor is {data.dtype}")
        if isinstance(seed, SparseBase):
            seed = seed.coalesced
        if isinstance(data, SparseBase):
            seed = values_at(seed, data.coalesced)
        elif isinstance(seed, Sparse):
            seed = seed.to_array()
        seed = converted(seed, data.dtype)
        return data.uncoalesced.spread(seed) if isinstance(data, Triplets) else seed


def as_gradient_of(data: Storage, gradient: Gradient) -> Storage:
    """Convert a gradient of the stored values of ``data`` to the data that users see as `grad`."""
    if not isinstance(data, SparseBase) or isinstance(gradient, SparseBase):
        return gradient
    if isinstance(data, Triplets):
        gradient = data.uncoalesced.averaged(gradient)
    return data.coalesced.with_values(gradient, data.dtype.type(0))


@overload
def wrap(data: SparseBase) -> "SparseTensor": ...
@overload
def wrap(data: Array) -> "DenseTensor": ...
def wrap(data: Storage) -> Variable:
    """Return a new tensor that holds ``data``. Data of an unregistered class counts as dense."""
    tensor = object.__new__(Variable._classes.get(type(data)) or Variable._classes[np.ndarray])
    tensor._storage, tensor._node, tensor._place = data, None, place_of(data)
    return tensor
