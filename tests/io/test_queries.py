import numpy as np
import trimesh

from mfn3d.io.ply import read_elements
from mfn3d.io.queries import write_distances

SURVEY_OFFSET = np.array([512_345.678, 5_400_002.123, 301.5])


def test_distances_match_their_points_in_every_format(tmp_path):
    points, distances = np.eye(4, 3) + SURVEY_OFFSET, np.array([-1.0, 0, 1, 5])
    for suffix in ("npy", "csv", "ply"):
        write_distances(tmp_path / f"a.{suffix}", points, distances, distances < 5)
    assert np.array_equal(np.load(tmp_path / "a.npy"), distances)
    table = np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1)
    assert np.allclose(table, np.column_stack([points, distances, [1, 1, 1, 0]]), rtol=0, atol=1e-8)
    assert np.array_equal(read_elements(tmp_path / "a.ply").elements["vertex"].scalars["distance"], distances)
    red, _, blue, _ = trimesh.load(tmp_path / "a.ply").colors.T.astype(int)
    assert np.sign(red - blue).tolist() == [-1, 0, 1, 0]
