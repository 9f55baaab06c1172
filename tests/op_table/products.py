"""The rows of the products."""

import math
import operator

import numpy as np

import sparsekit as sk
from tests.op_table.elementwise import last_row
from tests.op_table.op import Gradient, Op
from tests.op_table.reduce import largest
from tests.op_table.samples import dense, sparse
from tests.oracles.elementwise import elementwise
from tests.oracles.operands import Operand
from tests.oracles.semirings import by_brute_force
from tests.oracles.trial import Expected, like, require_real, require_zero_fill

WIDTHS = (1, 2)  # of dense factors; each further one is another kernel to compile


def contracted(contract, a, b):
    """A sum of products in which unstored zeros take no part, even against inf or NaN."""
    require_zero_fill(a, b)
    finite = [
        np.where(np.isfinite(one.dense), one.dense, np.zeros((), one.dtype)) for one in (a, b)
    ]
    dense = np.array(contract(*finite))
    for special in (np.inf, -np.inf, np.nan):
        for left, right in _pairs_giving(special, a, b):
            dense[contract(left, right)] += special
    if a.is_sparse and b.is_sparse:
        return like(a, dense, contract(a.stored, b.stored))
    return Expected(dense)


def _pairs_giving(special, a, b):
    """Masks of the cells of ``a`` and of ``b`` whose products are ``special``."""
    if np.isfinite(a.dense).all() and np.isfinite(b.dense).all():
        return []
    left, right = (_classes(one) for one in (a, b))
    return [(m, n) for p, m in left for q, n in right if str(p * q) == str(special)]


def _classes(x):
    """The cells that count, grouped by sign and by whether they are finite."""
    signs = x.dense != 0 if x.dtype.kind == "c" else np.sign(x.dense.astype(float))
    cells = np.where(np.isfinite(x.dense), signs, x.dense.real).astype(float)
    members = [(one, cells == one) for one in (0.0, 1.0, -1.0, math.inf, -math.inf)]
    return [(one, mask & x.counted) for one, mask in [*members, (math.nan, np.isnan(cells))]]


def factors(x, source):
    """``x`` and something to multiply it by, in the order in which they fit."""
    batch = source.pick((), (), x.shape[:-2], source.partner(x.shape[:-2]))
    is_sparse = source.chance(0.5)
    make = source.sparse if is_sparse else source.dense
    free = source.pick(*(source.lengths if is_sparse else WIDTHS))
    if source.chance(0.5):
        return x, make(source.pick(x.shape[-1:], *[(*batch, x.shape[-1], free)] * 3))
    inner = x.shape[-2:][0]
    return make(source.pick((inner,), *[(*batch, free, inner)] * 3)), x


def matmul(x, source):
    a, b = factors(x, source)
    return lambda: sk.matmul(a.value, b.value), lambda: contracted(np.matmul, a, b)


def require_matrix(x):
    if x.ndim < 2:
        raise ValueError


def mv(x, source):
    """Ten calls, since a repeated product switches to a faster kernel, which must change no bit."""
    vector = source.dense(x.shape[-1:])

    def call():
        first, *later = (sk.mv(x.value, vector.value) for _ in range(10))
        assert all(np.asarray(one).tobytes() == np.asarray(first).tobytes() for one in later)
        return first

    return call, lambda: require_matrix(x) or contracted(np.matmul, x, vector)


def by_transpose(x, source):
    """A product that caches the transpose of ``x``, or uses the one that is cached."""
    flipped = Operand(x.value, x.dense.T, x.stored.T)
    vector = source.dense(x.shape[:1])
    return lambda: x.value.T @ vector.value, lambda: contracted(np.matmul, flipped, vector)


def as_linear_operator(x, source):
    vector = source.dense(x.shape[-1:], float)

    def oracle():
        if x.ndim != 2:
            raise ValueError
        return Expected(contracted(np.matmul, x, vector).dense, dense_type=np.ndarray)

    return lambda: sk.as_linear_operator(x.value) @ np.asarray(vector.value), oracle


def tensordot(x, source):
    axes = source.axes(x.ndim)
    shape = (*(x.shape[axis] for axis in axes), *source.pick((), (source.pick(*WIDTHS),)))
    y, pairs = source.operand(shape), (axes, tuple(range(len(axes))))
    a, b, pairs = source.pick((x, y, pairs), (y, x, pairs[::-1]))
    return (
        lambda: sk.tensordot(a.value, b.value, pairs),
        lambda: contracted(lambda left, right: np.tensordot(left, right, pairs), a, b),
    )


def masked_matmul(x, source):
    rows, cols = (1, *x.shape)[-2:]
    a = source.operand((*source.pick((), x.shape[:-2]), rows, 2))
    b = source.operand((*source.pick((), x.shape[:-2]), 2, cols))

    def oracle():
        require_matrix(x)
        require_zero_fill(x)
        full = contracted(np.matmul, a, b).dense
        return like(x, np.where(x.edges, full, np.zeros((), full.dtype)), x.edges)

    return lambda: sk.masked_matmul(a.value, b.value, x.value), oracle


