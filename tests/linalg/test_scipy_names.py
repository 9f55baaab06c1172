"""The functions under SciPy's names, against SciPy and dense NumPy."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose

import sparsekit as sk
from sparsekit import linalg
from sparsekit.linalg.scipy_names import direct

SIZE = 30
NAMES = "spsolve splu factorized spsolve_triangular eigs lobpcg lsqr norm aslinearoperator"
B = np.random.default_rng(1).standard_normal((SIZE, 3))
each_form = pytest.mark.parametrize("form", [sk.from_scipy, sp.csc_array, sp.coo_matrix])


def matrix(dtype=float):
    a = sp.random_array((SIZE, SIZE), density=0.1, dtype=dtype, rng=np.random.default_rng(0))
    return (a + sp.diags_array(np.arange(2.0, SIZE + 2))).tocsr()


def test_importing_leaves_scipys_solvers_unloaded():
    code = "import sys, sparsekit; assert 'scipy.sparse.linalg' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", NAMES.split())
def test_the_arguments_are_scipys(name):
    ours, theirs = (
        [(one.name, one.default) for one in inspect.signature(function).parameters.values()]
        for function in (getattr(linalg, name), getattr(sla, name))
    )
    assert ours[: len(theirs)] == theirs


def test_every_other_name_of_scipys_says_what_to_call():
    assert linalg.LinearOperator is sla.LinearOperator
    for name in {*sla.__all__} - {*linalg.__all__, "LinearOperator"}:
        with pytest.raises(AttributeError, match=f"'{name}'; "):
            getattr(linalg, name)
    with pytest.raises(AttributeError, match=r"'nothing'$"):
        _ = linalg.nothing


@each_form
@pytest.mark.parametrize(
    "b", [B, B[:, 0], B[:, :1], B * 1j, sp.csc_array(B[:, :1]), sk.from_dense(B[:, 0])]
)
def test_spsolve_gives_a_vector_for_a_column(form, b):
    x, dense = linalg.spsolve(form(matrix()), b), b if isinstance(b, np.ndarray) else b.toarray()
    assert type(x) is np.ndarray
    assert_allclose(x, np.linalg.solve(matrix().toarray(), dense).squeeze(), strict=True)


@pytest.mark.parametrize(
    ("form", "result"),
    [(sk.from_scipy, sk.CSRTensor), (sp.csr_matrix, sp.csr_matrix), (sp.coo_array, sp.csc_array)],
)
def test_spsolve_gives_a_sparse_result_for_sparse_columns(form, result, monkeypatch):
    monkeypatch.setattr(direct, "_BLOCK_CELLS", 7 * SIZE)
    x = linalg.spsolve(form(sp.tril(matrix())), sp.eye_array(SIZE))
    assert type(x) is result
    assert_allclose(x.toarray(), np.linalg.inv(np.tril(matrix().toarray())), atol=1e-14)
    assert not np.triu(x.toarray(), 1).any()


@pytest.mark.parametrize("b", [B[:, :1], sk.from_dense(B)])
def test_spsolve_has_gradients(b):
    a, dense = sk.to_tensor(sk.from_scipy(matrix()), stop_gradient=False), matrix().toarray()
    linalg.spsolve(a, b).sum().backward()
    x = np.linalg.solve(dense, B[:, : b.shape[1]])
    expected = -np.linalg.solve(dense.T, np.ones_like(x)) @ x.T
    assert_allclose(a.grad.to_numpy(), expected * (dense != 0), atol=1e-13)


@pytest.mark.parametrize("rows", [[[1, 1], [1, 1]], [[1, 0], [2, 0]], [[0, 0], [0, 0]]])
def test_singular_matrices_are_refused(rows):
    a = sp.csc_array(np.array(rows, float))
    with pytest.raises(np.linalg.LinAlgError, match=r"^spsolve: .*singular"):
        linalg.spsolve(a, [1.0, 0.0])
    for function in (linalg.splu, linalg.factorized):
        with pytest.raises(RuntimeError, match="Factor is exactly singular"):
            function(a)


def test_splu_refuses_a_singular_pattern_whatever_rounding_leaves():
    rng = np.random.default_rng(0)
    for _ in range(200):
        a = sp.random_array((12, 12), density=0.25, rng=rng, format="csc")
        if sp.csgraph.structural_rank(a) < 12:
            with pytest.raises(RuntimeError, match="exactly singular"):
                linalg.splu(a)


@each_form
@pytest.mark.parametrize("dtype", [float, complex])
def test_splu_solves_and_has_consistent_factors(form, dtype):
    lu, dense = linalg.splu(form(matrix(dtype))), matrix(dtype).toarray()
    for trans, system in {"N": dense, "T": dense.T, "H": dense.conj().T}.items():
        assert_allclose(lu.solve(B, trans), np.linalg.solve(system, B))
    assert lu.shape == dense.shape
    assert lu.nnz >= matrix(dtype).nnz
    assert_allclose((lu.L @ lu.U).toarray()[lu.perm_r][:, lu.perm_c], dense, atol=1e-13)
    assert_allclose(dense @ linalg.factorized(form(matrix(dtype)))(B), B)


def test_splu_is_unaffected_by_later_changes_to_the_matrix():
    lu = linalg.splu(a := matrix(), "NATURAL")
    a.data[:] = 1
    assert_allclose(matrix() @ lu.solve(B), B)
    assert_allclose((lu.L @ lu.U).toarray()[lu.perm_r], matrix().toarray(), atol=1e-13)


@pytest.mark.parametrize(("lower", "unit"), [(True, False), (False, True)])
def test_spsolve_triangular(lower, unit):
    a = (sp.tril if lower else sp.triu)(matrix(), format="csr")
    expected = sla.spsolve_triangular(a, B, lower, unit_diagonal=unit)
    assert_allclose(linalg.spsolve_triangular(a, B, lower, True, True, unit), expected)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("sigma", [None, 0, 7.3, 7.3 + 0.1j])
@pytest.mark.parametrize("mass", [None, sp.diags_array(np.linspace(1, 1.2, SIZE)).tocsr()])
def test_eigs_agrees_with_scipy_without_superlu(dtype, sigma, mass, monkeypatch):
    a, options = matrix(dtype), {"sigma": sigma, "v0": np.ones(SIZE)}
    expected = sla.eigs(a, 3, mass, **options)[0]
    monkeypatch.setattr(inspect.getmodule(sla.eigs), "splu", None)
    values, vectors = linalg.eigs(sk.from_scipy(a), 3, mass, **options)
    assert_allclose(np.sort(values), np.sort(expected))
    assert_allclose(a @ vectors, (vectors if mass is None else mass @ vectors) * values, atol=1e-9)


@each_form
@pytest.mark.parametrize("prepare", [linalg.jacobi, linalg.factorize, lambda a: lambda x: x])
def test_lobpcg(form, prepare):
    a, mass = matrix() + matrix().T, sp.diags_array(np.linspace(1, 2, SIZE))
    options = {"largest": False, "maxiter": 200, "tol": 1e-6}
    values, _ = linalg.lobpcg(form(a), B, form(mass), prepare(a), **options)
    assert_allclose(values, scipy.linalg.eigvalsh(a.toarray(), mass.toarray())[:3])


@each_form
def test_lsqr(form):
    a = matrix()[:, :5]
    found, expected = linalg.lsqr(form(a), B[:, 0], 0.5), sla.lsqr(a, B[:, 0], 0.5)
    assert_allclose(found[0], expected[0])
    assert (len(found), found[1:3]) == (len(expected), expected[1:3])


@each_form
def test_norm(form):
    a = matrix()[:, :9]
    cases = [(order, None) for order in (None, "fro", "f", 1, -1, 2, np.inf, -np.inf)]
    cases += [(order, axis) for order in (None, 1, 2, 3, np.inf) for axis in (0, -1)]
    for order, axis in [*cases, (1, (1, 0)), (2, (1, 0))]:
        found, expected = linalg.norm(form(a), order, axis), sla.norm(a, order, axis)
        assert type(found) is type(expected)
        assert_allclose(found, expected)
    assert linalg.norm(form(sp.csr_array((3, 3))), 2) == 0


@each_form
def test_aslinearoperator(form):
    a = matrix(complex)[:, :9]
    operator = linalg.aslinearoperator(form(a))
    assert linalg.aslinearoperator(operator) is operator
    assert_allclose(operator.H @ B, a.conj().T @ B)
    assert_allclose(operator @ B[:9, 0], a @ B[:9, 0])


def test_importing_a_missing_name_says_what_to_call():
    with pytest.raises(ImportError, match=r"'spilu'.*call linalg\.ilu"):
        from sparsekit.linalg import spilu  # noqa: F401
    assert not hasattr(sk.linalg, "spilu")


def test_splu_takes_trans_in_lower_case():
    assert sk.linalg.splu(np.array([[2.0, 0], [1, 1]])).solve([4.0, 2], "t").tolist() == [1, 2]
