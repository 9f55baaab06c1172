import contextlib
import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import structural_rank

import sparsekit as sk
from sparsekit.linalg import factorize
from sparsekit.linalg.direct import analysis, readout
from sparsekit.storage import arrays
from sparsekit_kernels.cpu.factors import schedule
from sparsekit_kernels.cpu.factors.packing import Blocks, packed
from tests.linalg import systems
from tests.linalg.systems import assert_close, numbers, tolerance
from tests.memory import peak_bytes
from tests.strategies import seeds, stored_cells
from tests.terminal import terminal

dtypes = st.sampled_from(["float64", "float64", "float32", "complex128"])
orderings = st.sampled_from(["auto", "amd", "nested_dissection", "natural", "shuffled"])


def graph(rng, size):
    """Symmetric flags without a diagonal: scattered, a forest, a grid, dense rows, or nothing."""
    at = np.arange(size)
    cells = [
        lambda: rng.random((size, size)) < rng.choice([0.02, 0.1, 0.9]),
        lambda: (
            (at[:, None] * rng.random((size, 1))).astype(int)
            == at * (rng.random(size) < 0.9) - (at == 0)
        ),
        lambda: np.isin(at[:, None] - at, [1, int(size**0.5)]),
        lambda: (rng.random((size, size)) < 0.02) | (rng.random((size, 1)) < 0.05),
        lambda: np.kron(rng.random((size, size)) < 0.1, np.ones((3, 3), bool))[:size, :size],
        lambda: np.zeros((size, size), bool),
    ][rng.integers(6)]()
    return (cells | cells.T) & (at[:, None] != at)


def definite(rng, size, dtype):
    half = np.tril(numbers((size, size), dtype, rng.integers(99)) * graph(rng, size))
    a = half + half.conj().T
    return a + np.diag(np.abs(a).sum(axis=1) + 0.1).astype(dtype)


def _with_weak_diagonal(rng, a):
    """Most pivots must be paired or delayed. A few strong ones make it regular."""
    diagonal = rng.choice([0, 1e-9, 1e-3, 1, -1], len(a))
    for _ in range(99):
        if not len(a) or np.linalg.cond(found := a + np.diag(diagonal).astype(a.dtype)) < 1e4:
            return found if len(a) else a
        weakest = np.abs(np.linalg.svd(found)[2][-1]).argmax()
        diagonal[weakest] = rng.uniform(1, 3)
    return a + np.diag(np.abs(a).sum(axis=1) + 1).astype(a.dtype)


def indefinite(rng, size, dtype):
    half = np.tril(numbers((size, size), dtype, rng.integers(99)) * graph(rng, size))
    return _with_weak_diagonal(rng, half + half.conj().T)


def symmetric(rng, size, dtype):
    half = np.tril(numbers((size, size), dtype, rng.integers(99)) * graph(rng, size))
    return _with_weak_diagonal(rng, half + half.T)


def general(rng, size, dtype):
    cells = graph(rng, size) & (rng.random((size, size)) < rng.choice([0.5, 1]))
    a = _with_weak_diagonal(rng, numbers((size, size), dtype, rng.integers(99)) * cells)
    return a[rng.permutation(size)] if rng.random() < 0.4 else a


def reducible(rng, size, dtype):
    """A triangle with one general block on its diagonal, in shuffled rows and columns."""
    a = np.tril(definite(rng, size, dtype))
    first, end = np.sort(rng.integers(size + 1, size=2))
    a[first:end, first:end] = general(rng, end - first, dtype)
    rows = rng.permutation(size)
    return a[rows][:, rng.permutation(size) if rng.random() < 0.5 else rows]


KINDS = {definite: "cholesky", indefinite: "ldl", symmetric: "ldl", general: "lu", reducible: "lu"}


def drawn(build, size, dtype, ordering, seed, kind=None):
    rng = np.random.default_rng(seed)
    a = build(rng, size, dtype)
    ordering = rng.permutation(size) if ordering == "shuffled" else ordering
    return a, factorize(sk.from_dense(a), kind or KINDS[build], ordering=ordering), ordering


