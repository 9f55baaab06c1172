"""Fit a Gaussian Markov random field by maximum likelihood, and map its mean and its uncertainty.

python examples/markov_field.py [picture.png]

A smooth field on a grid is measured with noise at a few points. Its range and scale, and the
noise, are fitted through the gradients of `slogdet` and `solve`. The picture needs matplotlib.
"""

import sys

import numpy as np

import sparsekit as sk

TRUTH = {"range": 6.0, "scale": 1.0, "noise": 0.3}
MEASURED_SHARE = 0.3


class Field:
    """A Matern field on an n by n grid (Lindgren, Rue and Lindström, 2011)."""

    def __init__(self, n):
        steps = sk.diags([-1.0, 1.0], [0, 1], (n - 1, n))
        line = steps.T @ steps
        laplacian, identity = sk.kronsum(line, line), sk.eye(n * n)
        # The three terms of the precision are held on one pattern, which is analysed only once.
        self.pattern = laplacian @ laplacian
        self.rows, self.cols = self.pattern.to_sparse_coo().indices().numpy()
        terms = identity, laplacian, self.pattern
        self.terms = [term[self.rows, self.cols].to_numpy() for term in terms]

    def precision(self, reach, scale, weights=None):
        """Return the inverse of the covariance, with ``weights`` added to its diagonal."""
        decay, (identity, laplacian, squared) = 8 / reach**2, self.terms
        values = (decay * identity + 2 * laplacian + squared / decay) / (4 * np.pi * scale**2)
        if weights is not None:
            values = values + weights[self.rows] * identity
        return self.pattern.with_values(values)

    def sample(self, reach, scale, rng):
        """Draw a field. ``L @ white`` has the precision as its covariance, so solve with that."""
        factors = sk.linalg.factorize(self.precision(reach, scale))
        load = np.empty(factors.shape[0])
        load[factors.permutation] = factors.L @ rng.standard_normal(len(load))
        return factors.solve(load)

    def conditioned(self, is_measured, data, reach, scale, noise):
        """Return the negative log-likelihood, and the posterior's mean and factorised precision."""
        weights = is_measured / noise**2
        prior = sk.linalg.factorize(self.precision(reach, scale))
        posterior = sk.linalg.factorize(self.precision(reach, scale, weights))
        mean = posterior.solve(weights * data)
        volume = posterior.slogdet().logabsdet - prior.slogdet().logabsdet
        misfit = (weights * data * (data - mean)).sum()
        return (volume + misfit) / 2 + is_measured.sum() * sk.log(noise), mean, posterior


def run(n=64, steps=120):
    """Return the fitted parameters, and the true field, its mean and its standard deviation."""
    field, rng = Field(n), np.random.default_rng(0)
    truth = field.sample(TRUTH["range"], TRUTH["scale"], rng)
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j].reshape(2, -1)
    is_measured = (rng.random(n * n) < MEASURED_SHARE) & (np.hypot(x, y) > 0.3)  # with a gap
    data = is_measured * (truth + TRUTH["noise"] * rng.standard_normal(n * n))
    logarithms = sk.to_tensor(np.log([3.0, 0.5, 0.5]), stop_gradient=False)
    optimizer = sk.optim.Adam(0.1, parameters=[logarithms])
    for _ in range(steps):
        field.conditioned(is_measured, data, *sk.exp(logarithms))[0].backward()
        optimizer.step()
        optimizer.clear_grad()
    fitted = np.exp(logarithms.numpy())
    _, mean, posterior = field.conditioned(is_measured, data, *fitted)
    deviation = np.sqrt(posterior.inverse_entries().diagonal().to_numpy())
    maps = [one.reshape(n, n) for one in (truth, mean, deviation)]
    return dict(zip(TRUTH, fitted, strict=True)), maps


def plot(maps, path):
    from matplotlib.figure import Figure

    figure, limit = Figure(figsize=(12, 3.4), layout="constrained"), np.abs(maps[0]).max()
    signed = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    styles = {"True field": signed, "Mean": signed, "Standard deviation": {"vmin": 0}}
    for panel, values, title in zip(figure.subplots(1, 3), maps, styles, strict=True):
        figure.colorbar(panel.imshow(values, origin="lower", **styles[title]))
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


def main(path="markov_field.png"):
    fitted, maps = run()
    for name, value in fitted.items():
        print(f"{name}: fitted {value:.2f}, true {TRUTH[name]:.2f}")
    plot(maps, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
