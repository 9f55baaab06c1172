"""Optimizers for real parameters on the CPU."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import sparsekit.tensor as _tensor  # noqa: F401  (first; see `support.loading`)
from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.memory import note_write
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.op import public
from sparsekit.dispatch.tape import stored, wrap
from sparsekit.ops.elementwise.arithmetic import subtract
from sparsekit.storage.arrays import Array, computed_in
from sparsekit.storage.places import converted, is_on_cpu
from sparsekit.storage.sparse import Sparse, SparseBase, Triplets
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.replacing import replace, replace_all
from sparsekit_kernels.cpu.neural.descent import adam_change, subtract_rows

__all__ = ["SGD", "Adam"]


class _Optimizer:
    """The base of optimizers, which checks the parameters and applies a subclass's `_update`."""

    @property
    def _is_lazy(self) -> bool:
        """Whether the rows that a sparse gradient lacks are left alone."""
        return True

    def __init__(
        self, learning_rate: float, parameters: object, weight_decay: float | None
    ) -> None:
        self.learning_rate = self._in_range("learning_rate", learning_rate)
        self.weight_decay = self._in_range("weight_decay", weight_decay or 0)
        if not isinstance(parameters, Iterable) or hasattr(parameters, "shape"):
            raise TypeError("parameters must be a list, such as layer.parameters()")
        self.parameters: list[Tensor] = list({id(one): one for one in parameters}.values())
        if not self.parameters:
            raise ValueError("parameters is empty, so there is nothing to train")
        for at, one in enumerate(self.parameters):
            if not isinstance(one, Tensor) or one.dtype.kind != "f" or not is_on_cpu(one):
                raise TypeError(f"parameter {at} must be a sparsekit tensor of floats on the cpu")
            if one._node and one._node.edges:
                raise ValueError(
                    f"parameter {at} was computed from others, so it collects no "
                    "gradient; make a leaf with to_tensor(x.detach(), stop_gradient=False)"
                )
            if one.is_sparse() and one.stop_gradient and not hasattr(one, "_was_leaf"):
                raise TypeError(f"parameter {at} is a sparse constant; set stop_gradient=False")

    def _in_range(self, label: str, value: float, limit: float = math.inf) -> float:
        """Return a setting as a float, or raise ValueError unless it is in ``[0, limit)``."""
        if not 0 <= value < limit:
            raise ValueError(f"{label} must be at least 0 and less than {limit}, not {value}")
        return float(value)

    @no_grad()
    def step(self) -> None:
        """Update, in place, each parameter that has a gradient. A sparse one keeps its pattern."""
        with np.errstate(all="ignore"):
            for at, parameter in enumerate(self.parameters):
                if (collected := parameter.grad) is None:
                    continue
                data, grad = parameter._storage, collected._storage
                if isinstance(data, SparseBase):
                    change = self._update_with_decay(at, stored(grad), data.coalesced.values)
                    replace(parameter, _subtracted(data, change))
                elif isinstance(grad, Sparse) and self._is_lazy:
                    self._step_rows(at, data, grad)
                else:
                    change = self._update_with_decay(at, collected.to_dense()._storage, data)
                    subtract(parameter, change, out=parameter)

    def clear_grad(self) -> None:
        """Forget the parameters' gradients, which otherwise add up."""
        for parameter in self.parameters:
            parameter.clear_grad()

    def state_dict(self) -> dict[str, DenseTensor]:
        """Return a copy of what training has accumulated, by the parameters' positions.

        `save` can store it. As in Paddle, settings such as the learning rate are not part of it.
        """
        return {}

    @errors_named("set_state_dict")
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from a `state_dict`. Nothing changes unless its keys and shapes fit."""
        state = self.state_dict()
        replace_all(state, state_dict)
        self._resume({key: tensor._storage for key, tensor in state.items()})

    def _step_rows(self, at: int, table: Array, grad: Sparse) -> None:
        """Update only the rows of parameter number ``at`` that a sparse gradient stores."""
        if not table.flags.writeable:
            raise ValueError(f"step: parameter {at} is read-only")
        rows = grad.pattern.cols
        subtract_rows(table, rows, self._update_with_decay(at, stored(grad), table, rows))
        note_write(table)

    def _update_with_decay(
        self, at: int, grad: Array, values: Array, rows: Array | None = None
    ) -> Array:
        """Return the `_update` for the gradient plus the weight decay."""
        grad = converted(grad, computed_in(values.dtype))
        if self.weight_decay:
            grad = np.asarray(grad + self.weight_decay * (values if rows is None else values[rows]))
        return self._update(at, converted(grad), rows)

    def _update(self, at: int, grad: Array, rows: Array | None) -> Array:
        """Return what to subtract from parameter number ``at``, or from some rows of it."""
        raise NotImplementedError

    def _resume(self, state: dict[str, Array]) -> None:
        """Take over a state whose shapes and dtypes have been checked."""


def _subtracted(data: SparseBase, change: Array) -> SparseBase:
    """Subtract ``change``, which has a value for each distinct cell; duplicates share it evenly."""
    if isinstance(data, Triplets):
        counts = data.uncoalesced.summed(np.ones(data.values.shape, change.dtype))
        change = data.uncoalesced.spread(change / counts)
    return data.with_values(converted(data.values - change, data.dtype), data.fill)


def _zeros_for(parameter: Tensor) -> Array:
    """Return zeros in the shape and dtype in which a parameter's gradient is computed."""
    data = parameter._storage
    values = data.coalesced.values if isinstance(data, SparseBase) else data
    return np.zeros(values.shape, computed_in(values.dtype))


