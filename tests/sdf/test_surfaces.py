"""The result of a fit with default options, for each kind of scan."""

import numpy as np
import pytest
import trimesh
from clouds import (
    Cloud,
    concatenate_clouds,
    normalize,
    sample_box,
    sample_furnished_room,
    sample_sphere,
    sample_terrain,
    simulate_room_scan,
)

import mfn3d
from mfn3d.data.scan import Scan
from mfn3d.spatial.triangles import TriangleTree
from scenes.solids import SOLIDS


def fit_mesh(cloud, **options):
    return mfn3d.fit_sdf(*cloud, **options).mesh()


def compute_radial_errors(mesh):
    return abs(np.linalg.norm(mesh.triangles_center, axis=1) - 1)


def sample_wall(count=10_000):
    points = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * [1, 1, 0]
    return Cloud(points, np.tile([0.0, 0, 1], (count, 1)))


@pytest.mark.parametrize("filter", ["gabor", "fourier"])
def test_a_sphere_is_one_accurate_watertight_solid(filter):
    mesh = fit_mesh(sample_sphere(), filter=filter)
    assert (mesh.is_volume, mesh.euler_number) == (True, 2)
    assert compute_radial_errors(mesh).mean() < 3e-4


def test_the_filter_changes_the_model():
    fields = [mfn3d.fit_sdf(*sample_sphere(500), filter=name) for name in ("gabor", "fourier")]
    assert [type(field.model.network.basis_network) for field in fields] == [mfn3d.GaborNet, mfn3d.FourierNet]
    gabor_vertices, fourier_vertices = (field.mesh().vertices for field in fields)
    assert not np.array_equal(gabor_vertices, fourier_vertices)


@pytest.mark.parametrize("name", SOLIDS)
def test_a_solid_keeps_its_parts_and_has_no_spurious_surface(name):
    truth = SOLIDS[name]()
    points, faces = trimesh.sample.sample_surface(truth, 40_000, seed=0)[:2]
    mesh = fit_mesh((points, truth.face_normals[faces]))
    closest = TriangleTree(truth.vertices, truth.faces).find_closest(mesh.vertices)[0]
    errors = np.linalg.norm(closest - mesh.vertices, axis=1) / np.sqrt(truth.area / 40_000)
    assert (mesh.is_volume, mesh.body_count) == (True, truth.body_count)
    assert errors.mean() < 0.06
    assert errors.max() < 2


def test_a_box_keeps_its_edges():
    assert fit_mesh(sample_box((0, 0, 0), (1, 2, 3))).area == pytest.approx(22, rel=0.005)


SHARP = {
    "cube": trimesh.creation.box(),
    "tetrahedron": trimesh.PointCloud([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]).convex_hull,
    "cone": trimesh.creation.cone(1, 2.5, sections=256),
    "pipe two spacings thick": trimesh.creation.annulus(0.93, 1, 2, sections=256),
}


@pytest.mark.parametrize("truth", SHARP.values(), ids=SHARP)
def test_sharp_and_thin_solids_keep_their_topology_and_their_sign(truth):
    points, faces = trimesh.sample.sample_surface(truth, 20_000, seed=0)[:2]
    field = mfn3d.fit_sdf(points, truth.face_normals[faces])
    mesh = field.mesh()
    assert (mesh.is_volume, mesh.body_count) == (True, 1)
    assert mesh.euler_number >= truth.euler_number - 2  # a sliver at a crease may still close one tiny handle
    assert field.distance(truth.centroid + truth.scale * sample_sphere().points).min() > 0


@pytest.mark.parametrize("offset", [(200, 200, 0), (1000, 0, 0)])
def test_small_parts_far_apart_are_both_found(offset):
    mesh = fit_mesh(concatenate_clouds(sample_sphere(3000), sample_sphere(3000).transform(offset=offset)))
    assert (mesh.body_count, mesh.volume) == (2, pytest.approx(8 / 3 * np.pi, rel=1e-3))


def test_a_noisy_wall_comes_out_flat_and_its_noise_is_measured():
    field = mfn3d.fit_sdf(sample_wall().add_noise(0.005).points)
    mesh = field.mesh()
    assert field.summary["noise"] == pytest.approx(0.005, rel=0.15)
    assert abs(mesh.triangles_center[:, 2]) @ mesh.area_faces / mesh.area < 0.005 / 8


def test_noise_neither_shrinks_a_sphere_nor_roughens_it():
    mesh = fit_mesh(sample_sphere(20_000).add_noise(0.01))
    assert mesh.is_volume
    assert compute_radial_errors(mesh).mean() < 0.01 / 5


def test_more_smoothing_follows_the_points_less_closely():
    cloud = sample_terrain().add_noise(0.01)
    sharp, default, smooth = (
        abs(mfn3d.fit_sdf(*cloud, smoothing=smoothing).distance(cloud.points)).mean()
        for smoothing in (0.3, 1, 5)
    )
    assert sharp < 0.98 * default < 0.98**2 * smooth


def test_an_open_sheet_keeps_to_its_samples_with_its_doorway_open_and_its_pinhole_closed():
    x, y, _ = sample_wall().points.T
    doorway, pinhole = (abs(x) < 0.2) & (y < 0), np.hypot(x - 0.6, y - 0.5) < 0.05
    field = mfn3d.fit_sdf(*sample_wall().select(~doorway & ~pinhole))
    mesh = field.mesh()
    assert (field.summary["surface"], mesh.euler_number) == ("open", 1)
    assert mesh.area == pytest.approx(4 - 0.4, rel=0.03)
    assert (mesh.face_normals[:, 2] > 0.99).all()


