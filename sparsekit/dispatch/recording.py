"""Gradient rules, and how a call of an op becomes a node of the graph.

A rule maps the gradient of an op's result to that of one operand. Its parameters after ``grad`` say
what the tape must keep for it:

- any of the op's own parameters, and ``result``;
- such a name with ``_form`` appended, for just the shape and dtype, or the pattern if it is sparse;
- ``position``, which says which item of a sequence of operands the gradient is for;
- ``output``, which says which item of a tuple of results the gradient is of, and ``outputs``,
  which is all of them.

A rule may return its gradient in the broadcast shape, and in the result's dtype and place; it is
summed, cast and moved afterwards.

An op that is shorthand for a few others needs no rule, only a `decomposition` into them.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsekit.dispatch.memory import Watch
from sparsekit.dispatch.snapshots import snapshot
from sparsekit.dispatch.tape import Gradient, Node, Pull, Variable, stored
from sparsekit.storage.arrays import Array, DType, Shape, padded
from sparsekit.storage.places import converted, moved, place_of
from sparsekit.storage.sparse import SparseBase, Storage, Triplets
from sparsekit.storage.uncoalesced import UncoalescedPattern

Function = TypeVar("Function", bound=Callable[..., Any])


class DenseResultNeeded(Exception):
    """Raised by a rule's check to replace a sparse result by ``dense``: every cell is needed."""

    def __init__(self, dense: Array) -> None:
        self.dense = dense


class Rule(NamedTuple):
    """The gradient rule of one operand: a vector-Jacobian product, and the values it needs."""

    pull: Callable[..., Array]
    needs: tuple[str, ...]
    reads: tuple[str, ...]  # the needs whose values are read, and so must not change
    check: Callable[..., None] | None


# For each op, the rule of each operand, or None if that operand is not differentiable.
RULES: dict[Callable[..., Any], dict[str, Rule | None]] = {}
DECOMPOSITIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def gradient(
    op: Callable[..., Any],
    operand: str,
    needs: Iterable[str] = (),
    check: Callable[..., None] | None = None,
) -> Callable[[Function], Function]:
    """Register the decorated function as the gradient rule of one operand of ``op``.

    A rule that takes ``**kwargs`` lists their names in ``needs``.
    ``check`` is called with the forward call's arguments and result, by name, and may refuse it.
    """

    def register(pull: Function) -> Function:
        names = tuple(needs) or tuple(inspect.signature(pull).parameters)[1:]
        reads = tuple(name for name in names if not name.endswith("_form"))
        RULES.setdefault(op, {})[operand] = Rule(pull, names, reads, check)
        return pull

    return register


def unchanged(op: Callable[..., Any], operand: str) -> None:
    """Register the rule that passes the gradient on as it is."""
    gradient(op, operand)(lambda grad: grad)


def non_differentiable(op: Callable[..., Any], *operands: str) -> None:
    """Declare that no gradient flows to these operands, as for an index or a comparison."""
    RULES.setdefault(op, {}).update(dict.fromkeys(operands))


def refused(op: Callable[..., Any], operand: str) -> None:
    """Declare that an operand's gradient is not implemented, so that recording it raises."""

    def refuse(**call: object) -> None:
        raise _no_rule(operand)

    gradient(op, operand, check=refuse)(lambda grad: grad)


def _no_rule(operand: str) -> ValueError:
    return ValueError(f"there is no gradient for {operand}; detach() it, or use no_grad()")