class SGD(_Optimizer):
    """Optimize by gradient descent. ``weight_decay`` times a parameter is added to its gradient.

    The gradient of an ``Embedding(sparse=True)`` changes, and decays, only the rows that it holds.

    Examples
    --------
    >>> w = sk.to_tensor([1.0], stop_gradient=False)
    >>> (w * w).backward()
    >>> sk.optim.SGD(learning_rate=0.25, parameters=[w]).step()
    >>> w.numpy()
    array([0.5])
    """

    @public
    def __init__(
        self,
        learning_rate: float = 0.001,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay)

    def _update(self, at: int, grad: Array, rows: Array | None) -> Array:
        return self.learning_rate * grad


class Adam(_Optimizer):
    """Optimize by Adam (Kingma and Ba, 2015).

    ``weight_decay`` times a parameter is added to its gradient.

    With ``lazy_mode``, the gradient of an ``Embedding(sparse=True)`` changes only the rows that it
    holds, and their moments, as PyTorch's ``SparseAdam`` does. Otherwise every row moves.

    Examples
    --------
    >>> w = sk.to_tensor([1.0], stop_gradient=False)
    >>> (w * w).backward()
    >>> sk.optim.Adam(learning_rate=0.1, parameters=[w]).step()
    >>> w.numpy()
    array([0.9])
    """

    lazy_mode = False

    @public
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        *,
        lazy_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay)
        self.lazy_mode = bool(lazy_mode)
        self.beta1 = self._in_range("beta1", beta1, 1)
        self.beta2 = self._in_range("beta2", beta2, 1)
        self.epsilon = self._in_range("epsilon", epsilon)
        self._steps = [0] * len(self.parameters)
        self._moments = [(_zeros_for(one), _zeros_for(one)) for one in self.parameters]

    def state_dict(self) -> dict[str, DenseTensor]:
        state: dict[str, DenseTensor] = {}
        for at, (steps, (mean, square)) in enumerate(zip(self._steps, self._moments, strict=True)):
            parts = {"step": np.int64(steps), "moment1": mean, "moment2": square}
            state |= {f"{at}.{name}": wrap(np.array(part)) for name, part in parts.items()}
        return state

    def _resume(self, state: dict[str, Array]) -> None:
        positions = range(len(self.parameters))
        steps = [int(state[f"{at}.step"]) for at in positions]
        if min(steps) < 0:
            raise ValueError(f"a count of steps must be 0 or more, not {min(steps)}")
        self._steps = steps
        self._moments = [(state[f"{at}.moment1"], state[f"{at}.moment2"]) for at in positions]

    @property
    def _is_lazy(self) -> bool:
        return self.lazy_mode

    def _update(self, at: int, grad: Array, rows: Array | None) -> Array:
        # Unpickled moments may be read-only.
        mean, square = (np.require(one, requirements=("C", "A", "W")) for one in self._moments[at])
        self._moments[at] = mean, square
        shape = grad.shape if rows is None else self.parameters[at].shape
        if (mean.shape, mean.dtype) != (shape, grad.dtype):
            raise ValueError(
                f"step: parameter {at} has another pattern or dtype than when this optimizer was "
                "made; make a new one"
            )
        self._steps[at] += 1
        correction = math.sqrt(1 - self.beta2 ** self._steps[at])
        rate = self.learning_rate * correction / (1 - self.beta1 ** self._steps[at])
        settings = self.beta1, self.beta2, rate, self.epsilon * correction
        return adam_change(grad, rows, mean, square, *settings)
