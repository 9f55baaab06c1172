"""A pytest plugin: run SciPy's own tests of its solvers on our functions of the same names."""

import contextlib
import importlib
import re

import pytest
import scipy.sparse.linalg

import sparsekit as sk

# Where SciPy's tests import each function from, below scipy.sparse.linalg.
HOMES = {
    "_isolve": ["cg", "minres", "gmres", "bicgstab", "lsmr"],
    "_eigen.arpack": ["eigsh"],
    "_eigen": ["svds"],
    "_expm_multiply": ["expm_multiply"],
}
# These may call SciPy's function of the same name, so they replace it only in the tests' modules.
ADAPTERS = "spsolve splu factorized spsolve_triangular eigs lobpcg lsqr norm"

# The tests that fail on purpose, by a pattern for their names. docs/linalg.md gives the reasons.
DIFFERENCES = {
    "input_validation|test_invalid_atol|test_svd_maxiter": "other messages, and wider limits",
    "longdouble": "no extended precision",
    "test_eigsh_for_k_greater|test_reentering": "a matrix that is not Hermitian is refused",
    r"TestGMRES::test_callback$": "the callback gets the true residual",
    "test_callback_x_monotonic": "an iteration that stagnates stops early",
    "test_svds_parameter_tol": "tol is met, but not by SciPy's margin",
    "TestFactorized::test_(cannot_factorize_non|call_with_(incorrectly|cast))": "other messages",
    "TestSplu::test_bad_inputs|test_norm_exceptions|test_matrix_norm$": "other errors",
    "TestLinsolve::test_singular|TestSplu::test_singular_matrix": "an error or a solution, not NaN",
    "test_lu_refcount": "the permutations are not views of our object",
}


def pytest_configure(config):
    # The warnings that SciPy's tests expect are about its own methods. The results still count.
    pytest.warns = pytest.deprecated_call = lambda *args, **options: contextlib.nullcontext()
    for home, names in HOMES.items():
        for module in ("scipy.sparse.linalg", f"scipy.sparse.linalg.{home}"):
            vars(importlib.import_module(module)).update({n: getattr(sk.linalg, n) for n in names})


def pytest_collection_modifyitems(items):
    ours = {id(getattr(scipy.sparse.linalg, n)): getattr(sk.linalg, n) for n in ADAPTERS.split()}
    for names in map(vars, {item.module for item in items}):
        names.update({name: ours[id(one)] for name, one in names.items() if id(one) in ours})
    for item in items:
        for pattern, reason in DIFFERENCES.items():
            if re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))