def scaled_product(ours, contract, make_factors, ranks):
    def trial(x, source):
        a, b = make_factors(x, source)
        fits = x.ndim in ranks
        addend = source.operand(np.shape(contract(a.counted, b.counted)) if fits else ())
        beta, alpha = source.pick((1.0, 1.0), (2, 3), (0.5, 2), (0, 1))

        def oracle():
            if not fits:
                raise ValueError
            product = contracted(contract, a, b)
            dense = beta * addend.dense + alpha * product.dense
            return like(addend, dense) if addend.is_sparse and product.layout else Expected(dense)

        return lambda: ours(addend.value, a.value, b.value, beta, alpha), oracle

    return trial


def kron(x, source):
    y = source.operand(tuple(source.pick(1, 2, 2) for _ in range(source.between(1, 3))))
    a, b = source.pick((x, y), (y, x))

    def oracle():
        factors = a, b
        if not y.is_sparse:
            require_zero_fill(x)
        if not y.is_sparse and np.isfinite(x.dense).all():
            nonzero = Operand(
                sk.from_dense(y.dense, x.layout if y.ndim > 1 else "coo"), y.dense, y.dense != 0
            )
            factors = [nonzero if one is y else one for one in factors]
        first, second = (np.arange(one.dense.size).reshape(one.shape) for one in factors)
        outer, inner = np.kron(first, np.ones_like(second)), np.kron(np.ones_like(first), second)
        expected = elementwise(np.multiply, *map(_taken, factors, (outer, inner)))
        if y.is_sparse:
            return expected
        in_layout = like(x, expected.dense, expected.stored)
        in_layout.masked = expected.masked
        return in_layout

    return lambda: sk.kron(a.value, b.value), oracle


def _taken(x, cells):
    return Operand(
        x.value, x.dense.ravel()[cells], x.stored.ravel()[cells] if x.is_sparse else None
    )


def nearest_neighbors(x, source):
    def oracle():
        require_real(x)
        if x.ndim != 2:
            raise ValueError
        require_zero_fill(x)
        if len(x.dense) < 2 or not np.isfinite(x.dense).all():
            raise ValueError
        points = x.dense.astype(float)
        unit = np.abs(points).max(initial=0) or 1
        distances = np.linalg.norm((points[:, None] - points) / unit, axis=2) * unit
        nearest = np.sort(distances)[:, 1:2].astype("f" if x.dtype == "f" else "d")
        return Expected(nearest, ulps=64)

    return lambda: sk.nearest_neighbors(x.value, 1)[0], oracle


def matmul_topk(x, source):
    y = source.sparse((*source.pick((), x.shape[:-2]), x.shape[-1], source.pick(*source.lengths)))
    count, threshold = source.between(0, 3), source.pick(None, 0)

    def oracle():
        require_real(x)
        require_zero_fill(x)
        require_real(y)
        product = contracted(np.matmul, x, y)
        return largest(x, product, count, product.stored & (threshold is None or product.dense > 0))

    return lambda: sk.matmul_topk(x.value, y.value, count, threshold), oracle


def matmul_reduce(x, source):
    y = source.operand((x.shape[-1], *source.pick((), (2,))))

    def oracle():
        if x.ndim > 2:
            raise ValueError
        require_zero_fill(x, y)
        cells, has_terms = by_brute_force(x.dense, x.edges, y.dense, y.edges, "any", "one")
        return like(x, cells, has_terms) if y.is_sparse else Expected(cells)

    return lambda: sk.matmul_reduce(x.value, y.value, "any", "one"), oracle


def einsum(x, source):
    y = source.dense(x.shape[-1:])

    def oracle():
        require_zero_fill(x)
        return contracted(np.matmul, x, y)

    if x.ndim == 1:
        return lambda: sk.einsum("i->i", x.value), lambda: like(x, x.dense, x.stored)
    is_narrow = x.shape[-1] == 1 and x.fill  # no sum is left, and a fill may be scaled
    return (
        matmul(x, source) if is_narrow else (lambda: sk.einsum("...j,j", x.value, y.value), oracle)
    )


def pca_lowrank(x, source):
    """With every component, the factors multiply back to the matrix."""

    def call():
        u, s, v = (one.numpy() for one in sk.pca_lowrank(x.value, min(x.shape[-2:]), center=False))
        assert u.dtype == np.promote_types(np.result_type(x.dtype, 1.0), np.float32)
        error = np.linalg.norm(u * s[..., None, :] @ v.conj().mT - x.dense)
        return bool(error <= 1000 * np.finfo(u.dtype).eps * np.linalg.norm(s))

    def oracle():
        require_matrix(x)
        require_zero_fill(x)
        np.asarray_chkfinite(x.dense)
        return Expected(True, dense_type=bool)

    return call, oracle