@pytest.mark.parametrize("build", KINDS, ids=lambda build: build.__name__)
@given(st.integers(0, 90), dtypes, orderings, seeds, st.sampled_from([(), (0,), (2,), (11,)]))
def test_solutions_and_determinants(both_paths, build, size, dtype, ordering, seed, columns):
    a, f, _ = drawn(build, size, dtype, ordering, seed)
    assert (f.kind, f.shape, f.dtype) == (KINDS[build], a.shape, dtype)
    wide, b = a.astype(np.promote_types(dtype, float)), numbers((size, *columns), dtype)
    for trans, matrix in {"N": wide, "T": wide.T, "H": wide.conj().T}.items():
        x = f.solve(b, trans)
        assert x.dtype == dtype
        assert_close(x, np.linalg.solve(matrix, b), 100 * tolerance(dtype))
    np.testing.assert_allclose(f.slogdet(), np.linalg.slogdet(wide), 1e-6, 100 * tolerance(dtype))


@pytest.mark.parametrize("trans", "NT")
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_an_entry_that_looks_like_rounding_counts_beside_a_huge_unknown(trans, dtype):
    a = np.array([[2, 1, 1e-20], [1, 2, 0], [0, 0, 1]], dtype)
    f, x = factorize(sk.from_dense(a if trans == "N" else a.T), "cholesky"), [1, 2, 1e20]
    np.testing.assert_allclose(f.solve((a @ x).astype(dtype), trans), x, 1e-6)


@pytest.mark.parametrize("trans", "NT")
def test_correcting_for_asymmetry_does_not_refuse_what_cholesky_solves(trans):
    a = np.zeros((4, 4), "float32")
    a[:2, :2], a[2:, 2:], a[2, 0] = [[1, 1], [1, 1 + 2**-22]], [[2, 1], [1, 2]], 1e-7
    f, b = factorize(sk.from_dense(a if trans == "N" else a.T)), np.float32([1, 0, 1, 0])
    assert f.kind == "cholesky"
    np.testing.assert_allclose(f.solve(b, trans), np.linalg.solve(a.astype(float), b), 1e-6)


def citations(size):
    """Each row refers to four earlier ones, mostly to the same few, and all are then shuffled."""
    rng = np.random.default_rng(0)
    rows, order = np.arange(1, size).repeat(4), rng.permutation(size)
    cells = order[rows], order[(rows * rng.random(len(rows)) ** 3).astype(int)]
    return sp.eye_array(size, format="csr") - sp.csr_array(
        (rng.random(len(rows)) / 4, cells), (size, size)
    )


def test_a_shuffled_triangle_with_hubs_does_not_fill():
    a, x = citations(20_000), numbers(20_000)
    for matrix in (a, a.T, a[::-1]):
        f = factorize(matrix)
        assert f.nnz == a.nnz
        assert_close(f.solve(matrix @ x), x, 1e-12)


def test_new_values_may_make_a_triangle_singular_or_symmetric():
    a = sk.from_scipy(citations(300))
    f, (rows, columns) = factorize(a), a.to_sparse_coo().indices().numpy()
    singular = a.with_values(a.values().numpy() * ((rows != 7) | (columns != 7)))
    g, b = f.refactor(singular), singular @ numbers(300)
    assert g.slogdet().sign == 0
    assert_close(singular @ g.solve(b), b, 1e-8)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        g.solve(b + 1)
    assert_close(f.refactor(a.with_values(2.0 * (rows == columns))).solve(b), b / 2, 1e-15)


@pytest.mark.parametrize("build", [definite, indefinite], ids=lambda build: build.__name__)
@given(st.integers(0, 90), dtypes, orderings, seeds)
def test_inertia_and_entries_of_the_inverse(both_paths, build, size, dtype, ordering, seed):
    a, f, _ = drawn(build, size, dtype, ordering, seed)
    values, entries = np.linalg.eigvalsh(a), f.inverse_entries()
    assert f.inertia == ((values > 0).sum(), (values < 0).sum(), 0)
    np.testing.assert_array_equal(stored_cells(entries), a != 0)
    inverse = np.linalg.inv(a.astype(np.promote_types(dtype, float)))
    atol = 1000 * tolerance(dtype) * np.abs(inverse).max(initial=0)
    np.testing.assert_allclose(entries.to_numpy(), inverse * (a != 0), atol=atol)


