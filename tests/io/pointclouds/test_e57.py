import numpy as np
import pytest
from scan_files import SURVEY_ORIGIN, create_spherical_station, get_cartesian_fields, sample_sphere, write_e57
from scipy.spatial.transform import Rotation

from mfn3d.core import optional
from mfn3d.core.errors import InputError
from mfn3d.io.scans import describe_scan, read_scan, read_scene

COLOR_FIELDS = ("colorRed", "colorGreen", "colorBlue")


def create_colored_station(points, colors, **other_fields):
    fields = get_cartesian_fields(points) | dict(zip(COLOR_FIELDS, colors.T, strict=True))
    return fields | other_fields, None, np.zeros(3)


def test_spherical_stations_are_placed_in_the_survey_frame(tmp_path, cloud):
    path = write_e57(tmp_path / "a.e57", [create_spherical_station(cloud, index) for index in range(3)])
    scan, summary = read_scan(path), describe_scan(path)
    points = scan.points.reshape(3, 40, 3)
    assert np.isnan(points[:, 0]).all()
    assert abs(points[:, 1:] - SURVEY_ORIGIN - cloud.points[1:]).max() < 1e-7
    assert np.array_equal(scan.viewpoints[::40], SURVEY_ORIGIN + np.arange(3)[:, None])
    assert (summary["points"], summary["stations"], summary["colors"], summary["up"]) == (117, 3, False, "z")


def test_survey_is_the_same_in_one_file_or_several_with_intensity_as_gray(tmp_path, cloud):
    stations = [create_spherical_station(cloud, index) for index in range(3)]
    paths = [write_e57(tmp_path / f"{index}.e57", [station]) for index, station in enumerate(stations)]
    from_one_file, from_several = read_scene([write_e57(tmp_path / "all.e57", stations)]), read_scene(paths)
    for name in ("points", "colors", "viewpoints"):
        assert np.array_equal(getattr(from_one_file, name), getattr(from_several, name), equal_nan=True)
    assert (np.diff(from_one_file.colors[:, 0].astype(int)) >= 0).all()
    assert np.ptp(from_one_file.colors) > 150


@pytest.mark.parametrize(
    ("shape", "rotation", "translation", "has_scanner"),
    [
        ("room", None, np.zeros(3), False),
        ("room", None, SURVEY_ORIGIN, True),
        ("object", None, SURVEY_ORIGIN, False),
        ("object", None, [10, 0, 0], False),
        ("object", Rotation.from_rotvec([0, 0, 1]), SURVEY_ORIGIN, False),
        ("terrain", None, SURVEY_ORIGIN, False),
        ("terrain", Rotation.from_rotvec([3, 0, 0]), [0, 0, 9], True),
    ],
)
def test_pose_is_a_scanner_only_if_the_points_fit_it(tmp_path, shape, rotation, translation, has_scanner):
    sphere = 5 * sample_sphere(2000)
    points = {"room": sphere + 1, "object": sphere + 20, "terrain": sphere * [1, 1, 0] + [0, 0, 8]}[shape]
    scan = read_scan(write_e57(tmp_path / "a.e57", [(get_cartesian_fields(points), rotation, translation)]))
    assert np.allclose(scan.points - translation, points if rotation is None else rotation.apply(points))
    assert np.array_equal(scan.viewpoints, [translation] * 2000 if has_scanner else None)


def test_color_depth_comes_from_the_field_type(tmp_path, cloud):
    station = create_colored_station(cloud.points, np.rint(cloud.colors / 255 * 4095))
    path = write_e57(tmp_path / "a.e57", [station], color_field_maximum=4095)
    assert np.array_equal(read_scan(path).colors, cloud.colors)


def test_each_channel_has_its_own_limits(tmp_path, cloud):
    black, white = np.array([0, 100, -1]), np.array([1023, 355, 1])
    limits = {f"{name}Minimum": value for name, value in zip(COLOR_FIELDS, black, strict=True)}
    limits |= {f"{name}Maximum": value for name, value in zip(COLOR_FIELDS, white, strict=True)}
    station = create_colored_station(cloud.points, black + cloud.colors / 255 * (white - black))
    path = write_e57(tmp_path / "a.e57", [station], color_limits=limits)
    assert np.array_equal(read_scan(path).colors, cloud.colors)


def test_invalid_colors_are_filled_from_nearby_points(tmp_path, cloud):
    points = np.vstack([cloud.points, cloud.points + 0.01])
    colors = np.vstack([cloud.colors, np.full((40, 3), 255)])
    station = create_colored_station(points, colors, isColorInvalid=np.arange(80) >= 40)
    assert np.array_equal(read_scan(write_e57(tmp_path / "a.e57", [station])).colors[40:], cloud.colors)
    station = create_colored_station(points, colors, isColorInvalid=np.ones(80))
    assert read_scan(write_e57(tmp_path / "b.e57", [station])).colors is None


def test_missing_library_is_named_with_its_remedy(tmp_path, cloud, monkeypatch):
    path = write_e57(tmp_path / "a.e57", [create_spherical_station(cloud, 0)])
    monkeypatch.setattr(optional, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs pye57.*pip install"):
        read_scan(path)
