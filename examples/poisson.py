"""Solve -laplace(u) = 1, with u = 0 on the boundary, by linear finite elements.

python examples/poisson.py [mesh.npz]

The file holds ``points`` (n, 2) and ``triangles`` (m, 3). Without one, the unit square is meshed.
"""

import sys

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import sparsekit as sk

TOLERANCE = 1e-8  # of the residual, relative to the load


def generate(n=300):
    """Return the points and triangles of an n by n mesh, with its inner points perturbed."""
    points = np.stack(np.mgrid[0 : 1 : n * 1j, 0 : 1 : n * 1j], axis=-1)
    points[1:-1, 1:-1] += np.random.default_rng(0).uniform(-0.2, 0.2, (n - 2, n - 2, 2)) / n
    corners = np.arange(n * n, dtype=np.int32).reshape(n, n)[:-1, :-1].reshape(-1, 1, 1)
    halves = np.array([[0, n, n + 1], [0, n + 1, 1]], np.int32)
    return points.reshape(-1, 2), (corners + halves).reshape(-1, 3)


def elements(points, triangles):
    """Return the coordinates and values of all element stiffness matrices, and the load vector."""
    x, y = points[:, 0][triangles.T], points[:, 1][triangles.T]
    dx, dy = x[[2, 0, 1]] - x[[1, 2, 0]], y[[2, 0, 1]] - y[[1, 2, 0]]  # the opposite sides
    areas = np.abs(dx[0] * dy[1] - dy[0] * dx[1]) / 2
    values = (dx[:, None] * dx + dy[:, None] * dy) / (4 * areas)
    coords = np.array(np.broadcast_arrays(triangles.T[:, None], triangles.T)).reshape(2, -1)
    return coords, values.ravel(), np.bincount(triangles.ravel(), areas.repeat(3) / 3, len(points))


def run(points, triangles):
    """Assemble and solve the system, and return the solution at each point."""
    coords, values, load = elements(points, triangles)
    stiffness = sk.sparse_coo_tensor(coords, values, (len(points),) * 2, copy=False).to_sparse_csr()
    # An inner point has as many neighbours as triangles, and a boundary point has more.
    neighbours = np.diff(stiffness.crows()) - 1
    inner = neighbours == np.bincount(triangles.ravel(), minlength=len(points))
    u = np.zeros(len(points))
    u[inner] = sk.linalg.solve(stiffness[inner][:, inner], load[inner], method="cg", rtol=TOLERANCE)
    return u


def run_with_scipy(points, triangles):
    coords, values, load = elements(points, triangles)
    stiffness = scipy.sparse.coo_array((values, tuple(coords)), (len(points),) * 2).tocsr()
    neighbours = np.diff(stiffness.indptr) - 1
    inner = neighbours == np.bincount(triangles.ravel(), minlength=len(points))
    u = np.zeros(len(points))
    u[inner], _ = scipy.sparse.linalg.cg(stiffness[inner][:, inner], load[inner], rtol=TOLERANCE)
    return u


def main(path=None):
    u = run(**np.load(path)) if path else run(*generate())
    print(f"{len(u)} points, largest value {u.max():.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