def test_a_hole_stays_open_by_default_and_closes_plausibly_on_request():
    cloud = sample_sphere().select(sample_sphere().points[:, 2] < 0.85)
    left_open, closed = fit_mesh(cloud), fit_mesh(cloud, surface="closed")
    assert left_open.bounds[1, 2] < 0.88
    assert (closed.is_volume, closed.euler_number) == (True, 2)
    assert closed.volume == pytest.approx(4 / 3 * np.pi, rel=0.02)


@pytest.mark.parametrize(
    "cloud", [sample_wall(2000), sample_terrain(2000), sample_furnished_room(), sample_sphere(40)]
)
def test_anything_can_be_closed(cloud):
    mesh = fit_mesh(cloud, surface="closed")
    assert mesh.is_watertight
    assert mesh.is_winding_consistent


def test_a_room_faces_inward_and_its_free_space_is_positive():
    field = mfn3d.fit_sdf(sample_furnished_room().points)
    assert field.mesh().volume < 0
    assert field.distance([[4, 1, 1.5], [2, 1.5, 0.7], [-1, 2, 1]]) == pytest.approx([1, -0.1, -1], abs=0.02)


def test_parts_a_spacing_apart_do_not_fuse():
    assert (
        fit_mesh(
            concatenate_clouds(sample_sphere(), sample_sphere(seed=1).transform(offset=(2.045, 0, 0)))
        ).body_count
        == 2
    )


def test_colour_does_not_bleed_through_a_plate_thinner_than_the_spacing():
    plate = sample_box((0, 0, 0), (1, 1, 0.01), 12_000)
    mesh = fit_mesh(
        plate, colors=np.where(plate.normals[:, 2:] > 0, [255, 0, 0], [0, 0, 255]).astype(np.uint8)
    )
    inner = (abs(mesh.vertices[:, :2] - 0.5) < 0.45).all(1)
    red = mesh.visual.vertex_colors[inner, 0] / 255
    assert mesh.is_volume
    assert np.mean(abs(red - (mesh.vertices[inner, 2] > 0.005)) > 0.1) < 0.01


def test_confidence_is_high_on_the_scan_and_zero_over_a_hole():
    mesh = fit_mesh(sample_sphere().select(sample_sphere().points[:, 2] < 0.8), surface="closed")
    confidence, is_central = mesh.vertex_attributes["confidence"], np.hypot(*mesh.vertices[:, :2].T) < 0.3
    assert confidence[mesh.vertices[:, 2] < 0.7].mean() > 0.98
    assert confidence[is_central & (mesh.vertices[:, 2] > 0)].max() == 0


def test_misregistered_stations_give_one_wall_and_a_partition_keeps_both_faces():
    directions = normalize(np.random.default_rng(0).normal(size=(3, 15_000, 3)).reshape(-1, 3)).reshape(
        3, -1, 3
    )
    stations, shifts = (
        np.array([(1, 1, 1.5), (4, 2, 1.2), (0.5, 2, 1.4)]),
        np.array([(0, 0, 0), [0.003] * 3, (5.1, 0, 0)]),
    )
    clouds = [
        simulate_room_scan(*pair).points + shift
        for *pair, shift in zip(stations, directions, shifts, strict=True)
    ]
    mesh = mfn3d.fit_sdf(
        Scan(np.vstack(clouds), viewpoints=np.repeat(stations + shifts, 15_000, axis=0))
    ).mesh()
    tree, origin, crossings = TriangleTree(mesh.vertices, mesh.faces), np.array([-1, 2.1, 1.3]), []
    while np.isfinite(distance := tree.cast_rays(origin, np.array([1.0, 0, 0]))[0][0]):
        origin[0] += distance + 1e-6
        crossings.append(origin[0])
    assert crossings == pytest.approx([0, 5, 5.1, 10.1], abs=0.006)


def test_the_gaps_between_scan_lines_are_bridged():
    x, y = np.meshgrid(np.arange(0, 1, 0.002), np.arange(0, 1.01, 0.05))
    points = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    assert fit_mesh((points, np.tile([0, 0, 1], (x.size, 1)))).euler_number == 1


def test_a_clump_of_nearly_equal_points_leaves_its_wall_whole():
    mesh = fit_mesh(concatenate_clouds(sample_wall(), sample_wall(2000).transform(1e-7, (0.3, 0.3, 0))))
    assert (mesh.euler_number, mesh.area) == (1, pytest.approx(4, rel=0.04))
    assert len(mesh.faces) < 2 * len(fit_mesh(sample_wall()).faces)


def test_the_order_of_the_points_does_not_matter():
    cloud = sample_terrain().add_noise(0.003)
    by_x = cloud.select(np.argsort(cloud.points[:, 0]))
    np.testing.assert_array_equal(fit_mesh(cloud).vertices, fit_mesh(by_x).vertices)


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (1e3, 0), (1, (6e5, 5e6, 300))])
def test_scale_and_translation_do_not_matter(scale, offset):
    cloud = sample_terrain().add_noise(0.003)
    original, transformed = fit_mesh(cloud), fit_mesh(cloud.transform(scale, offset))
    restored = (transformed.vertices - offset) / scale
    assert (
        abs(TriangleTree(original.vertices, original.faces).find_closest(restored)[0] - restored).mean()
        < 0.003 / 100
    )
    assert transformed.area / scale**2 == pytest.approx(original.area, rel=1e-3)
