"""The translation of a traced function's symbols into a program for the fused kernels."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit.fusion.symbol import Symbol, UnfusableError, is_dense_symbol
from sparsekit.ops.elementwise.masking import is_plain_number, masks_among
from sparsekit.storage.align import is_scalar
from sparsekit.storage.arrays import Array, DType, padded
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.fusion import Gate, Inputs, Program, Step, has_formula

# Past these, compiling takes longer than fusing is likely to save.
MAX_OPERATIONS = 256
MAX_PATTERNS = 16

_BOOL = np.dtype(bool)
_DTYPE_NAMES = {
    dtype: dtype.name for dtype in map(np.dtype, "?bBhHiIqQfd")
}  # those of SIMD vectors

with np.errstate(invalid="ignore"):  # newer NumPy takes the square root, where pow() gives inf
    _HALF_POWER_IS_ROOT = bool(np.isnan(np.power(np.full(2, -np.inf), 0.5)).all())


class Expression(NamedTuple):
    """A program, with the patterns and the data of one call."""

    program: Program
    patterns: list[Pattern]  # distinct
    inputs: Inputs
    is_stored: Program | None  # which cells stay, if masks remove some

    def inputs_on(self, result: Pattern) -> Inputs:
        """Return the inputs, with the offset that each entry of ``result`` reads in dense ones."""
        shapes = (padded(one.shape, len(result.shape)) for one in self.inputs.dense)
        return self.inputs._replace(offsets=tuple(map(result.offsets, shapes)))


def lowered(root: Symbol) -> Expression:
    """Translate the expression that ends in ``root`` into a program and its inputs.

    Raises `UnfusableError` if the kernels lack an operation or a dtype.
    """
    symbols = _topological_order(root)
    sources = [
        one
        for symbol in symbols
        for one in symbol.operands
        if isinstance(one, Sparse) and not isinstance(one, Symbol)
    ]
    builder = _ProgramBuilder([*dict.fromkeys(sources)])
    for symbol in symbols:
        builder.write(symbol)
    flag = builder.flag_of[root]
    is_stored = None if flag is None or root.is_pruned else builder.program(root, flag)
    # An operand is read even where it stores nothing, and the value is then discarded.
    values = tuple(r.values if len(r.values) else np.zeros(1, r.dtype) for r in builder.sources)
    fills = tuple(one.fill for one in builder.sources)
    inputs = Inputs(values, fills, tuple(builder.constants), tuple(builder.dense))
    return Expression(
        builder.program(root, builder.step_of[root]), builder.patterns, inputs, is_stored
    )


def _topological_order(root: Symbol) -> list[Symbol]:
    """Return the symbols that ``root`` depends on, each after its operands, and ``root`` last."""
    found, unvisited = {root}, [root]
    while unvisited:
        operands = {one for one in unvisited.pop().operands if isinstance(one, Symbol)} - found
        found |= operands
        unvisited.extend(operands)
    if len(found) > MAX_OPERATIONS:
        raise UnfusableError
    return sorted(found, key=lambda symbol: symbol.serial)


class _ProgramBuilder:
    """Builds a program: each operand and symbol gets a step for its value and a set of cells.

    If masks remove cells from that set, it also gets a *flag*: a bool step that is True in the
    cells that stay. Steps and sets are referred to by their numbers.
    """

    def __init__(self, sources: list[Sparse]) -> None:
        self.sources = sources
        self.patterns: list[Pattern] = []
        self.gates: list[Gate] = []
        self.steps: list[Step] = []
        self.constants: list[Any] = []
        self.dense: list[Array] = []
        self.step_of: dict[Sparse, int] = {}
        self.flag_of: dict[Sparse, int | None] = dict.fromkeys(sources)
        self._set_of: dict[Sparse, int] = {}
        for number, data in enumerate(sources):
            cells = self._set_of[data] = self._pattern(data.pattern)
            self.step_of[data] = self._step("operand", data.dtype, [number], cells)

    def write(self, symbol: Symbol) -> None:
        """Add the steps, the set and the flag of a symbol whose operands have been added."""
        operands, zero_preserving = symbol.operands, symbol.zero_preserving
        value = self.step_of[symbol] = self._value(symbol)
        if is_dense_symbol(symbol):
            return
        deciding = [operands[at] for at in zero_preserving] or [*filter(_is_sparse, operands)]
        cells = self._gate("&" if zero_preserving else "|", {self._set_of[one] for one in deciding})
        self._set_of[symbol] = cells
        if zero_preserving:  # the formula would make NaN of an unstored zero times inf
            self.steps[-1] = self.steps[-1]._replace(within=cells)
        flag = self._inherited_flag(deciding, cells, is_intersection=bool(zero_preserving))
        if symbol.is_pruned:
            self.flag_of[symbol] = self._differs(symbol)
            return
        if (is_chosen := self._chosen_flag(symbol)) is not None:
            stays = self._logical("or", [is_chosen, self._differs(symbol)])
            flag = self._logical("and", [self._member(cells) if flag is None else flag, stays])
        self.flag_of[symbol] = flag
        if flag is not None and (zero_preserving or is_chosen is not None):
            arguments = [flag, value, self._as(symbol.fill, symbol.dtype)]
            self.step_of[symbol] = self._call("where", symbol.dtype, symbol.dtype, arguments)

    def program(self, root: Symbol, step: int) -> Program:
        """Return the program that computes ``step`` at the cells of ``root``."""
        steps = tuple(self.steps[: step + 1])
        return Program(len(self.patterns), tuple(self.gates), self._set_of[root], steps)

    def _inherited_flag(
        self, operands: list[Sparse], cells: int, is_intersection: bool
    ) -> int | None:
        """Return the flag of the cells that all or any of the operands store, if it needs one."""
        if all(self.flag_of[one] is None for one in operands):
            return None
        if not is_intersection and any(self._stores_all(one, cells) for one in operands):
            return None
        return self._logical("and" if is_intersection else "or", [*map(self._stores, operands)])

    def _chosen_flag(self, symbol: Symbol) -> int | None:
        """Return the flag of the cells that no mask removes, by the rules of `masking`."""
        if symbol.function is np.multiply:
            masks = masks_among(symbol.operands)
            return self._as(masks[0], _BOOL) if masks else None
        if symbol.function is not np.where:
            return None
        condition, *choices = symbol.operands
        if all(self._stores_all(one, self._set_of[symbol]) for one in choices):
            return None
        arguments = [self._as(condition, _BOOL), *map(self._stores, choices)]
        return self._call("where", _BOOL, _BOOL, arguments)

    def _stores_all(self, operand: Any, cells: int) -> bool:
        """Return whether ``operand`` is known to have a value of its own in each cell of a set."""
        if not _is_sparse(operand):
            return not is_plain_number(operand)
        return self._set_of[operand] == cells and self.flag_of[operand] is None

    def _stores(self, operand: Any) -> int:
        """Return a step that is True where ``operand`` has a value of its own."""
        if not _is_sparse(operand):
            return self._as(not is_plain_number(operand), _BOOL)
        flag = self.flag_of[operand]
        return self._member(self._set_of[operand]) if flag is None else flag

    def _member(self, cells: int) -> int:
        """Return a step that is True in a set of cells."""
        step = self._as(True, _BOOL)
        self.steps[step] = self.steps[step]._replace(within=cells)
        return step

    def _differs(self, symbol: Symbol) -> int:
        """Return a step that is True where ``symbol`` is not its fill. NaN equals NaN."""
        dtype = symbol.dtype
        pair = [self.step_of[symbol], self._as(symbol.fill, dtype)]
        if dtype == _BOOL:
            return self._logical("xor", pair)
        differs = self._call("not_equal", dtype, _BOOL, pair)
        if dtype.kind != "f":
            return differs
        are_numbers = [self._call("equal", dtype, _BOOL, [one, one]) for one in pair]
        return self._logical("and", [differs, self._logical("or", are_numbers)])

    def _logical(self, operator: str, steps: list[int]) -> int:
        """Return a step that joins bool steps by "and", "or" or "xor"."""
        return functools.reduce(
            lambda a, b: self._call(f"logical_{operator}", _BOOL, _BOOL, [a, b]), steps
        )

    def _pattern(self, pattern: Pattern) -> int:
        """Return the number of a pattern's set, adding the pattern if no equal one is known."""
        for number, known in enumerate(self.patterns):
            if known.same_as(pattern):
                return number
        if len(self.patterns) == MAX_PATTERNS:
            raise UnfusableError
        self.patterns.append(pattern)
        return len(self.patterns) - 1

    def _gate(self, operator: str, sets: set[int]) -> int:
        """Return the number of the union ("|") or intersection ("&") of some sets."""
        if len(sets) == 1:
            return sets.pop()
        gate = Gate(operator, tuple(sorted(sets)))
        if gate not in self.gates:
            self.gates.append(gate)
        return len(self.patterns) + self.gates.index(gate)

    def _value(self, symbol: Symbol) -> int:
        """Add the steps that compute a symbol from its operands, and return the last."""
        function, operands, dtype = symbol.function, symbol.operands, symbol.dtype
        if function is None or function is np.astype:
            return self._as(operands[0], dtype)
        if function is np.where:
            condition, x, y = operands
            arguments = [self._as(condition, _BOOL), self._as(x, dtype), self._as(y, dtype)]
            return self._call("where", dtype, dtype, arguments)
        if function is np.clip:
            return self._clip(dtype, *operands)
        if not isinstance(function, np.ufunc):
            raise UnfusableError
        given = [_BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in operands]
        *working, _ = function.resolve_dtypes((*given, None))
        if working[0] != working[-1]:
            raise UnfusableError
        name = function.__name__
        if function is np.power and is_scalar(operands[1]):  # NumPy special-cases these
            if operands[1] == 2:
                name, operands = "square", operands[:1]
            elif _HALF_POWER_IS_ROOT and _converted(operands[1], working[0]) == 0.5:
                name, operands = "sqrt", operands[:1]
        return self._call(name, working[0], dtype, [self._as(x, working[0]) for x in operands])

    def _clip(self, dtype: DType, x: object, low: object, high: object) -> int:
        """Add the steps of ``np.clip``, matching its signed zeros and NaN, and return the last."""
        step = self._as(x, dtype)
        if low is None or high is None:  # NumPy then calls one of these ufuncs
            name, bound = ("minimum", high) if low is None else ("maximum", low)
            if bound is None:
                return step
            return self._call(name, dtype, dtype, [step, self._as(bound, dtype)])
        # Which of 0.0 and -0.0 survives a tie: x between two numbers, and otherwise the bound.
        # `maximum` and `minimum` would not do, since they order the zeros on some machines.
        keeps_x = is_scalar(low) and is_scalar(high)
        for beats, bound in (("greater", low), ("less", high)):
            pair = [step, self._as(bound, dtype)][:: -1 if keeps_x else 1]
            is_nan = self._call("not_equal", dtype, _BOOL, [pair[0], pair[0]])
            wins = [self._call(beats, dtype, _BOOL, pair), is_nan]
            first = self._call("logical_or", _BOOL, _BOOL, wins)
            step = self._call("where", dtype, dtype, [first, *pair])
        return step

    def _call(self, name: str, working: DType, dtype: DType, arguments: list[int]) -> int:
        """Add a step that applies the formula ``name`` to ``working`` values, giving ``dtype``."""
        if not has_formula(name, working):
            raise UnfusableError
        return self._step(name, dtype, arguments)

    def _as(self, operand: object, dtype: DType) -> int:
        """Return a step that holds an operand as ``dtype``."""
        if isinstance(operand, np.ndarray) and operand.ndim:
            self.dense.append(_converted(operand, dtype))
            return self._step("dense", dtype, [len(self.dense) - 1])
        if not isinstance(operand, Sparse):
            self.constants.append(_converted(operand, dtype))
            return self._step("constant", dtype, [len(self.constants) - 1])
        if operand.dtype == dtype:
            return self.step_of[operand]
        if operand.dtype.kind == "f" and dtype.kind in "iu":  # out of range, machines differ
            raise UnfusableError
        return self._step("astype", dtype, [self.step_of[operand]])

    def _step(
        self, operation: str, dtype: DType, arguments: Sequence[int], within: int | None = None
    ) -> int:
        """Append a step, and return its number."""
        if dtype not in _DTYPE_NAMES:
            raise UnfusableError
        self.steps.append(Step(operation, _DTYPE_NAMES[dtype], tuple(arguments), within))
        return len(self.steps) - 1


def _is_sparse(operand: object) -> bool:
    """Return whether the operand would be a sparse tensor if the function ran unfused."""
    return isinstance(operand, Sparse) and not is_dense_symbol(operand)


@np.errstate(all="ignore")
def _converted(number: Any, dtype: DType) -> Any:
    """Convert a number or an array to ``dtype``, or raise `UnfusableError` on overflow."""
    try:
        return np.asarray(number, dtype)[()]
    except OverflowError:  # what an int that does not fit means depends on the function
        raise UnfusableError from None