def decomposition(op: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a function of the op's operands that runs in its place while it is recorded."""

    def register(replacement: Function) -> Function:
        DECOMPOSITIONS[op] = replacement
        return replacement

    return register


def record_call(
    op: Callable[..., Any],
    given: Mapping[str, Any],
    received: Mapping[str, Any],
    operands: Sequence[str],
    result: Storage,
) -> Node | None:
    """Return the graph node for ``result``, or None if no operand gets a gradient.

    ``given`` holds the arguments as the caller passed them, and ``received`` as the op got them.
    """
    kept: dict[str, object] = {"result": result, "result_form": _form(result)}
    edges, rules = [], RULES.get(op, {})
    for name in operands:
        is_sequence = isinstance(received[name], list)
        pairs = zip(given[name], received[name], strict=True) if is_sequence else None
        for position, (source, data) in enumerate(pairs or [(given[name], received[name])]):
            if not isinstance(source, Variable) or source._node is None:
                continue
            if name not in rules:
                raise _no_rule(name)
            rule = rules[name]
            if rule is None:
                continue
            if rule.check:
                place = {"position": position} if is_sequence else {}
                rule.check(**received, result=result, **place)
            kept["position"] = position
            for need in rule.needs:
                if need in received and need not in kept:
                    is_operand, value = need in operands, received[need]
                    kept[need] = (
                        _safe_to_keep(given[need], value) if is_operand else snapshot(value)
                    )
                elif need not in kept:
                    kept[need] = _form(received[need.removesuffix("_form")])
            needed = {need: kept[need] for need in rule.needs}
            edges.append((source._node, _edge(op.__name__, rule, needed, source._storage, data)))
    return Node(edges) if edges else None


def _safe_to_keep(given: Any, received: Any) -> object:
    """Return an operand's data for the tape, copied if the caller could change it unnoticed."""
    if isinstance(given, Variable) or isinstance(received, SparseBase):
        return received  # writes to it are detected, or impossible
    if isinstance(received, list) and received is not given:
        return [*map(_safe_to_keep, given, received)]
    return received.copy() if _is_array(received) else snapshot(received)


def _form(value: Any) -> object:
    """Return ``value`` with each array replaced by a zero-stride one of its shape and dtype."""
    if type(value) in (list, tuple):
        return type(value)(map(_form, value))
    return _zeros(value.shape, value.dtype) if _is_array(value) else value


@functools.lru_cache(256)
def _zeros(shape: Shape, dtype: DType) -> Array:
    return np.broadcast_to(dtype.type(0), shape)


def _is_array(value: object) -> bool:
    return hasattr(value, "strides") and not isinstance(value, np.generic)


def _edge(op: str, rule: Rule, needed: dict[str, Any], source: Storage, received: Storage) -> Pull:
    """Return the function that maps the result's gradient to that of one operand.

    ``source`` is the data of the operand's tensor, and ``received`` what the op got for it.
    """
    watches = [
        Watch(array)
        for need in rule.reads
        for item in (needed[need] if isinstance(needed[need], list) else [needed[need]])
        if _is_array(array := item.unordered_values if isinstance(item, SparseBase) else item)
    ]
    was_coalesced = isinstance(received, SparseBase) and received is not source
    uncoalesced = source.uncoalesced if was_coalesced and isinstance(source, Triplets) else None
    form = stored(received).shape, received.dtype.newbyteorder("="), place_of(received), uncoalesced
    return functools.partial(_pull, op, rule, needed, watches, *form)


def _pull(
    op: str,
    rule: Rule,
    needed: dict[str, Any],
    watches: list[Watch],
    shape: Shape,
    dtype: DType,
    place: str,
    uncoalesced: UncoalescedPattern | None,
    grad: Array,
) -> Gradient:
    """Apply a rule, and convert its gradient to the operand's shape, dtype, place and entries."""
    if watches and any(watch.has_changed for watch in watches):
        raise ValueError(
            f"backward: a value that the gradient of {op} needs was changed in place; "
            "change a copy instead"
        )
    grad = rule.pull(grad, **needed)
    if isinstance(grad, SparseBase):  # some rows of a dense operand
        return grad
    if isinstance(grad, np.generic):
        grad = np.asarray(grad)
    if grad.dtype.kind == "c" and dtype.kind != "c":
        grad = grad.real
    is_ready = grad.flags.c_contiguous and place_of(grad) == place
    if not (is_ready and grad.shape == shape and grad.dtype == dtype):
        grad = moved(converted(summed_to(grad, shape), dtype), place)
    return grad if uncoalesced is None else uncoalesced.spread(grad)


def summed_to(grad: Array, shape: Shape) -> Array:
    """Sum ``grad`` over the axes along which an array of ``shape`` was broadcast."""
    if grad.shape == shape:
        return grad
    lengths = zip(padded(shape, grad.ndim), grad.shape, strict=True)
    axes = tuple(axis for axis, (own, stretched) in enumerate(lengths) if own != stretched)
    wide = converted(grad, np.promote_types(grad.dtype, np.float64))
    return converted(wide.sum(axis=axes, keepdims=True), grad.dtype).reshape(shape)