@given(st.integers(0, 90), dtypes, orderings, seeds)
def test_choleskys_triangle(both_paths, size, dtype, ordering, seed):
    a, f, ordering = drawn(definite, size, dtype, ordering, seed, "auto")
    order = f.permutation
    assert_close(f.L.to_numpy(), np.linalg.cholesky(a[order][:, order]), 10 * tolerance(dtype))
    assert f.L.nnz() <= f.nnz <= size * (size + 1) // 2
    if not isinstance(ordering, str):
        assert (order.tolist(), f.L.nnz()) == (ordering.tolist(), f.nnz)


@pytest.mark.parametrize("build", KINDS, ids=lambda build: build.__name__)
@given(
    st.integers(1, 20), st.sampled_from(["float64", "complex128"]), st.sampled_from("NTH"), seeds
)
def test_gradients(build, size, dtype, trans, seed):
    """The oracle is the change of the result along a random direction."""
    a = build(np.random.default_rng(seed), size, dtype)
    b, weights = numbers((2, size, 2), dtype)
    along, of_b = numbers((size, size), dtype, 3) * (a != 0), numbers((size, 2), dtype, 4)
    has_determinant = build in (definite, indefinite)
    along = along + along.conj().T if has_determinant else along

    turn = {"N": np.asarray, "T": np.transpose, "H": lambda one: one.conj().T}[trans]
    change = np.linalg.solve(turn(a), of_b - turn(along) @ np.linalg.solve(turn(a), b))
    expected = (weights * change).sum() + has_determinant * np.trace(np.linalg.solve(a, along))
    matrix, load = sk.from_dense(a), sk.to_tensor(b, stop_gradient=False)
    matrix.stop_gradient = False
    f = factorize(matrix)
    total = (weights * f.solve(load, trans)).sum().real()
    (total + f.slogdet().logabsdet if has_determinant else total).backward()
    slope = np.vdot(matrix.grad.to_numpy(), along) + np.vdot(load.grad.numpy(), of_b)
    np.testing.assert_allclose(slope.real, expected.real, 1e-8, 1e-8)


def test_what_has_no_gradient_says_so_only_in_a_backward_pass():
    a = sk.from_scipy(systems.line(5))
    a.stop_gradient = False
    f = factorize(a)
    for result in (f.L, f.inverse_entries()):
        with pytest.raises(ValueError, match="has no gradient; detach"):
            result.sum().backward()
    with pytest.raises(ValueError, match="gradient of the determinant needs"):
        factorize(a, "lu").slogdet()


def test_gradients_flow_through_torch_function():
    torch = pytest.importorskip("torch")
    pattern, b = sk.from_scipy(systems.line(6)), numbers(6)

    def loss(scale):
        f = factorize(pattern * scale)
        return f.solve(b).sum() + f.slogdet()[1]

    scale = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    sk.torch_function(loss)(scale).backward()
    assert_close(scale.grad.item(), 3 - np.linalg.solve(pattern.to_numpy(), b).sum() / 4, 1e-12)


@pytest.mark.parametrize(
    ("a", "kind"),
    [
        (systems.diffusion(14, (1, 1, 1)), "cholesky"),
        (
            systems.diffusion(14, (1, 1, 1))
            - 6 * sp.eye_array(2744)
            + sp.diags_array(numbers(2744) / 99),
            "ldl",
        ),
        (
            systems.diffusion(14, (1, 1, 1))
            + 7 * sp.eye_array(2744, k=1)
            - 7 * sp.eye_array(2744, k=-1),
            "lu",
        ),
    ],
)
@pytest.mark.parametrize("ordering", ["amd", "nested_dissection"])
def test_wide_fronts_are_bit_identical_on_any_threads(set_threads, a, kind, ordering):
    b, results = numbers((2744, 9)), []
    for threads in (1, 2, 8):
        set_threads(threads)
        f = factorize(a, ordering=ordering)
        results.append([f.solve(b), f.solve(b[:, 0]), f.slogdet()[1]])
        results[-1] += [] if kind == "lu" else [f.inverse_entries().values().numpy()]
    assert f.kind == kind
    assert systems.residual(a, results[0][0], b) < 1e-11
    if kind != "lu":
        assert_close((a * f.inverse_entries().to_scipy()).sum(axis=1), np.ones(2744), 1e-8)
    np.testing.assert_equal(results[1:], results[:2])