def stacked_product(x, y):
    return sk.addbmm(x[0], x, y) if x.ndim == 3 else sk.addbmm(x, x[None], y[None])


def dense_kronsum(a, b):
    inner, outer = (np.eye(len(one), dtype=bool) for one in (a, b))
    terms = np.where(outer[:, None, :, None], a[None, :, None, :], a.dtype.type(0))
    terms = terms + np.where(inner[None, :, None, :], b[:, None, :, None], b.dtype.type(0))
    return terms.reshape(len(a) * len(b), len(a) * len(b))


def kronsum(x, source):
    x = source.sparse(x.shape[:1] * 2) if source.chance(0.8) else x
    y = source.operand(source.shape(1) * 2)

    def oracle():
        if x.shape != x.shape[:1] * 2:
            raise ValueError
        require_zero_fill(x, y)
        return like(x, dense_kronsum(x.dense, y.dense))

    return lambda: sk.kronsum(x.value, y.value), oracle


ROWS = [
    Op("matmul", np.matmul, operator=operator.matmul, trial=matmul, vast=sk.matmul),
    Op("mv", np.matmul, trial=mv, vast=lambda x, y: sk.mv(x, last_row(y))),
    Op("x.T @ vec", function=lambda x, vec: x.T @ vec, methods=(), trial=by_transpose),
    Op("as_linear_operator", methods=(), trial=as_linear_operator),
    Op(
        "masked_matmul",
        sample=lambda: {"x": dense()},
        trial=masked_matmul,
        vast=lambda x, y: sk.masked_matmul(x, y, x),
    ),
    Op(
        "matmul_topk",
        sample=lambda: {"a": sparse(), "b": sparse()},
        trial=matmul_topk,
        vast=lambda x, y: sk.matmul_topk(x, y, 2),
    ),
    Op("nearest_neighbors", trial=nearest_neighbors),
    Op("matmul_reduce", trial=matmul_reduce),
    Op(
        "einsum(formula, x, y)",
        function=lambda x, y: sk.einsum("ij,jk,ik->ik", x, y, x),
        methods=(),
        trial=einsum,
        vast=lambda x, y: sk.einsum("...j,...j->...j", x, y),
    ),
    Op("pca_lowrank", trial=pca_lowrank),
    Op("kron", np.kron, trial=kron, gradients=[Gradient([(2, 3), (2, 1, 2)], sk.kron, np.kron)]),
    Op(
        "kronsum",
        methods=(),
        trial=kronsum,
        gradients=[Gradient([(2, 2), (3, 3)], sk.kronsum, dense_kronsum)],
    ),
    Op(
        "tensordot",
        np.tensordot,
        trial=tensordot,
        vast=lambda x, y: sk.tensordot(x, y, x.ndim - 1),
        gradients=[
            Gradient([(2, 3, 4), (4, 2, 2)], lambda x, y: np.tensordot(x, y, ([2, 0], [0, 1]))),
            Gradient([(2, 3), (3, 2)], lambda x, y: np.tensordot(x, y, 0)),
            Gradient([(2, 3), (2, 3)], np.tensordot),
        ],
    ),
    Op(
        "addmm",
        trial=scaled_product(sk.addmm, np.matmul, factors, range(1, 65)),
        vast=lambda x, y: sk.addmm(y, x, y),
    ),
    Op(
        "addmv",
        sample=lambda: {"input": dense()[0]},
        trial=scaled_product(
            sk.addmv, np.matmul, lambda x, source: (x, source.operand(x.shape[-1:])), range(2, 65)
        ),
        vast=lambda x, y: sk.addmv(x[-1], x, last_row(y)),
        gradients=[
            Gradient(
                [(3,), (3, 4), (4,)],
                lambda c, x, v: sk.addmv(c, x, v, 2, 3),
                lambda c, x, v: 2 * c + 3 * x @ v,
            )
        ],
    ),
    Op(
        "addbmm",
        sample=lambda: {"x": sparse((1, 3, 3)), "y": np.ones((1, 3, 3))},
        trial=scaled_product(
            sk.addbmm,
            lambda left, right: np.tensordot(left, right, ((0, 2), (0, 1))),
            lambda x, source: (x, source.operand((x.shape[0], x.shape[-1], 2))),
            [3],
        ),
        vast=stacked_product,
        gradients=[
            Gradient(
                [(3, 2), (2, 3, 4), (2, 4, 2)],
                lambda c, x, y: sk.addbmm(c, x, y, 2, 3),
                lambda c, x, y: 2 * c + 3 * (x @ y).sum(0),
            )
        ],
    ),
]
