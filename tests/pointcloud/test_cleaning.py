import numpy as np
import pytest
from clouds import normalize, sample_box, sample_sphere, sample_terrain, simulate_room_scan
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import cKDTree

from mfn3d.core.errors import InputError
from mfn3d.data.scan import Scan
from mfn3d.pointcloud.cleaning import clean_scan
from mfn3d.pointcloud.normals import compute_oriented_normals

SPHERE = sample_sphere()


def clean_sphere_with(extra):
    return clean_scan(Scan(np.vstack([SPHERE.points, extra])))


@pytest.mark.parametrize(
    "cloud", [SPHERE, sample_box((0, 0, 0), (3, 1, 0.02)), sample_terrain().transform(offset=5e6)]
)
def test_a_clean_sample_loses_nothing(cloud):
    scan, _, dropped = clean_scan(Scan(*cloud))
    assert dropped == {}
    np.testing.assert_array_equal(np.unique(scan.points, axis=0), np.unique(cloud.points, axis=0))
    assert scan.normals is not None


def test_each_kind_of_invalid_point_is_dropped_and_counted():
    invalid_points = [[np.nan, 0, 0], [0, np.inf, 0], [3e38, 0, 0], [0, 0, 1.5], [1e9, 0, 0]]
    scan, _, dropped = clean_sphere_with(np.vstack([invalid_points, np.zeros((500, 3)), SPHERE.points[:7]]))
    assert dropped == {"not finite": 2, "out of range": 1, "at the origin": 500, "duplicates": 7, "strays": 2}
    assert len(scan) == len(SPHERE.points)


@pytest.mark.parametrize("count", [10, 100, 1000])
def test_volumetric_noise_is_dropped_and_the_surface_is_kept(count):
    scan, _, _ = clean_sphere_with(np.random.default_rng(0).uniform(-3, 3, (count, 3)))
    distances = abs(np.linalg.norm(scan.points, axis=1) - 1)
    assert (distances < 1e-9).sum() == len(SPHERE.points)
    assert distances.max() < 0.3


def test_a_small_cluster_is_an_outlier_only_if_it_is_distant():
    small_sphere = sample_sphere(25).points / 20
    assert clean_sphere_with(small_sphere + 20)[2] == {"strays": 25}
    assert clean_sphere_with(small_sphere + 1)[2] == {}


def test_distant_walls_are_kept_at_a_thousandth_of_the_density():
    points = simulate_room_scan((0.3, 0.3, 0.15), sample_sphere(30_000).points).points
    assert len(clean_scan(Scan(points))[0]) > 0.995 * len(points)


def test_neighbors_are_exact_after_outlier_removal():
    scan, neighbors, dropped = clean_sphere_with(np.random.default_rng(0).uniform(-1.5, 1.5, (300, 3)))
    distances, indices = cKDTree(scan.points).query(scan.points, 17)
    assert dropped["strays"] > 100
    np.testing.assert_allclose(neighbors.distances, distances[:, 1:], rtol=1e-6)
    np.testing.assert_array_equal(np.sort(neighbors.indices), np.sort(indices[:, 1:]))


def test_the_result_is_independent_of_the_order_of_duplicates():
    rng = np.random.default_rng(0)
    normals = np.vstack([SPHERE.normals, 0 * SPHERE.normals, SPHERE.normals]).astype(np.float32)
    scan = Scan(
        np.tile(SPHERE.points, (3, 1)), normals, rng.integers(256, size=normals.shape, dtype=np.uint8)
    )
    first, second = clean_scan(scan)[0], clean_scan(scan.take(rng.permutation(len(scan))))[0]
    np.testing.assert_array_equal(first.points, second.points)
    np.testing.assert_array_equal(first.colors, second.colors)
    np.testing.assert_allclose(first.normals, first.points, atol=1e-6)


def test_a_crop_keeps_the_points_in_its_box():
    scan, _, dropped = clean_scan(Scan(SPHERE.points), np.array([[-2, -2, 0], [2, 2, 2]]))
    expected_count = (SPHERE.points[:, 2] >= 0).sum()
    assert (len(scan), dropped) == (expected_count, {"outside the crop": len(SPHERE.points) - expected_count})


def test_normals_are_unit_length_or_zero():
    normals = SPHERE.normals * np.geomspace(1e-25, 1e25, len(SPHERE.points))[:, None]
    normals[:3] = [[0, 0, 0], [np.nan, 0, 1], [np.inf, 0, 0]]
    scan = clean_scan(Scan(SPHERE.points, normals.astype(np.float32)))[0]
    is_known = scan.normals.any(1)
    assert (~is_known).sum() == 3
    np.testing.assert_allclose(scan.normals[is_known], scan.points[is_known], atol=1e-6)


@pytest.mark.parametrize("normals", [(0, 0, 0), (0, 0, 1), sample_sphere(8000, seed=5).normals])
def test_placeholder_normals_are_discarded(normals):
    assert (
        clean_scan(Scan(sample_terrain().points, np.full((8000, 3), normals, np.float32)))[0].normals is None
    )


def test_equal_normals_are_kept_on_a_plane():
    normals = np.full((8000, 3), (0, 0, -1), np.float32)
    np.testing.assert_array_equal(
        clean_scan(Scan(sample_terrain().points * (1, 1, 0), normals))[0].normals, normals
    )


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.empty((0, 3)), "0 usable points"),
        (np.full((50, 3), np.nan), "50 not finite"),
        (np.ones((100, 3)), "99 duplicates"),
        (np.outer(np.linspace(1, 2, 500), (1, 2, 3)).astype(np.float32), "on a line"),
        (SPHERE.points * 1e200, "beyond"),
        (SPHERE.points * 1e-20, "across"),
    ],
)
def test_degenerate_input_is_rejected(points, message):
    with pytest.raises(InputError, match=message):
        clean_scan(Scan(points))


def test_the_error_for_an_empty_crop_names_the_crop():
    with pytest.raises(InputError, match="Widen the crop"):
        clean_scan(Scan(SPHERE.points), np.array([[5, 5, 5], [6, 6, 6]]))


@pytest.mark.filterwarnings("error")
@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    arbitrary_points=arrays(float, st.tuples(st.integers(0, 60), st.just(3))),
    count=st.sampled_from([0, 33, 400, 5000]),
    shape=arrays(float, 3, elements=st.sampled_from([0, 1e-9, 1e-3, 1, 1e6])),
    steps=st.sampled_from([3, 20, 1e9]),
)
def test_any_points_are_rejected_or_get_unit_normals(arbitrary_points, count, shape, steps):
    points = np.vstack([arbitrary_points, (normalize(SPHERE.points[:count]) * steps).round() / steps * shape])
    try:
        scan, neighbors, dropped = clean_scan(Scan(points))
    except InputError:
        return
    assert len(scan) + sum(dropped.values()) == len(points)
    np.testing.assert_allclose(
        np.linalg.norm(compute_oriented_normals(scan, neighbors)[0], axis=1), 1, atol=1e-5
    )