def test_dissection_fills_less_on_a_cube_and_minimum_degree_than_no_ordering():
    a = systems.diffusion(22, (1, 1, 1))
    sizes = [factorize(a, ordering=one).nnz for one in ("nested_dissection", "amd", "natural")]
    assert 1.15 * sizes[0] < sizes[1] < sizes[2] / 2


def test_a_dense_row_causes_no_fill():
    a = sp.block_array(
        [
            [[[1e5]], np.ones((1, 30_000))],
            [np.ones((30_000, 1)), systems.line(30_000) + sp.eye_array(30_000)],
        ]
    )
    assert factorize(a).nnz < 100_000


@pytest.mark.parametrize("corner", [0.0, 1.0, -1.0])
def test_a_dense_constraint_delays_few_pivots(corner):
    ones = np.ones((3000, 1))
    a = sp.block_array([[[[corner]], ones.T], [ones, systems.line(3000)]]).tocsr()
    f, b = factorize(a), numbers(3001)
    for one in (f, f.refactor(a).refactor(a)):
        assert one._factored.factors.widths.max() < 100
        assert one.inertia == (3000, 1, 0)
        assert systems.residual(a, one.solve(b), b) < 1e-9


def test_the_updates_take_little_memory_beside_the_factors(set_threads):
    set_threads(2)
    a = sk.from_scipy(systems.diffusion(30, (1, 1, 1)))
    f = factorize(a, ordering="nested_dissection")
    own = readout.nbytes(f._factored)
    assert own < peak_bytes(lambda: f.refactor(a)) < 1.5 * own + a.nbytes


@given(st.integers(0, 30), seeds)
def test_packed_blocks_meet_neither_each_other_nor_written_panels(count, seed):
    rng = np.random.default_rng(seed)
    sizes, births = rng.integers(1, 30, count), rng.integers(0, 100, count)
    deaths = rng.integers(births + 1, 101)
    starts = packed(Blocks(sizes, births, deaths), 100, 20, 50)
    is_used = np.tri(100, 1200, dtype=bool)  # by time and address
    is_used[:50, 100:120] = True
    for start, size, birth, death in zip(starts, sizes, births, deaths, strict=True):
        assert not start < 100 < start + size
        assert not is_used[birth:death, start : start + size].any()
        is_used[birth:death, start : start + size] = True


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_structurally_singular_matrix_has_no_determinant_and_no_inverse(is_symmetric):
    """Six rows share five columns, so rounding seldom leaves a pivot of exactly zero."""
    for seed in range(20):
        a = numbers((12, 12), "float64", seed)
        a[:6, :7] = 0
        a = np.triu(a) + np.triu(a, 1).T if is_symmetric else a
        assert structural_rank(sp.csr_array(a)) < 12
        f = factorize(a)
        assert tuple(f.slogdet()) == (0, -np.inf)
        if is_symmetric:
            with pytest.raises(np.linalg.LinAlgError, match="has no inverse"):
                f.inverse_entries()


def test_new_values_reuse_the_analysis(monkeypatch):
    a, b = sk.from_scipy(systems.diffusion(9)), numbers(81)
    f = factorize(a)
    monkeypatch.setattr(analysis, "ordered", None)
    shifted = a.with_values(a.values() - 3.3 * (a.values() > 0))
    for other, g in ((2 * a, factorize(2 * a)), (shifted, f.refactor(shifted.to_scipy().tocsc()))):
        assert systems.residual(other.to_scipy(), g.solve(b), b) < 1e-12
    assert (f.kind, g.kind) == ("cholesky", "ldl")
    assert systems.residual(a.to_scipy(), f.solve(b), b) < 1e-12
    with pytest.raises(ValueError, match="refactor: a must store the same cells"):
        f.refactor(sk.eye(81))


