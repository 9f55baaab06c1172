"""Train a small sparse U-Net to tell the ground from the rest in a LiDAR scan.

The labels come from each point's height, which the network does not see: it has only the shapes.
"""

import argparse
import itertools
import sys
import time

import numpy as np

import sparsekit as sk
from sparsekit.nn import functional as F

VOXEL_METRES = 0.05
GROUND_METRES = 0.25  # above the lowest tenth of the points
STEPS = 40


def street(points=20_000):
    """Return the points where random rays from 1.7 m above a road hit the road or its walls."""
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
    """Return a sparse grid with a one in each occupied voxel, and the voxel of each point."""
    cells = ((points - points.min(axis=0)) // VOXEL_METRES).astype(np.int64)
    indices = np.vstack([np.zeros(len(cells), np.int64), cells.T])
    shape = (1, *(cells.max(axis=0) + 1), 1)
    given = sk.sparse_coo_tensor(indices, np.ones((len(cells), 1), np.float32), shape)
    return given.coalesce(reduce="max"), given.inverse_indices()


def block(convolution):
    return sk.nn.Sequential(convolution, sk.nn.BatchNorm(convolution.out_channels), sk.nn.ReLU())


class UNet(sk.nn.Layer):
    def __init__(self, classes=2, widths=(16, 32, 64)):
        steps = [*itertools.pairwise(widths)]
        self.first = block(sk.nn.SubmConv3D(1, widths[0], 3))
        self.downs = [
            block(sk.nn.Conv3D(fine, coarse, 3, stride=2, padding=1)) for fine, coarse in steps
        ]
        self.ups = [
            sk.nn.Conv3DTranspose(coarse, fine, 3, stride=2, padding=1) for fine, coarse in steps
        ]
        self.classify = sk.nn.Linear(widths[0], classes, keep_sparse=True)

    def forward(self, x):
        levels = [self.first(x)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, skipped in zip(self.ups[::-1], levels[::-1], strict=True):
            x = F.relu(up(x, sites=skipped) + skipped)
        return self.classify(x)


def train(points, steps=STEPS):
    """Train the network; return the share of correctly labelled points, and a step's seconds."""
    sk.seed(0)
    (sites, site_of), model, times = voxelize(points), UNet(), []
    labels = (points[:, 2] > np.quantile(points[:, 2], 0.1) + GROUND_METRES).astype(int)
    optimizer = sk.optim.Adam(0.01, parameters=model.parameters())
    print(f"{sites.nnz():,} voxels of {VOXEL_METRES * 100:g} cm in a grid of {sites.shape[1:-1]}")
    for _ in range(steps):
        start = time.perf_counter()
        scores = model(sites).values()[site_of]
        F.cross_entropy(scores, labels).backward()
        optimizer.step()
        optimizer.clear_grad()
        times.append(time.perf_counter() - start)
    return np.mean(scores.numpy().argmax(1) == labels), min(times)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a .npy file of points (default: a random street)")
    path = parser.parse_args(arguments).path
    try:
        accuracy, seconds = train(read_points(path) if path else street())
    except (OSError, ValueError, EOFError) as error:
        parser.error(str(error))
    print(f"{accuracy:.1%} of the training points are right; a step takes {seconds * 1e3:.0f} ms")
    return 0


if __name__ == "__main__":
    sys.exit(main())
