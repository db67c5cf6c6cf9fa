from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from mfn3d.spatial.triangles import TriangleTree
from scenes.room import SPACING, build_room, scan_room, write_ply

SCAN_PATH = Path(__file__).parents[2] / "scenes" / "room.ply"


@pytest.fixture(scope="module")
def room():
    return build_room()


@pytest.fixture(scope="module")
def coarse_scan(room):
    return scan_room(room, spacing=0.12)


def test_range_noise_is_a_millimeter_along_the_ray(room, coarse_scan):
    offsets = coarse_scan.points - coarse_scan.viewpoints
    ranges, _ = room.cast_rays(coarse_scan.viewpoints, trimesh.unitize(offsets))
    assert np.std(np.linalg.norm(offsets, axis=1) - ranges) == pytest.approx(0.001, rel=0.05)


def test_normals_face_the_station_that_saw_them(coarse_scan):
    cosines = (trimesh.unitize(coarse_scan.viewpoints - coarse_scan.points) * coarse_scan.normals).sum(axis=1)
    assert cosines.min() > -0.05  # the normals' own noise, at grazing incidence


def test_the_seed_fixes_the_scan(room):
    first, repeated, other = (scan_room(room, spacing=0.4, seed=seed).points for seed in (0, 0, 1))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_another_library_reads_the_written_scan(coarse_scan, tmp_path):
    write_ply(coarse_scan, tmp_path / "room.ply")
    cloud = trimesh.load(tmp_path / "room.ply")
    np.testing.assert_allclose(cloud.vertices, coarse_scan.points, atol=1e-6)
    np.testing.assert_array_equal(cloud.colors[:, :3], coarse_scan.colors)


def test_the_sample_is_a_small_uniform_scan_of_this_room_with_little_occlusion(room):
    points = np.asarray(trimesh.load(SCAN_PATH).vertices)
    assert SCAN_PATH.stat().st_size < 8e6

    subsample = points[::20]
    tree = KDTree(points)
    closest, _ = TriangleTree(room.mesh.vertices, room.mesh.faces).find_closest(subsample)
    assert np.linalg.norm(subsample - closest, axis=1).max() < 0.006

    sparse, dense = np.percentile(tree.query_ball_point(subsample, 3 * SPACING, return_length=True), [5, 95])
    assert dense < 2.5 * sparse

    viewpoint = np.array([3.6, 0.4, 1.7])
    directions = np.random.default_rng(0).normal(size=(20_000, 3))
    ranges, faces = room.cast_rays(viewpoint, directions)
    visible_points = viewpoint + directions[faces >= 0] * ranges[faces >= 0, None]
    assert (tree.query(visible_points)[0] < 1.5 * SPACING).mean() > 0.999
