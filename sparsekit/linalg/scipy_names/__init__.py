"""Thin functions under SciPy's names, and advice for the names that we lack."""

import sys

import scipy  # which loads `scipy.sparse.linalg` on first use

_ADVICE = {
    **dict.fromkeys(["bicg", "cgs", "qmr", "tfqmr"], "call linalg.bicgstab or linalg.solve"),
    **dict.fromkeys(["gcrotmk", "lgmres"], "call linalg.gmres or linalg.solve"),
    **dict.fromkeys(
        ["ArpackError", "ArpackNoConvergence", "LaplacianNd"], "import it from scipy.sparse.linalg"
    ),
    **dict.fromkeys(
        ["is_sptriangular", "spbandwidth"], "call SciPy's function on a.to_scipy().tocsr()"
    ),
    **dict.fromkeys(
        ["dsolve", "eigen", "interface", "isolve", "matfuncs"],
        "take the function that you need from sparsekit.linalg itself",
    ),
    "MatrixRankWarning": "catch the numpy.linalg.LinAlgError that spsolve raises instead",
    "SuperLU": "call linalg.splu or linalg.factorize",
    "expm": "call linalg.expm_multiply(a, b) for expm(a) @ b",
    "funm_multiply_krylov": "call linalg.expm_multiply, or SciPy's function on a.to_scipy()",
    "inv": "call linalg.factorize(a), and then its solve(b) or inverse_entries()",
    "matrix_power": "multiply with @, or call SciPy's function on a.to_scipy()",
    "onenormest": "call linalg.norm(a, 1), or SciPy's function for a linear operator",
    "spilu": "call linalg.ilu(a), and pass its result as M=",
    "use_solver": "leave the call out, since spsolve always uses linalg.factorize",
}


def module_getattr(name: str) -> object:
    """Return SciPy's ``LinearOperator``, which is slow to import, or say what to call instead."""
    if name == "LinearOperator":
        return scipy.sparse.linalg.LinearOperator
    advice = f"; {_ADVICE[name]}" if name in _ADVICE else ""
    # `from ... import` first probes for the name, and would replace an AttributeError's message.
    if advice and sys._getframe(1).f_code.co_name == "_handle_fromlist":
        raise ImportError(f"cannot import name {name!r} from 'sparsekit.linalg'{advice}")
    raise AttributeError(f"module 'sparsekit.linalg' has no attribute {name!r}{advice}")
