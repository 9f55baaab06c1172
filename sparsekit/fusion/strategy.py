"""The specialisations of a fused function: choosing one for a call, and running it.

A strategy is a list of stages, each with a fixed number of slots for specialisations.
"""

import itertools
import numbers
import weakref
from collections.abc import Sequence
from typing import Any

from sparsekit.fusion.lowering import Expression
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.rows import as_rows
from sparsekit_kernels.cpu import fusion

Computed = tuple[Pattern, Array, Array | None]  # the last says which entries stay, unless all do


class _Stage:
    """A "dynamic" stage: up to ``depth`` compiled programs, which merge patterns on each call.

    Threads that race may use two slots for one program.
    """

    def __init__(self, depth: int) -> None:
        self._depth, self._slots_used = depth, itertools.count()
        self._programs: set[fusion.Program] = set()

    def _claim_slot(self) -> bool:
        """Use up a slot, and return whether one was free."""
        return next(self._slots_used) < self._depth

    def compute(self, expression: Expression) -> Computed | None:
        """Evaluate the expression, or return None if it is new and no slot is free."""
        program, patterns, inputs, is_stored = expression
        if program not in self._programs:
            if not self._claim_slot():
                return None
            self._programs.add(program)
        if len(patterns) == 1:
            return _evaluated(expression, patterns[0], None)
        # Dense operands are read by the result's coordinates, and flags take a second pass.
        if inputs.dense or is_stored is not None:
            return _evaluated(expression, *_located(expression))
        given, to_pattern = as_rows(*patterns)
        rows, values = fusion.merge_and_evaluate(program, given, inputs)
        return to_pattern(rows), values, None


class _StaticStage(_Stage):
    """A "static" stage, which caches each merge for as long as all its patterns are alive.

    The slot is not freed afterwards, or a stream of new patterns would pay for merges that are
    never reused.
    """

    def __init__(self, depth: int) -> None:
        super().__init__(depth)
        self._merges: dict[Any, Any] = {}  # by program, and then weakly by each pattern in turn

    def compute(self, expression: Expression) -> Computed | None:
        if len(expression.patterns) == 1:  # there is no merge to remember
            return super().compute(expression)
        merge = self._recall(expression)
        if merge is None:
            if not self._claim_slot():
                return None
            merge = self._remember(expression)
        return _evaluated(expression, *merge)

    def _recall(self, expression: Expression) -> Any:
        """Return the cached merge of the expression's patterns, or None."""
        found: Any = self._merges
        for key in (expression.program, *expression.patterns):
            found = found.get(key)
            if found is None:
                break
        return found

    def _remember(self, expression: Expression) -> Any:
        """Merge the expression's patterns, cache the outcome, and return it."""
        program, patterns = expression.program, expression.patterns
        level = self._merges
        for key in (program, *patterns[:-1]):
            level = level.setdefault(key, weakref.WeakKeyDictionary())
        return level.setdefault(patterns[-1], _located(expression))


def _located(expression: Expression) -> tuple[Pattern, Array]:
    """Merge the operands' patterns; return the result's pattern and the table of positions."""
    given, to_pattern = as_rows(*expression.patterns)
    rows, table = fusion.merge_and_locate(expression.program, given)
    return to_pattern(rows), table


def _evaluated(expression: Expression, pattern: Pattern, table: Array | None) -> Computed:
    """Evaluate the expression on ``pattern``. Without a ``table``, all operands have that one."""
    inputs, is_stored = expression.inputs_on(pattern), expression.is_stored

    def evaluate(program: fusion.Program) -> Array:
        if table is None:
            return fusion.evaluate_aligned(program, inputs, pattern.nnz)
        return fusion.evaluate_located(program, inputs, table)

    return pattern, evaluate(expression.program), None if is_stored is None else evaluate(is_stored)


_STAGES = {"static": _StaticStage, "dynamic": _Stage}


class Strategy:
    """The specialisations of one fused function. A copy or a pickle starts without any."""

    def __init__(self, pairs: Sequence[tuple[str, int]]) -> None:
        self._pairs = pairs
        self._stages = [_STAGES[behaviour](depth) for behaviour, depth in pairs if depth]

    def __bool__(self) -> bool:
        """Return whether any specialisation is allowed."""
        return bool(self._stages)

    def __reduce__(self) -> tuple[Any, ...]:
        return Strategy, (self._pairs,)

    def compute(self, expression: Expression) -> Computed | None:
        """Evaluate in the first stage with a specialisation or a free slot; else return None."""
        return next(filter(None, (stage.compute(expression) for stage in self._stages)), None)


def as_strategy(strategy: Any) -> list[tuple[str, int]]:
    """Check the ``strategy`` argument of `fuse`, and return it as a list of pairs."""
    is_list = isinstance(strategy, list | tuple)
    if not is_list or not all(isinstance(one, list | tuple) and len(one) == 2 for one in strategy):
        raise TypeError(
            "strategy must be a list of (behaviour, depth) pairs, such as [('dynamic', 10)], "
            f"not {strategy!r}"
        )
    for behaviour, depth in strategy:
        if not isinstance(behaviour, str) or behaviour not in _STAGES:
            raise ValueError(f"a behaviour must be 'static' or 'dynamic', not {behaviour!r}")
        if not isinstance(depth, numbers.Integral) or isinstance(depth, bool):
            raise TypeError(f"a depth must be an integer, not {depth!r}")
        if depth < 0:
            raise ValueError(f"a depth must be 0 or more, not {depth}")
    return [(behaviour, int(depth)) for behaviour, depth in strategy]
