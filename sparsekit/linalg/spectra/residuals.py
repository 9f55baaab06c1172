"""The scales against which the residuals of eigenpairs and singular triplets are judged."""

import numpy as np

from sparsekit.linalg.operators import Operator, random_vector
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels.cpu.solvers.vectors import norm

_FLOAT32_ASYMMETRY = 2e-7  # the relative asymmetry of an operator that was scaled in float32


def accepted_residual(dtype: DType) -> float:
    """Return the relative residual that is accepted. A value's error is about its square."""
    return max(float(np.sqrt(np.finfo(dtype).eps)), _FLOAT32_ASYMMETRY)


def rounding_errors(operator: Operator, vector: Array) -> float:
    """Return a generous bound on the norm of the rounding error in ``operator(vector)``.

    Random weights on the vector prevent cancellation, so the product shows the size of its terms.
    """
    weights = random_vector(np.random.default_rng(0), len(vector), vector.dtype)
    return 3000 * float(np.finfo(vector.dtype).eps) * float(norm(operator(vector * weights)))


def small_row_size(operator: Operator) -> float:
    """Estimate the tenth percentile of the norms of the nonzero rows."""
    sample = random_vector(np.random.default_rng(0), operator.shape[1], operator.dtype)
    sizes = np.abs(operator(sample + np.sign(sample) / 2))
    sizes = sizes[sizes > 0]
    return float(np.partition(sizes, len(sizes) // 10)[len(sizes) // 10]) if len(sizes) else 0.0
