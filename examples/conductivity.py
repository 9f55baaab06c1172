"""Recover a conductivity field from temperatures, by gradient descent through assembly and solve.

python examples/conductivity.py [picture.png]

A square plate is held at zero on its edge, and heated at one place after another. Its temperatures
are measured with some noise. The picture, which needs matplotlib, shows the field and the estimate.
"""

import sys

import numpy as np

import sparsekit as sk

NOISE = 1e-3  # of the temperatures, relative to their mean
SMOOTHING = 1e-5


def true_field(n):
    """Return the log conductivity of a uniform plate with one good and one poor conductor."""
    y, x = np.mgrid[0 : 1 : n * 1j, 0 : 1 : n * 1j]
    good, poor = (
        np.exp(-40 * ((x - u) ** 2 + (y - v) ** 2)) for u, v in [(0.3, 0.35), (0.7, 0.65)]
    )
    return (1.2 * good - poor).ravel()


class Plate:
    """An n by n grid, whose links conduct as the geometric mean of their two ends."""

    def __init__(self, n):
        points = np.arange(n * n).reshape(n, n)
        self.first = np.concatenate([points[:, :-1].ravel(), points[:-1].ravel()])
        self.second = np.concatenate([points[:, 1:].ravel(), points[1:].ravel()])
        edge = np.concatenate([points[0], points[-1], points[:, 0], points[:, -1]])
        rows = np.concatenate([self.first, self.second, self.first, self.second, edge])
        cols = np.concatenate([self.first, self.second, self.second, self.first, edge])
        self.cells = sk.sparse_coo_tensor([rows, cols], 0.0)
        self.losses = np.ones(len(edge))
        heaters = points[n // 6 :: n // 3, n // 6 :: n // 3].ravel()
        self.loads = (points.reshape(-1, 1) == heaters).astype(float)

    def temperatures(self, field):
        """Assemble the conduction matrix for a field, and solve for each heater's temperatures."""
        links = sk.exp((field[self.first] + field[self.second]) / 2)
        values = sk.concat([links, links, -links, -links, self.losses])
        return sk.linalg.solve(self.cells.with_values(values), self.loads)

    def roughness(self, field):
        """Return the sum of the squared differences between neighbouring points."""
        return ((field[self.first] - field[self.second]) ** 2).sum()


def run(n=32, steps=300):
    """Fit a field to noisy temperatures, and return the true field and the estimate."""
    plate, truth = Plate(n), true_field(n)
    measured = plate.temperatures(truth)
    measured += NOISE * measured.mean() * np.random.default_rng(0).standard_normal(measured.shape)
    field = sk.to_tensor(np.zeros(n * n), stop_gradient=False)
    optimizer = sk.optim.Adam(0.05, parameters=[field])
    for _ in range(steps):
        misfit = ((plate.temperatures(field) - measured) ** 2).sum()
        (misfit + SMOOTHING * plate.roughness(field)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return truth.reshape(n, n), field.numpy().reshape(n, n)


def plot(truth, estimate, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel, field, title in zip(panels, (truth, estimate), ("True", "Recovered"), strict=True):
        image = panel.imshow(field, cmap="RdBu_r", vmin=-1.2, vmax=1.2, origin="lower")
        panel.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="log conductivity")
    figure.savefig(path)


def main(path="conductivity.png"):
    truth, estimate = run()
    print(f"relative error {np.linalg.norm(estimate - truth) / np.linalg.norm(truth):.1%}")
    plot(truth, estimate, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
