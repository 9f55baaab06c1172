"""Read a matrix's determinant, inertia and inverse from the factors of its equilibrated form."""

import numpy as np

from sparsekit.linalg.direct.factors import Factored, negligible_pivot
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.matrices import scaled
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import CSR, Sparse
from sparsekit.storage.validation import validated_coo
from sparsekit.support.progress import progress_bar
from sparsekit_kernels.cpu.factors import selected_inverse
from sparsekit_kernels.cpu.factors.panels import panel_size
from sparsekit_kernels.cpu.factors.readout import (
    pivots_of,
    sign_of,
    sign_of_swaps,
    triangle_entries,
)
from sparsekit_kernels.runtime import threads_for


def nbytes(inverse: Factored) -> int:
    """Return the memory that the factors take."""
    factors, boundaries = inverse.factors, inverse.analysis.tree.boundary_sizes.astype(np.int64)
    return (
        int(panel_size(factors.widths, boundaries).sum()) * factors.sides * inverse.dtype.itemsize
    )


def _blocks(inverse: Factored) -> tuple[Array, Array, Array]:
    """Return the 1 x 1 pivots, and the determinants and the traces of the 2 x 2 ones."""
    diagonal, subdiagonal = pivots_of(inverse.factors)
    firsts = np.flatnonzero(subdiagonal)
    a, b, c = diagonal[firsts], subdiagonal[firsts], diagonal[firsts + 1]
    determinants = a * c - b * (b.conj() if inverse.factors.is_hermitian else b)
    return np.delete(diagonal, np.r_[firsts, firsts + 1]), determinants, a + c


def slogdet(system: ScaledMatrix, inverse: Factored) -> tuple[complex, float]:
    """Return the sign of the determinant, and the logarithm of its magnitude."""
    singles, determinants, _ = _blocks(inverse)
    terms, analysis = np.r_[singles, determinants], inverse.analysis
    has_zero_pivot = np.count_nonzero(terms) + len(determinants) < inverse.shape[0]
    if has_zero_pivot or system.is_structurally_singular:  # where rounding can hide the zero
        return 0.0, -np.inf
    sign = np.sign(terms).prod()
    if inverse.kind == "lu":
        sign *= (
            sign_of_swaps(inverse.factors)
            * sign_of(analysis.order)
            * sign_of(analysis.column_order)
        )
    of_scales = np.log(system.rows).sum() + np.log(system.columns).sum()
    return sign / abs(sign), float(np.log(np.abs(terms)).sum() - of_scales)


def smallest_pivot(system: ScaledMatrix, inverse: Factored) -> float:
    """Return the least magnitude of a 1 x 1 pivot or a 2 x 2 one's determinant; 0 if singular."""
    singles, determinants, _ = _blocks(inverse)
    if system.is_structurally_singular:
        return 0.0
    return float(np.abs(np.r_[singles, determinants]).min(initial=np.inf))


def inertia(inverse: Factored) -> tuple[int, int, int]:
    """Count the positive, negative and zero eigenvalues of D, which are the matrix's."""
    singles, determinants, traces = (one.real for one in _blocks(inverse))
    larger = traces / 2 + np.copysign(np.sqrt(np.abs(traces**2 / 4 - determinants)), traces)
    values, size = np.r_[singles, larger, determinants / larger], inverse.shape[0]
    positive, negative = (int((side * values > negligible_pivot(size)).sum()) for side in (1, -1))
    return positive, negative, size - positive - negative


def inverse_entries(system: ScaledMatrix, inverse: Factored) -> Sparse:
    """Return the inverse of a regular Hermitian matrix on its pattern."""
    analysis, values = inverse.analysis, np.empty_like(system.matrix.values)
    threads = threads_for(int(analysis.flops / 30) + analysis.nnz)
    tree, factors = analysis.tree, inverse.factors
    waves = selected_inverse.plan(tree, factors, threads)
    require_memory(
        nbytes(inverse) + values.itemsize * selected_inverse.needed_items(tree, factors, waves),
        f"inverting on the pattern, with factors of {analysis.nnz:,} entries,",
        "solve for the columns that you need",
    )
    with progress_bar("inverse_entries") as update:
        selected_inverse.invert_on_pattern(tree, factors, waves, analysis.entries(values), update)
    return scaled(
        system.matrix.with_values(values, system.matrix.fill), system.columns, system.rows
    )


def triangle(system: ScaledMatrix, inverse: Factored, permutation: Array) -> Sparse:
    """Return Cholesky's triangle in the order ``permutation``, of which ours is a postorder."""
    analysis = inverse.analysis
    scales, places = system.rows[analysis.order], np.argsort(permutation)[analysis.order]
    coords, values = triangle_entries(analysis.tree, inverse.factors, analysis.nnz, scales, places)
    return validated_coo(coords, values, inverse.shape, 0).coalesced.as_layout(CSR)
