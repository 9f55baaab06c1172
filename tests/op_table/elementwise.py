"""The rows of the element-wise ops. A `Unary` or `Binary` row needs only a name and a reference."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

import sparsekit as sk
from tests.op_table.op import Gradient, Op
from tests.op_table.samples import CELLS, sparse
from tests.oracles.elementwise import elementwise
from tests.oracles.operands import Operand
from tests.oracles.trial import ULPS, Expected, check_result, like, require_real


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Op):
    ulps: int = 0  # how far from the reference a result may be

    def result_dtype(self, dtype):
        """That of the reference on operands of ``dtype``, or None if it refuses them."""
        try:
            return self.reference(*[np.zeros(0, dtype)] * self.arity).dtype
        except TypeError:
            return None

    @property
    def gradient_dtypes(self):
        """The dtypes of operands to which the op passes a gradient."""
        results = {dtype: self.result_dtype(dtype) for dtype in ("float64", "complex128")}
        return [dtype for dtype, result in results.items() if result and result.kind in "fc"]


@dataclass(eq=False, repr=False, kw_only=True)
class Unary(Elementwise):
    arity = 1
    domain: tuple[float, float] = (0.2, 0.8)  # where gradients are checked

    def __post_init__(self):
        super().__post_init__()
        self.trial, self.vast = self.trial or self._trial, lambda x, y: self.function(x)

    def _trial(self, x, source):
        return lambda: self.function(x.value), lambda: elementwise(
            self.reference, x, ulps=self.ulps
        )


@dataclass(eq=False, repr=False, kw_only=True)
class Binary(Elementwise):
    arity = 2
    fills: tuple[tuple, tuple] = ((0, 2), (0, 3))  # of each operand, at which slopes are finite

    def __post_init__(self):
        super().__post_init__()
        self.trial, self.vast = self._trial, self.function

    def _trial(self, x, source):
        y = other_operand(x, source)
        a, b = source.pick((x, y), (y, x))
        return (
            lambda: self.function(a.value, b.value),
            lambda: elementwise(self.reference, a, b, ulps=self.ulps),
        )


def operator_only(kind, name, reference, spelling, **columns):
    """The row of an op that has an operator but no public function."""
    function = (lambda x: spelling(x)) if kind is Unary else (lambda x, y: spelling(x, y))
    return kind(name, reference, function=function, operator=spelling, methods=(), **columns)


def bitwise(kind, name, reference, spelling):
    row = operator_only(kind, name, reference, spelling)
    row.sample = lambda: {"x": sparse().astype(int), "y": CELLS.T.astype(int)}
    row.vast = lambda x, y: spelling(*[one.astype(int) for one in (x, y)][: kind.arity])
    return row


def activation(name, formula, ulps=0):
    def reference(x):
        require_real(x)
        return formula(x, x.dtype.type)

    return Unary(f"nn.functional.{name}", reference, methods=(), domain=(-5, 9), ulps=ulps)


def other_operand(x, source):
    return source.scalar() if source.chance(0.2) else source.operand(source.partner(x.shape))


def where(x, source):
    operands = [x, other_operand(x, source), source.pick(source.scalar(), source.operand(x.shape))]
    source.operands = [z for z in source.operands if any(z is kept for kept in operands)]
    operands = operands[1:] + operands[:1] if operands[1].ndim and source.chance(0.5) else operands
    return lambda: sk.where(*(z.value for z in operands)), lambda: elementwise(np.where, *operands)


def clip(x, source):
    low, high = source.pick(Operand(None, None), other_operand(x, source)), source.scalar()
    return lambda: sk.clip(x.value, low.value, high.value), lambda: elementwise(
        np.clip, x, low, high
    )


def with_settings(name, **choices):
    def trial(x, source):
        settings = {key: source.pick(*options) for key, options in choices.items()}
        numpys = functools.partial(getattr(np, name), **settings)
        return lambda: getattr(sk, name)(x.value, **settings), lambda: elementwise(numpys, x)

    return trial


def allclose(x, source):
    y = source.pick(x, source.operand(source.partner(x.shape)))
    return (
        lambda: sk.allclose(x.value, y.value, atol=1),
        lambda: Expected(np.allclose(x.dense, y.dense, atol=1), dense_type=bool),
    )


def update(name, second):
    """The trial of ``addcmul`` or ``addcdiv``, against the simpler ops that they combine."""

    def trial(x, source):
        a, b = (source.operand(source.pick(x.shape, source.narrower(x.shape))) for _ in range(2))
        return (
            lambda: getattr(sk, name)(x.value, a.value, b.value, value=2),
            lambda: as_expected(sk.add(x.value, second(sk.multiply(2, a.value), b.value))),
        )

    return trial


def addr(x, source):
    rows, cols = (1, *x.shape)[-2:]
    a, b = source.operand((rows,)), source.operand((cols,))

    def oracle():
        outer = sk.multiply(sk.unsqueeze(a.value, 1), b.value)
        return as_expected(sk.add(sk.multiply(2, x.value), sk.multiply(3, outer)))

    return lambda: sk.addr(x.value, a.value, b.value, 2, 3), oracle


def formula(x, y, scale):
    return sk.where(x > y, x * y, x - scale * y)


def applied(function, *operands):
    """One unfused call, checked by its oracle, as an operand for the next."""
    result = function(*(one.value for one in operands))
    return check_result(result, elementwise(function, *operands), operands)


def fuse(x, source):
    """Two calls, since the second may reuse how the first merged the patterns."""
    y = source.pick(x, source.sparse(x.shape), source.sparse(x.shape))
    fused = sk.fuse(formula, [(source.pick("static", "dynamic"), 1)])

    def oracle():
        is_greater = applied(np.greater, x, y)
        rest = applied(np.subtract, x, applied(np.multiply, Operand(2, 2), y))
        chosen = applied(np.where, is_greater, applied(np.multiply, x, y), rest)
        return like(x, chosen.dense, chosen.stored)

    return lambda: [fused(x.value, y.value, 2) for _ in range(2)], lambda: [oracle()] * 2


def as_expected(result):
    if isinstance(result, sk.SparseTensor):
        return Expected(result.to_numpy(), result.layout)
    return Expected(np.array(result))


def last_row(x):
    return x[(-1,) * (x.ndim - 1)]


NONZERO_DIVISOR = ((0, 2), (3,))
FUSED = sk.fuse(formula, [("dynamic", 100)])

ROWS = [
    Unary("abs", np.abs, aliases=["absolute"], operator=operator.abs),
    Unary("neg", np.negative, aliases=["negative"], operator=operator.neg),
    Unary("sign", np.sign),
    Binary("add", np.add, operator=operator.add),
    Binary("subtract", np.subtract, operator=operator.sub),
    Binary("multiply", np.multiply, operator=operator.mul),
    Binary(
        "divide",
        np.divide,
        aliases=["true_divide"],
        operator=operator.truediv,
        fills=NONZERO_DIVISOR,
    ),
    operator_only(Binary, "x // y", np.floor_divide, operator.floordiv, fills=NONZERO_DIVISOR),
    operator_only(Binary, "x % y", np.remainder, operator.mod, fills=NONZERO_DIVISOR),
    Binary("maximum", np.maximum),
    Binary("minimum", np.minimum),
    bitwise(Binary, "x & y", np.bitwise_and, operator.and_),
    bitwise(Binary, "x | y", np.bitwise_or, operator.or_),
    bitwise(Binary, "x ^ y", np.bitwise_xor, operator.xor),
    bitwise(Unary, "~x", np.invert, operator.invert),
    Unary("angle", np.angle),
    Unary("conj", np.conj, aliases=["conjugate"]),
    Unary("imag", np.imag),
    Unary("real", np.real),
    Binary("equal", np.equal, operator=operator.eq),
    Binary("not_equal", np.not_equal, operator=operator.ne),
    Binary("less_than", np.less, aliases=["less"], operator=operator.lt),
    Binary("less_equal", np.less_equal, operator=operator.le),
    Binary("greater_than", np.greater, aliases=["greater"], operator=operator.gt),
    Binary("greater_equal", np.greater_equal, operator=operator.ge),
    Binary("logical_and", np.logical_and),
    Binary("logical_or", np.logical_or),
    Binary("logical_xor", np.logical_xor),
    Unary("logical_not", np.logical_not),
    Unary("isfinite", np.isfinite),
    Unary("isinf", np.isinf),
    Unary("isnan", np.isnan),
    # NumPy's own vector and scalar loops for powers differ in the last bit.
    Binary("pow", np.power, aliases=["power"], operator=operator.pow, ulps=2, fills=((2,), (0, 3))),
    Unary("sqrt", np.sqrt),
    Unary("square", np.square),
    Unary("exp", np.exp, ulps=ULPS),
    Unary("expm1", np.expm1, ulps=ULPS),
    Unary("log", np.log, ulps=ULPS),
    Unary("log1p", np.log1p, ulps=ULPS),
    Unary("ceil", np.ceil),
    Unary("floor", np.floor),
    Unary("trunc", np.trunc),
    Unary("round", np.round, aliases=["around"], trial=with_settings("round", decimals=(0, 1, -1))),
    Unary("sin", np.sin, ulps=ULPS),
    Unary("cos", np.cos, ulps=ULPS),
    Unary("tan", np.tan, ulps=ULPS),
    Unary("sinh", np.sinh, ulps=ULPS),
    Unary("cosh", np.cosh, ulps=ULPS),
    Unary("tanh", np.tanh, ulps=ULPS),
    Unary("asin", np.asin, aliases=["arcsin"], ulps=ULPS),
    Unary("acos", np.acos, aliases=["arccos"], ulps=ULPS),
    Unary("atan", np.atan, aliases=["arctan"], ulps=ULPS),
    Unary("asinh", np.asinh, aliases=["arcsinh"], ulps=ULPS),
    Unary("acosh", np.acosh, aliases=["arccosh"], ulps=ULPS, domain=(1.2, 1.8)),
    Unary("atanh", np.atanh, aliases=["arctanh"], ulps=ULPS),
    Unary("deg2rad", np.deg2rad, aliases=["radians"]),
    Unary("rad2deg", np.rad2deg, aliases=["degrees"]),
    Unary(
        "nan_to_num",
        np.nan_to_num,
        trial=with_settings("nan_to_num", nan=(0, 2), posinf=(3, None), neginf=(-3,)),
    ),
    activation("relu", lambda x, number: np.maximum(x, number(0))),
    activation("relu6", lambda x, number: np.clip(x, number(0), number(6))),
    activation("leaky_relu", lambda x, _: np.where(x >= 0, x, x * 0.01)),
    activation("sigmoid", lambda x, _: np.exp(-np.logaddexp(0, -(x * 1.0))), 16),
    activation("log_sigmoid", lambda x, _: -np.logaddexp(0, -(x * 1.0)), 4),
    activation("elu", lambda x, _: np.where(x > 0, x, np.expm1(x * 1.0))),
    Op("where", np.where, trial=where, vast=lambda x, y: sk.where(x > 0, x, y)),
    Op(
        "clip",
        np.clip,
        sample=lambda: {"min": 0, "max": 2},
        trial=clip,
        vast=lambda x, y: sk.clip(x, y, 2),
    ),
    Op("allclose", np.allclose, trial=allclose, vast=sk.allclose),
    Op(
        "addcmul",
        trial=update("addcmul", sk.multiply),
        vast=lambda x, y: sk.addcmul(x, y, x),
        gradients=[
            Gradient(
                [(2, 3), (2, 3), (3,), ()],
                sk.addcmul,
                lambda c, x, y, v: c + v * x * y,
                mixes_layouts=False,
            )
        ],
    ),
    Op("addcdiv", trial=update("addcdiv", sk.divide), vast=lambda x, y: sk.addcdiv(x, y, x)),
    Op(
        "addr",
        trial=addr,
        vast=lambda x, y: sk.addr(x[(0,) * (x.ndim - 2)], last_row(x), last_row(y)),
        gradients=[
            Gradient(
                [(2, 3), (2,), (3,), (), ()],
                sk.addr,
                lambda c, x, y, b, a: b * c + a * np.outer(x, y),
                mixes_layouts=False,
            )
        ],
    ),
    Op(
        "fuse",
        methods=(),
        sample=lambda: {"fn": sk.sin},
        trial=fuse,
        vast=lambda x, y: FUSED(x, y, 2),
    ),
]
