import numpy as np
import pytest
import scipy.stats

from examples import markov_field


def test_the_likelihood_is_that_of_the_dense_covariance():
    field, rng = markov_field.Field(6), np.random.default_rng(0)
    seen = rng.random(36) < 0.5
    data = seen * rng.standard_normal(36)
    covariance = np.linalg.inv(field.precision(3.0, 1.5).to_numpy()) + 0.25 * np.eye(36)
    expected = -scipy.stats.multivariate_normal(cov=covariance[seen][:, seen]).logpdf(data[seen])
    found = float(field.conditioned(seen, data, 3.0, 1.5, 0.5)[0])
    assert found + seen.sum() * np.log(2 * np.pi) / 2 == pytest.approx(expected)


def test_the_parameters_are_recovered_and_the_field_is_drawn(tmp_path):
    fitted, (truth, mean, deviation) = markov_field.run(n=48, steps=80)
    assert fitted == pytest.approx(markov_field.TRUTH, rel=0.3)
    assert ((truth - mean) / deviation).std() == pytest.approx(1, abs=0.2)
    markov_field.plot([truth, mean, deviation], tmp_path / "field.png")
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")
