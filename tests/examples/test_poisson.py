import numpy as np
import pytest

from examples import poisson


def test_the_square_has_its_known_peak_and_a_zero_boundary():
    u = poisson.run(*poisson.generate(61)).reshape(61, 61)
    assert u.max() == pytest.approx(0.0736714, rel=1e-3)
    assert np.count_nonzero(u) == np.count_nonzero(u[1:-1, 1:-1]) == 59 * 59


def test_it_agrees_with_scipy(both_paths):
    mesh = poisson.generate(30)
    np.testing.assert_allclose(poisson.run(*mesh), poisson.run_with_scipy(*mesh), atol=1e-9)


def test_a_file_is_read(tmp_path, capsys):
    points = [[0, 0], [2, 0], [2, 2], [0, 2], [1, 1]]
    triangles = [[0, 1, 4], [1, 2, 4], [2, 3, 4], [4, 0, 3]]
    np.savez(tmp_path / "mesh.npz", points=points, triangles=triangles)
    poisson.main(tmp_path / "mesh.npz")
    assert capsys.readouterr().out == "5 points, largest value 0.33333\n"
