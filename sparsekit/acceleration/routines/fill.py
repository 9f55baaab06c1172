"""Tell from a pattern, in O(nnz) time, whether our factors would be faster than SuperLU's.

Ours gain by dense fronts. Where elimination fills little there are none, and SuperLU is as quick.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph._traversal import connected_components  # which no report times

from sparsekit.acceleration.hooks import Declined
from sparsekit.linalg.direct.analysis import mirrored_share
from sparsekit.linalg.direct.inverse import front_width
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Sparse

MIN_ENTRIES_PER_ROW = 3.5  # fewer make chains and trees
MIN_WIDTH = 6  # of the graph, in average rows. Less makes a band, or small blocks
MIN_COUPLED_SHARE = 0.5  # of the entries that are mirrored, or of the unknowns on common cycles


def require_gain(matrix: Sparse) -> None:
    """Decline a square matrix that SuperLU factorises as fast as we do."""
    pattern, per_row = matrix.pattern, matrix.pattern.nnz / matrix.shape[0]
    if per_row < MIN_ENTRIES_PER_ROW or front_width(matrix) < MIN_WIDTH * per_row:
        raise Declined("little fill")
    # We fill in the symmetrised pattern. That of a nearly triangular matrix is far larger.
    if mirrored_share(pattern) < MIN_COUPLED_SHARE and _cyclic_share(pattern) < MIN_COUPLED_SHARE:
        raise Declined("nearly triangular")


def _cyclic_share(pattern: Pattern) -> float:
    """Return the share of the rows that store their diagonal and are in one strong component."""
    arrays = np.ones(pattern.nnz), pattern.cols.copy(), pattern.indptr.copy()
    graph = scipy.sparse.csr_array(arrays, pattern.shape)
    labels = connected_components(graph, connection="strong")[1]
    return float(np.bincount(labels, graph.diagonal()).max() / pattern.height)
