"""Whole solves, from the matrix to the answer: preconditioners and plans are timed too."""

import functools

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as sla

import sparsekit as sk

from ..libraries import MKL, OURS, PYAMG, SCIPY
from ..matrices import convection, dense, diffusion, power_law, pruned, saddle_point, solid
from ..pardiso import Pardiso
from ..table import Case, Inputs, benchmark

RTOL = 1e-8
on_grids = functools.partial(benchmark, inputs=Inputs({"diffusion": diffusion}), dtypes=())

SYSTEMS = {
    "definite_2d": functools.partial(diffusion, ndim=2),
    "definite_3d": lambda entries: diffusion(entries // 4),  # more would take SuperLU minutes
    "saddle_point": saddle_point,
    "unsymmetric": convection,
}
on_systems = functools.partial(benchmark, inputs=Inputs(SYSTEMS), dtypes=(), shrink=2)


def _factorisers(a):
    """Each library's factorisation. The peers are told what kind of matrix it is."""
    is_symmetric = abs(a - a.T).max() < 1e-12
    kind = "general" if not is_symmetric else "definite" if a.diagonal().all() else "symmetric"
    symmetric_mode = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0,
        "options": {"SymmetricMode": True},
    }
    options = symmetric_mode if kind == "definite" else {}
    return {
        OURS: sk.linalg.factorize,
        SCIPY: lambda a: sla.splu(a.tocsc(), **options),
        MKL: functools.partial(Pardiso, kind=kind),
    }


def _kept_factors(a):
    """For each library, a function that factorises in its first call, which is not timed."""
    return {
        library: functools.cache(lambda make=make, library=library: make(library.convert(a)))
        for library, make in _factorisers(a).items()
    }


def _from_scratch(a):
    return {
        library: lambda a, b, make=make: make(a).solve(b)
        for library, make in _factorisers(a).items()
    }


@on_systems("factorize")
def factorize(a):
    return Case((a, dense(a.shape[0])), _from_scratch(a), fresh=True, tolerance=1e-8)


@on_systems("refactor")
def refactor(a):
    """New values on an analysed pattern. SciPy's SuperLU can only start again."""
    calls = {
        library: lambda a, b, kept=kept: kept().refactor(a).solve(b)
        for library, kept in _kept_factors(a).items()
    }
    calls[SCIPY] = _from_scratch(a)[SCIPY]
    return Case((1.5 * a, dense(a.shape[0])), calls, fresh=True, tolerance=1e-8)


@on_systems("solve_factorized")
def solve_factorized(a):
    calls = {
        library: lambda b, kept=kept: kept().solve(b) for library, kept in _kept_factors(a).items()
    }
    return Case((dense(a.shape[0]),), calls, tolerance=1e-8)


@on_systems("solve")
def solve(a):
    calls = _from_scratch(a) | {OURS: sk.linalg.solve}
    return Case((a, dense(a.shape[0])), calls, fresh=True, tolerance=1e-6)


def _jacobi(a):
    return scipy.sparse.diags_array(1 / a.diagonal())


def _solving(a, **ways):
    """Each way is a solver and a preconditioner."""
    libraries = {"ours": OURS, "scipy": SCIPY, "pyamg": PYAMG}
    calls = {
        libraries[name]: lambda a, b, way=way: way[0](a, b, rtol=RTOL, M=way[1](a))[0]
        for name, way in ways.items()
    }
    return Case((a, dense(a.shape[0])), calls, fresh=True, tolerance=1e-5)


@on_grids("jacobi_cg")
def jacobi_cg(a):
    return _solving(a, ours=(sk.linalg.cg, sk.linalg.jacobi), scipy=(sla.cg, _jacobi))


@on_grids("multigrid_cg")
def multigrid_cg(a):
    def aggregation(a):
        return PYAMG.module.smoothed_aggregation_solver(a).aspreconditioner()

    ours = sk.linalg.cg, sk.linalg.amg
    return _solving(a, ours=ours, scipy=(sla.cg, _jacobi), pyamg=(sla.cg, aggregation))


@on_grids("ilu_bicgstab")
def ilu_bicgstab(a):
    a = (a - 0.1 * scipy.sparse.tril(a, -1) + 0.1 * scipy.sparse.triu(a, 1)).tocsr()
    return _solving(a, ours=(sk.linalg.bicgstab, sk.linalg.ilu), scipy=(sla.bicgstab, _jacobi))


@on_grids("scipy_cg")
def scipy_cg(a):
    """SciPy's own loop, which alternates the product with BLAS."""
    calls = dict.fromkeys([OURS, SCIPY], lambda a, b: sla.cg(a, b, rtol=RTOL)[0])
    return Case((a, dense(a.shape[0])), calls, fresh=True, tolerance=1e-5)


@on_grids("expm_multiply")
def expm_multiply(a):
    calls = {OURS: sk.linalg.expm_multiply, SCIPY: sla.expm_multiply}
    return Case((-a, dense(a.shape[0])), calls, fresh=True, tolerance=1e-8)


@benchmark("eigsh", Inputs({"power_law": power_law}), dtypes=(), shrink=2)
def eigsh(a):
    def largest(eigsh):
        return lambda a: np.sort(eigsh(a, 10, which="LA", v0=np.ones(a.shape[0]), tol=1e-10)[0])

    calls = {OURS: largest(sk.linalg.eigsh), SCIPY: largest(sla.eigsh)}
    return Case(((a + a.T).tocsr(),), calls, fresh=True, tolerance=1e-8)


@benchmark("vibration_modes", Inputs({"solid": solid}), dtypes=(), shrink=2)
def vibration_modes(a):
    masses = scipy.sparse.diags_array(dense(a.shape[0] // 3).repeat(3), format="csr")
    calls = {
        library: lambda a, masses, eigsh=eigsh: np.sort(eigsh(a, 10, masses, sigma=0)[0])
        for library, eigsh in ((OURS, sk.linalg.eigsh), (SCIPY, sla.eigsh))
    }
    return Case((a, masses), calls, fresh=True, tolerance=1e-8)


@benchmark("svds", Inputs({"pruned": pruned}), dtypes=())
def svds(a):
    calls = {
        library: lambda a, svds=svds: np.sort(svds(a, min(20, a.shape[0] - 1))[1])
        for library, svds in ((OURS, sk.linalg.svds), (SCIPY, sla.svds))
    }
    return Case((a,), calls, fresh=True, tolerance=1e-8)
