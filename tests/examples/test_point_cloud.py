import numpy as np
import pytest

from examples import point_cloud


def test_points_that_share_a_voxel_make_one_site(tmp_path, capsys):
    np.save(tmp_path / "scan.npy", [[0, 0, 0, 9], [0.01, 0, 0, 9], [0.06, 0, 0.11, 9]])
    assert point_cloud.main([str(tmp_path / "scan.npy")]) == 0
    grid, submanifold, strided = capsys.readouterr().out.splitlines()
    assert grid == "2 voxels of 5 cm in a grid of (2, 1, 3)"
    assert submanifold.split()[:2] == ["SubmConv3D", "2"]
    assert strided.split()[:2] == ["Conv3D", "2"]


def test_the_generated_street_lies_on_its_road_and_walls():
    _, y, z = point_cloud.street(500).T
    assert (np.isclose(z, -1.7) | np.isclose(np.abs(y), 6)).all()


@pytest.mark.parametrize("points", [[1.0], [[1.0, 2.0]], [[0, 0, np.nan]], np.ones((0, 3))])
def test_other_arrays_are_refused(tmp_path, capsys, points):
    np.save(tmp_path / "scan.npy", points)
    with pytest.raises(SystemExit):
        point_cloud.main([str(tmp_path / "scan.npy")])
    assert "x, y and z" in capsys.readouterr().err
