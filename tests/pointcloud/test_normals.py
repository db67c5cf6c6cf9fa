import numpy as np
import pytest
from clouds import concatenate_clouds, sample_box, sample_furnished_room, sample_plane, sample_sphere

from mfn3d.data.scan import Scan
from mfn3d.pointcloud.cleaning import clean_scan
from mfn3d.pointcloud.normals import compute_oriented_normals

SPHERE, ROOM = sample_sphere(), sample_furnished_room()
CONSISTENT_CLOUDS = {
    "box": sample_box((0, 0, 0), (1, 0.7, 0.4)),
    "inverted sphere": SPHERE.flip(),
    "room": ROOM,
    "plate thinner than the spacing": sample_box((0, 0, 0), (1, 1, 0.003)),
    "noisy plate": sample_box((0, 0, 0), (1, 1, 0.016)).add_noise(0.002),
    "plate in noise of half its thickness": sample_box((0, 0, 0), (1, 1, 0.06), 20_000).add_noise(0.03),
    "two floors": concatenate_clouds(
        sample_plane((0, 0, 0), (1, 1, 0), 2000), sample_plane((0, 0, 0.2), (1, 1, 0.2), 2000)
    ),
    "table top thinner than the noise": concatenate_clouds(
        sample_box((0, 0, 0), (5, 4, 2.5), 40_000).flip(), sample_box((2, 2, 0.7), (2.6, 2.5, 0.701), 300)
    ).add_noise(0.003),
}


def generate_random_signs(count):
    return np.random.default_rng(0).choice([-1, 1], (count, 1))


@pytest.mark.parametrize("name", CONSISTENT_CLOUDS)
def test_correct_normals_are_unchanged(name):
    scan, neighbors, _ = clean_scan(Scan(*CONSISTENT_CLOUDS[name]))
    normals, report = compute_oriented_normals(scan, neighbors)
    assert report.format() == "given"
    np.testing.assert_array_equal(normals, scan.normals)


@pytest.mark.parametrize("cloud", [SPHERE, SPHERE.flip(), ROOM])
@pytest.mark.parametrize("pattern", ["scattered", "patch"])
def test_a_minority_of_wrong_signs_follows_the_majority(cloud, pattern, compare_normals):
    keys = (
        cloud.points @ (1, 2, 3) if pattern == "patch" else np.random.default_rng(0).random(len(cloud.points))
    )
    signs = np.where(keys < np.quantile(keys, 0.15), -1, 1)
    cosines, report = compare_normals(cloud, cloud.normals * signs[:, None])
    assert report.flipped_count == pytest.approx(0.15 * len(signs), rel=0.05)
    assert (cosines < 0).mean() < 0.005
    np.testing.assert_allclose(abs(cosines), 1, atol=1e-5)


def test_random_signs_are_reoriented(compare_normals):
    cosines, _ = compare_normals(ROOM, ROOM.normals * generate_random_signs(len(ROOM.points)))
    assert (cosines < 0).mean() < 0.005


def test_normals_flipped_into_one_hemisphere_are_reoriented(compare_normals):
    assert compare_normals(SPHERE, SPHERE.normals * np.sign(SPHERE.normals[:, 2:]))[0].min() > 0.99


def test_missing_normals_follow_the_given_ones(compare_normals):
    cosines, report = compare_normals(SPHERE.flip(), -SPHERE.normals * (np.arange(6000) % 3 == 0)[:, None])
    assert report.format() == "given, 4,000 estimated"
    assert report.format(with_counts=False) == "given, some estimated"
    assert cosines.min() > 0.99


def test_components_without_normals_are_oriented_beside_one_that_has_them(compare_normals):
    cloud = concatenate_clouds(
        *(sample_sphere(800, seed).transform(offset=(2.2 * seed, seed % 2, 0)) for seed in range(8))
    )
    assert compare_normals(cloud, cloud.normals * (np.arange(6400) < 800)[:, None])[0].min() > 0.9


def test_viewpoints_override_hypotheses_and_given_signs(compare_normals):
    center = np.zeros_like(SPHERE.points)
    assert compare_normals(SPHERE.flip(), viewpoints=center)[0].min() > 0.99
    cosines, report = compare_normals(SPHERE.flip(), SPHERE.normals, viewpoints=center)
    assert cosines.min() > 0.99
    assert report.format() == "given, 6,000 flipped, facing the scanner"


def test_the_result_is_independent_of_the_order_of_points():
    shuffled = np.random.default_rng(0).permutation(ROOM.points)
    expected, _ = compute_oriented_normals(*clean_scan(Scan(ROOM.points))[:2])
    np.testing.assert_array_equal(compute_oriented_normals(*clean_scan(Scan(shuffled))[:2])[0], expected)


def test_keep_mode_preserves_random_signs(compare_normals):
    cloud = SPHERE._replace(normals=SPHERE.normals * generate_random_signs(6000))
    assert compare_normals(cloud, cloud.normals, mode="keep")[0].min() > 0.999


def test_estimate_mode_ignores_given_normals(compare_normals):
    cosines, report = compare_normals(SPHERE, -SPHERE.normals, mode="estimate")
    assert cosines.min() > 0.99
    assert report.source == "estimated"


@pytest.mark.parametrize("normals", [None, SPHERE.normals])
def test_flip_mode_reverses_given_and_estimated_normals(normals, compare_normals):
    cosines, report = compare_normals(SPHERE, normals, mode="flip")
    assert cosines.max() < -0.99
    assert report.format().endswith("then reversed")


@pytest.mark.parametrize("mode", ["auto", "flip"])
@pytest.mark.parametrize("has_normals", [False, True])
def test_a_region_faces_the_side_of_its_guide(mode, has_normals):
    cap = SPHERE.select(SPHERE.points[:, 0] > 0.3)
    scan, neighbors, _ = clean_scan(Scan(cap.points, cap.normals if has_normals else None))
    guide = Scan(scan.points[::20], -scan.points[::20].astype(np.float32))
    normals, _ = compute_oriented_normals(scan, neighbors, guide, mode=mode)
    assert (normals * scan.points).sum(1).max() < -0.99
