"""Wrap a sparse matrix as a linear operator for SciPy's iterative solvers."""

import scipy  # which loads `scipy.sparse.linalg` on first use

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import sparse_operand
from sparsekit.dispatch.tape import refuse_tracked
from sparsekit.linalg.operators import exported_matrix
from sparsekit.storage.annotations import OperandLike
from sparsekit.storage.places import require_cpu


@public
def as_linear_operator(x: OperandLike) -> "scipy.sparse.linalg.LinearOperator":
    """Return a sparse matrix as a `scipy.sparse.linalg.LinearOperator` that shares its data.

    A block of vectors is multiplied in one product, by the matrix or by its adjoint. Products are
    ndarrays, so a tensor that needs a gradient is refused. A matrix of bools or integers is cast
    to float64, and one of float16 to float32, since solvers work in the operator's dtype.

    Parameters
    ----------
    x : sparse, shape (m, n), on the CPU and with a fill value of zero

    Examples
    --------
    >>> operator = sk.as_linear_operator(sk.from_dense([[0, 2], [3, 0]]))
    >>> operator.H @ np.eye(2)
    array([[0., 3.],
           [2., 0.]])
    """
    data = sparse_operand("x", x)
    if data.ndim != 2:
        raise ValueError(f"expected a matrix, not shape {data.shape}; index or reshape it")
    require_cpu(data, "SciPy")
    data.require_zero_fill()
    refuse_tracked(x, "SciPy's solvers")
    return exported_matrix(data)
