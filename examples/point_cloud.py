"""Run a submanifold and a strided convolution over a LiDAR scan, forward and backward."""

import argparse
import sys
import time

import numpy as np

import sparsekit as sk

VOXEL_METRES = 0.05
CHANNELS = 32


def street(points=20_000):
    """Where random rays from 1.7 m above a road meet the road or the walls beside it."""
    rng = np.random.default_rng(0)
    heading = rng.uniform(-0.8, 0.8, points)
    pitch = rng.choice(np.linspace(-0.4, -0.03, 48), points)
    rays = np.column_stack([np.cos(heading), np.sin(heading), np.tan(pitch)])
    return rays * np.minimum(-1.7 / rays[:, 2], 6 / np.abs(rays[:, 1]))[:, None]


def read_points(path):
    points = np.load(path)
    is_table = isinstance(points, np.ndarray) and points.ndim == 2 and points.dtype.kind in "iuf"
    if not (is_table and len(points) and points.shape[1] >= 3 and np.isfinite(points).all()):
        raise ValueError(f"{path}: expected rows of finite numbers that start with x, y and z")
    return points[:, :3].astype(float)


def voxelize(points):
    """A batch of one grid, with random features wherever a voxel holds a point."""
    cells = np.unique(((points - points.min(axis=0)) // VOXEL_METRES).astype(np.int64), axis=0)
    indices = np.vstack([np.zeros(len(cells), np.int64), cells.T])
    features = np.random.default_rng(0).standard_normal((len(cells), CHANNELS), np.float32)
    shape = (1, *(cells.max(axis=0) + 1), CHANNELS)
    return sk.sparse_coo_tensor(indices, features, shape)


def step(layer, sites):
    """The result and the seconds of one pass. A new tensor has to find its neighbours anew."""
    start = time.perf_counter()
    x = sk.sparse_coo_tensor(sites.indices(), sites.values(), sites.shape, stop_gradient=False)
    result = layer(x)
    result.backward()
    return result, time.perf_counter() - start


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a .npy file of points (default: a random street)")
    path = parser.parse_args(arguments).path
    try:
        sites = voxelize(read_points(path) if path else street())
    except (OSError, ValueError, EOFError) as error:
        parser.error(str(error))

    print(f"{sites.nnz():,} voxels of {VOXEL_METRES * 100:g} cm in a grid of {sites.shape[1:-1]}")
    sk.seed(0)
    for layer in (
        sk.nn.SubmConv3D(CHANNELS, 64, kernel_size=3),
        sk.nn.Conv3D(CHANNELS, 64, kernel_size=3, stride=2, padding=1),
    ):
        result, _ = step(layer, sites)  # compiles the kernels
        seconds = min(step(layer, sites)[1] for _ in range(5))
        name = type(layer).__name__
        print(f"{name:<11}{result.nnz():>9,} sites {seconds * 1e3:8.1f} ms forward and backward")
    return 0


if __name__ == "__main__":
    sys.exit(main())