def test_many_delayed_pivots_get_more_room():
    a = sp.block_array([[None, (eye := sp.eye_array(300))], [eye, systems.line(300)]]).tocsr()
    for kind in ("ldl", "lu"):
        assert (
            systems.residual(a, factorize(a, kind, ordering="natural").solve(b := numbers(600)), b)
            < 1e-13
        )


def test_symmetry_up_to_rounding_and_rows_that_fix_a_value_are_recognised():
    wall, b = np.arange(100) < 10, numbers((100, 2))
    a = systems.diffusion(10, roughness=1)
    a.data *= 1 + 1e-15 * numbers(a.nnz)
    assert factorize(a).kind == "cholesky"
    a = (sp.diags_array(1.0 * ~wall) @ a + sp.diags_array(3.0 * wall)).toarray()
    f = factorize(a)
    assert f.kind == "cholesky"
    assert_close(f.solve(b), np.linalg.solve(a, b), 1e-12)
    assert_close(f.solve(b, "T"), np.linalg.solve(a.T, b), 1e-12)
    np.testing.assert_allclose(f.slogdet(), np.linalg.slogdet(a))
    for read in (lambda: f.L, lambda: f.inertia, f.inverse_entries):
        with pytest.raises(ValueError, match=r"Hermitian|kind='cholesky'"):
            read()


def test_a_value_may_be_fixed_twice_if_the_loads_agree():
    a = np.array([[0, 0.41], [0, -2.94]])
    f = factorize(a)
    for b in (a @ numbers((2, 40))).T:
        assert_close(a @ f.solve(b), b, 1e-14)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        f.solve([1.0, 1.0])


@pytest.mark.parametrize("kind", ["auto", "lu"])
@pytest.mark.parametrize("a", [systems.free_grid(30, 1), 0.1 * systems.free_grid(12)])
def test_a_singular_matrix(a, kind):
    f, b = factorize(a, kind), a @ numbers(a.shape[0])
    assert systems.residual(a, f.solve(b), b) < 1e-10
    with pytest.raises(np.linalg.LinAlgError, match="solve: the matrix is singular"):
        f.solve(b + 1)
    if kind == "auto":
        assert f.inertia == (a.shape[0] - 1, 0, 1)
        with pytest.raises(np.linalg.LinAlgError, match="has no inverse"):
            f.inverse_entries()
    assert tuple(factorize(np.ones((3, 3)), kind).slogdet()) == (0, -np.inf)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.diag([1.0, 1, -1]), {"kind": "cholesky"}, "not positive definite: the pivot in row 2"),
        ([[1.0, 0, 0], [0, 1, 2], [0, 2, 1]], {"kind": "cholesky"}, "the pivot in row [12]"),
        (systems.free_grid(12) / 3, {"kind": "cholesky"}, "not positive definite"),
        ([[1.0, 0, 0], [0, 9, 2], [0, 0, 9]], {"kind": "cholesky"}, "row [12] differs from column"),
        (np.tri(2), {"kind": "ldl"}, "not Hermitian.*kind='lu'"),
        ([[1, 1j], [1j, 1]], {"kind": "cholesky"}, "not Hermitian.*kind='ldl'"),
        (np.diag([1, np.nan]), {}, "a contains NaN"),
        (np.ones((2, 3)), {}, "must be a square matrix"),
        (np.eye(2), {"kind": "qr"}, "kind must be one of"),
        (np.eye(2), {"ordering": "metis"}, "ordering must be one of"),
        (np.eye(2), {"ordering": [1, 1]}, "each integer from 0 to 1 once"),
    ],
)
def test_bad_input_is_refused_with_its_cause(a, options, message):
    with pytest.raises(ValueError, match=f"^factorize: .*{message}"):
        factorize(a, **options)


