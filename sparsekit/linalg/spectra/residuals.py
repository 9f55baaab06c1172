"""What the residual of an eigenpair or of a singular triplet is measured against."""

import numpy as np

from sparsekit.linalg.operators import Operator, random_vector
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels.cpu.solvers.vectors import norm

_OF_SINGLE_PRECISION = 2e-7  # by which an operator that was scaled in float32 may be unsymmetric


def allowed_share(dtype: DType) -> float:
    """Return the relative residual that is accepted. A value's error is about its square."""
    return max(float(np.sqrt(np.finfo(dtype).eps)), _OF_SINGLE_PRECISION)


def rounding_errors(operator: Operator, vector: Array) -> float:
    """Return a generous bound on the norm of what rounding adds to ``operator(vector)``.

    With random weights on the vector, the product has the size of terms that do not cancel.
    """
    weights = random_vector(np.random.default_rng(0), len(vector), vector.dtype)
    return 3000 * float(np.finfo(vector.dtype).eps) * float(norm(operator(vector * weights)))


def small_row_size(operator: Operator) -> float:
    """Estimate the norm that a tenth of the nonzero rows stay under."""
    sample = random_vector(np.random.default_rng(0), operator.shape[1], operator.dtype)
    sizes = np.abs(operator(sample + np.sign(sample) / 2))
    sizes = sizes[sizes > 0]
    return float(np.partition(sizes, len(sizes) // 10)[len(sizes) // 10]) if len(sizes) else 0.0
