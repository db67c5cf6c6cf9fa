import numpy as np
import pytest
from scan_files import sample_sphere

import mfn3d
from mfn3d.core.errors import InputError

COLUMNS = "-,y,x,z"


@pytest.fixture
def table(tmp_path):
    """The sphere of the `model` fixture, after a station number that could be x."""
    path = tmp_path / "stations.csv"
    np.savetxt(path, np.column_stack([np.arange(2000) // 500, 2 * sample_sphere(2000)]), "%g", ",")
    return path


def test_info_suggests_columns_and_follows_them(table, run_json, run_failing):
    assert "-,x,y,z" in run_failing("info", table)
    assert np.allclose(
        run_json("info", table, "--columns", COLUMNS)["bounds"], [[-2] * 3, [2] * 3], atol=0.05
    )


def test_query_and_eval_follow_columns(table, model, run_json):
    assert run_json("query", model, table, "-o", "a.npy", "--columns", COLUMNS)["rms"] < 0.01
    assert run_json("eval", model, "--against", table, "--columns", COLUMNS)["from_reference"] < 0.01


def test_fit_follows_columns(table, run_json):
    run_json("fit-sdf", table, "-o", "a.ply", "--columns", COLUMNS)
    for field in (mfn3d.load("a.mfn3d"), mfn3d.fit_sdf(table, columns=COLUMNS)):
        assert abs(field.distance(2 * np.eye(3))).max() < 0.01


def test_error_for_collinear_points_names_the_file(run_failing):
    np.savetxt("line.xyz", np.linspace([0.5, 0.5, 0.5], [1, 2, 3], 500))
    assert "line.xyz: The points all lie on a line" in run_failing("fit-sdf", "line.xyz")
    with pytest.raises(InputError, match=r"line\.xyz: The points all lie on a line"):
        mfn3d.fit_sdf("line.xyz")
