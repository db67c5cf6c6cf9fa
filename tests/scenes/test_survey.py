import numpy as np
import pye57
import pytest
from scipy.spatial import KDTree

from scenes.survey import PARTITION_X, build_storey, survey, write_survey


@pytest.fixture(scope="module")
def storey():
    return build_storey()


@pytest.fixture(scope="module")
def stations(storey):
    return survey(storey, rays=10_000)


def read_station_points(path, index):
    with pye57.E57(str(path)) as e57:
        scan = e57.read_scan(index, intensity=True)
    return np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"])


def test_the_survey_file_and_the_station_files_hold_the_same_posed_points(stations, tmp_path):
    survey_path, station_paths = write_survey(stations, tmp_path)
    assert len(station_paths) == 12
    for index, (station, station_path) in enumerate(zip(stations, station_paths, strict=True)):
        np.testing.assert_allclose(read_station_points(survey_path, index), station.points(), atol=1e-5)
        np.testing.assert_array_equal(
            read_station_points(station_path, 0), read_station_points(survey_path, index)
        )


def test_the_files_are_spherical_with_invalid_returns_and_no_color(stations, tmp_path):
    with pye57.E57(str(write_survey(stations[:2], tmp_path)[0])) as e57:
        columns = e57.read_scan_raw(1)
    assert not any(name.startswith(("cartesian", "color")) for name in columns)
    assert 0.01 < columns["sphericalInvalidState"].mean() < 0.3
    assert np.ptp(columns["intensity"]) > 0.5


def test_each_station_has_a_registration_error_of_three_millimeters(storey, stations):
    for station, exact in zip(stations, survey(storey, rays=10_000, registration_error=0), strict=True):
        displacements = np.linalg.norm(station.points() - exact.points(), axis=1)
        assert np.sqrt(np.mean(displacements**2)) == pytest.approx(0.003, rel=0.01)


def test_density_varies_a_thousandfold(stations):
    points = np.concatenate([station.points() for station in stations])
    sparse, dense = np.percentile(KDTree(points).query(points, k=[9])[0] ** -2, [0.1, 99.9])
    assert dense > 1000 * sparse


def test_both_faces_of_the_partition_are_seen(stations):
    x, y, z = np.concatenate([station.points() for station in stations]).T
    partition_x = x[(np.abs(x - np.mean(PARTITION_X)) < 0.3) & (np.abs(y - 5) < 2) & (np.abs(z - 1.4) < 1)]
    near, far = (np.abs(partition_x - face) < 0.01 for face in PARTITION_X)
    assert min(near.sum(), far.sum()) > 500
    assert (near | far).all()