def test_no_units_hide_an_unsymmetric_entry():
    a, units = np.full((3, 3), 0.1) + np.eye(3), np.array([1e-9, 1e-9, 1e9])
    a[0, 1] = 0.2
    assert factorize(units[:, None] * a * units).kind == "lu"


def test_factors_that_cannot_fit_are_refused_with_their_size(monkeypatch):
    monkeypatch.setattr(arrays, "_physical_memory", lambda: 1 << 30)
    arrow = sp.eye_array(40_000, format="lil") * 1e5
    arrow[0, 1:] = arrow[1:, 0] = 1
    with pytest.raises(MemoryError, match=r"800,020,000 entries needs [\d,]+ bytes"):
        factorize(arrow, ordering="natural")


def test_an_inversion_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    f = factorize(systems.diffusion(30))
    monkeypatch.setattr(arrays, "_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(arrays, "_physical_memory", lambda: 1000)
    with pytest.raises(MemoryError, match=r"inverting on the pattern.* needs [\d,]+ bytes"):
        f.inverse_entries()


def test_it_is_an_operator_that_threads_may_share():
    a, b = systems.diffusion(20), numbers((8, 400))
    f = factorize(a)
    assert sla.cg(a, b[0], M=f, maxiter=2)[1] == sk.linalg.gmres(a, b[0], M=f, maxiter=1)[1] == 0
    for eigsh in (sla.eigsh, sk.linalg.eigsh):
        values = eigsh(a, 1, sigma=0, OPinv=f)[0]
        assert_close(values, np.linalg.eigvalsh(a.toarray())[:1], 1e-10)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(f.solve, b)], [f @ one for one in b])
    assert copy.deepcopy(f) is f
    with pytest.raises(TypeError, match="pickle the matrix"):
        pickle.dumps(f)
    assert repr(f).startswith(
        "Factorization(kind='cholesky', shape=(400, 400), dtype=float64, nnz="
    )


def test_later_writes_to_the_matrix_do_not_reach_its_factors():
    a, b = systems.unsymmetric(30), numbers(30)
    f, expected = factorize(a), np.linalg.solve(a.toarray(), b)
    a.data[:], a.indices[:] = 1, 0
    assert_close(f.solve(b), expected, 1e-13)


def test_progress_shows_and_ctrl_c_stops_a_factorisation(monkeypatch):
    monkeypatch.setattr("sparsekit.support.progress.SECONDS_BEFORE_PROGRESS", 0)
    with terminal() as screen:
        factorize(systems.diffusion(20))
    assert "factorize" in screen.getvalue()

    def interrupted(share):
        shares.append(share)
        signal.raise_signal(signal.SIGINT)

    shares = []
    monkeypatch.setattr(
        "sparsekit.linalg.direct.factors.progress_bar",
        lambda label: contextlib.nullcontext(interrupted),
    )
    with pytest.raises(KeyboardInterrupt):
        factorize(systems.diffusion(30, (1, 1, 1)))
    assert shares[0] < 0.9


def test_inverting_on_the_pattern_reports_often_even_on_one_thread(monkeypatch, set_threads):
    """Ctrl-C is noticed whenever progress is reported."""
    set_threads(1)
    f, shares = factorize(systems.diffusion(14, (1, 1, 1))), []
    monkeypatch.setattr(schedule, "MAX_TASK_COST", 100_000)
    monkeypatch.setattr(
        readout, "progress_bar", lambda label: contextlib.nullcontext(shares.append)
    )
    f.inverse_entries()
    assert np.diff([0, *shares, 1]).max() < 0.5


@pytest.mark.parametrize(
    "name",
    ["matrices/bayer10", "matrices/helmholtz_2D"]
    + [f"systems/{name}" for name in ("OPF_6000", "bratu3d", "epb1", "wang4", "cvxbqp1")],
)
def test_real_matrices_have_a_small_backward_error_in_every_row(shared_data, name):
    a = sk.load(shared_data / f"{name}.mtx.gz").to_scipy().tocsr()
    x = factorize(a).solve(b := a @ numbers(a.shape[0], a.dtype))
    assert (np.abs(a @ x - b) <= 1e-12 * (abs(a) @ np.abs(x) + np.abs(b))).all()
