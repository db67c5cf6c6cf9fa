"""The messages that a session sends for given files and settings, without a window."""

import numpy as np
import pytest
import trimesh
from clouds import Cloud, normalize, sample_furnished_room, sample_sphere
from PIL import Image
from radiance.ball_captures import compute_colors, intersect_sphere
from scipy.spatial import KDTree
from viewer.headless import RADIUS, SURVEY_OFFSET, HeadlessSession, write_cloud

import mfn3d
from mfn3d.data.axes import get_y_up_rotation
from mfn3d.viewer.orbit import UP, OrbitCamera
from mfn3d.viewer.scene import lod


def compute_radii(points):
    return np.linalg.norm(points - SURVEY_OFFSET, axis=1)


def compute_area(layers):
    return sum(trimesh.Trimesh(layer.points, layer.indices, process=False).area for layer in layers)


def test_model_its_scan_and_its_glb_coincide_in_survey_coordinates(sphere_model, sphere_scan, tmp_path):
    mfn3d.save_mesh(mfn3d.load(sphere_model).mesh(), tmp_path / "sphere.glb")
    viewer = HeadlessSession(tmp_path / "sphere.glb", sphere_scan, sphere_model)
    assert [layer.indices is None for layer in viewer.latest["geometry"]] == [True, False, False]
    assert (
        abs(compute_radii(viewer.get_visible_vertices()[0]) - RADIUS).max() < 0.01
    )  # single precision would be off by 0.25
    viewer.change_settings(hidden_indices=(0, 1), display_mode="mesh")
    assert len(viewer.latest["geometry"]) == 1


def test_third_party_glb_is_rotated_and_scaled_into_the_frame_of_a_model(tmp_path):
    mfn3d.fit_sdf(*sample_sphere(2000).transform(1000, [0, 0, 5000]), up="z", units="mm").save(
        tmp_path / "sphere.mfn3d"
    )
    trimesh.creation.icosphere().apply_translation([0, 5, 0]).export(tmp_path / "sphere.glb")
    points, _ = HeadlessSession(tmp_path / "sphere.glb", tmp_path / "sphere.mfn3d").get_visible_vertices()
    assert np.linalg.norm(points - [0, 0, 5000], axis=1) == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize(("up", "with_normals"), [("z", True), ("y", True), ("z", False)])
def test_room_is_upright_with_its_near_walls_and_ceiling_culled(tmp_path, up, with_normals):
    rotation = get_y_up_rotation(up).T @ get_y_up_rotation("z")
    viewer = HeadlessSession(
        write_cloud(
            tmp_path / "room.ply", sample_furnished_room().transform(rotation=rotation), None, with_normals
        )
    )
    assert viewer.transform.rotation @ rotation[:, 2] == pytest.approx(UP)

    def get_visible_sides(eye):
        points = viewer.get_visible_vertices(eye=rotation @ eye)[0] @ rotation
        is_on_side = np.isclose(points[:, None], [[0, 0, 0], [5, 4, 2.5]], atol=1e-4)
        return (is_on_side.sum(0) > 500).tolist()

    assert get_visible_sides([9, -5, 8]) == [[True, False, True], [False, True, False]]
    assert np.all(get_visible_sides([2, 2, 1.5]))
    viewer.change_settings(cull_walls=False)
    assert np.all(get_visible_sides([9, -5, 8]))


def test_depth_camera_scan_is_viewed_upright_from_the_front(tmp_path):
    full_sphere = sample_sphere().transform(offset=[0, 0, 3])
    viewer = HeadlessSession(
        write_cloud(tmp_path / "frame.ply", full_sphere.select(full_sphere.normals[:, 2] < 0))
    )
    _, y, z = viewer.transform.to_scene(viewer.session.camera.eye)
    assert (viewer.transform.up_axis, y < 0, z < 2) == ("-y", True, True)


def test_solid_box_is_not_classified_as_a_room(tmp_path):
    trimesh.creation.box([3, 2, 1]).export(tmp_path / "block.stl")
    assert not HeadlessSession(tmp_path / "block.stl").session.settings.cull_walls


def test_outliers_and_non_finite_points_do_not_affect_the_bounds(tmp_path):
    points = np.vstack(
        [sample_sphere(3000).points, [[1e6, 0, 0], [np.nan, 0, 0], [0, -np.inf, 0], [3e38, 0, 0]]]
    )
    np.save(tmp_path / "scan.npy", points)
    assert HeadlessSession(tmp_path / "scan.npy").transform.bounds == pytest.approx(
        np.array([[-1] * 3, [1] * 3]), abs=0.05
    )


@pytest.mark.parametrize("points", [[[1, 2, 3]], [[0, 0, 0], [1, 0, 0]], [[x, x % 7, 0] for x in range(50)]])
def test_degenerate_point_sets_are_displayed(tmp_path, points):
    np.save(tmp_path / "few.npy", np.array(points, float))
    assert HeadlessSession(tmp_path / "few.npy").get_visible_vertices()[0] == pytest.approx(
        np.array(points), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_wall_partitions_and_crops_conserve_area(tmp_path, seed):
    room = trimesh.creation.box([5, 4, 3]).subdivide().subdivide()
    room.invert()
    room.export(tmp_path / "room.ply")
    viewer = HeadlessSession(tmp_path / "room.ply")
    assert len(viewer.transform.wall_planes) == 5
    assert compute_area(viewer.latest["geometry"]) * viewer.transform.radius**2 == pytest.approx(
        room.area, rel=1e-4
    )

    low, high = np.random.default_rng(seed).uniform([0.1, 0.6], [0.4, 0.9])
    viewer.change_settings(crop=(low, 0, 0, high, 1, 1))
    length = (high - low) * np.ptp(viewer.transform.bounds[:, 0])
    assert compute_area(viewer.latest["geometry"]) * viewer.transform.radius**2 == pytest.approx(
        14 * length, rel=0.03
    )


def test_wireframe_has_exactly_the_edges_of_the_mesh(tmp_path):
    mesh = trimesh.creation.icosphere(2)
    mesh.export(tmp_path / "sphere.ply")
    viewer = HeadlessSession(tmp_path / "sphere.ply")
    viewer.change_settings(display_mode="wireframe")
    wireframe_layer = viewer.latest["geometry"][-1]
    endpoints = KDTree(mesh.vertices).query(viewer.transform.to_scene(wireframe_layer.points))[1][
        wireframe_layer.indices
    ]
    assert set(map(frozenset, endpoints.tolist())) == set(map(frozenset, mesh.edges_unique.tolist()))


def test_texture_is_sent_with_its_uv_coordinates(tmp_path):
    square, image = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    visual = trimesh.visual.TextureVisuals(square, image=Image.fromarray(image))
    trimesh.Trimesh(np.c_[square, [0] * 4], [[0, 1, 2], [0, 2, 3]], visual=visual).export(tmp_path / "a.glb")
    viewer = HeadlessSession(tmp_path / "a.glb")
    (layer,) = viewer.latest["geometry"]
    assert np.array_equal(layer.texture, image)
    assert layer.uv == pytest.approx(viewer.get_visible_vertices()[0][:, :2], abs=1e-5)


def test_normals_are_colored_along_the_input_axes(sphere_model):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(color_mode="normals")
    points, colors = viewer.get_visible_vertices()
    assert abs(colors - 127.5 * (1 + normalize(points - SURVEY_OFFSET))).mean() < 2


def test_confidence_shows_a_filled_hole_in_a_model_and_in_its_ply(tmp_path):
    full_sphere = sample_sphere()
    field = mfn3d.fit_sdf(*full_sphere.select(full_sphere.points[:, 2] < 0.85), surface="closed")
    field.save(tmp_path / "hole.mfn3d")
    mfn3d.save_mesh(field.mesh(), tmp_path / "hole.ply")
    for name in "hole.mfn3d", "hole.ply":
        viewer = HeadlessSession(tmp_path / name)
        viewer.change_settings(color_mode="confidence")
        points, colors = viewer.get_visible_vertices()
        is_red = colors[:, 0] > 3 * colors[:, 1]
        assert is_red[np.hypot(*points[:, :2].T) + (points[:, 2] < 0) < 0.2].all()
        assert not is_red[points[:, 2] < 0.8].any()


@pytest.mark.parametrize("display_mode", ["mesh", "scan"])
def test_deviation_has_the_sign_and_magnitude_of_a_known_displacement(sphere_model, tmp_path, display_mode):
    directions = sample_sphere(seed=1).normals
    displaced = Cloud(SURVEY_OFFSET + directions * (RADIUS + 0.04 * directions[:, :1]), directions)
    viewer = HeadlessSession(sphere_model, write_cloud(tmp_path / "displaced.ply", displaced))
    viewer.change_settings(color_mode="deviation", display_mode=display_mode)
    points, colors = viewer.get_visible_vertices()
    assert np.corrcoef(points[:, 0], colors[:, 0] - colors[:, 2])[0, 1] > 0.95
    scene, settings = viewer.session.scene, viewer.session.settings
    _, scale = scene.assign_materials(settings, scene.collect_meshes(settings))
    assert (scale.title, scale.high) == ("Deviation of the scan (m)", 0.05)
    assert scale.note.startswith(f"RMS {0.04 / np.sqrt(3):.2g}")
    assert viewer.latest["legend"].shape[2] == 3


def test_slice_is_refined_to_the_analytic_field_with_contours_at_round_distances(sphere_model):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(show_slice=True, slice_axis=0, slice_fraction=0.7)
    preview, final = (layers[0] for name, layers in viewer.history if name == "slice")
    assert preview.texture.size < final.texture.size

    corners = viewer.transform.to_scene(final.points)
    height, width = final.texture.shape[:2]
    rows, columns = np.indices((height, width)).reshape(2, -1, 1)
    u, v = (columns + 0.5) / width, 1 - (rows + 0.5) / height
    texel_points = corners[0] + u * (corners[1] - corners[0]) + v * (corners[3] - corners[0])
    distances, pixels = compute_radii(texel_points) - RADIUS, final.texture.reshape(-1, 3).astype(int)
    assert texel_points[:, 0] == pytest.approx(
        np.interp(0.7, [0, 1], viewer.transform.bounds[:, 0]), abs=1e-4
    )
    is_blue = pixels[:, 2] > pixels[:, 0]
    is_off_surface = abs(distances) > 0.03
    assert np.array_equal(is_blue[is_off_surface], distances[is_off_surface] < 0)
    on_line, between_lines = (pixels[abs(distances - level) < 0.001].mean() for level in (0.2, 0.25))
    assert on_line < 0.8 * between_lines
    assert (
        viewer.get_visible_vertices()[0][:, 0].max() < texel_points[0, 0] + 0.01
    )  # the side toward the eye is clipped


def test_crop_is_clipped_first_and_then_remeshed_with_caps(sphere_model):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(crop=(0, 0, 0, 1, 1, 0.5))
    clipped, capped = (
        compute_area(layers) * viewer.transform.radius**2
        for name, layers in viewer.history
        if name == "geometry"
    )
    assert (clipped, capped) == pytest.approx((2 * np.pi * RADIUS**2, 3 * np.pi * RADIUS**2), rel=0.03)


def test_halving_the_voxel_size_quadruples_the_face_count(sphere_model):
    viewer, counts = HeadlessSession(sphere_model), []
    for voxel in 0.2, 0.1:
        assert voxel in viewer.latest["panel"][0].voxel_sizes
        viewer.change_settings(voxel_size=voxel)
        counts.append(len(viewer.latest["geometry"][0].indices))
    assert counts[1] / counts[0] == pytest.approx(4, rel=0.1)


def test_empty_crop_sends_a_notice_and_can_be_undone(sphere_model):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(crop=(0, 0, 0, 0.05, 0.05, 0.05))
    assert "holds none" in viewer.latest["notice"]
    viewer.change_settings(crop=(0, 0, 0, 1, 1, 1))
    assert np.ptp(viewer.get_visible_vertices()[0], axis=0) == pytest.approx(2 * RADIUS, rel=0.01)


def test_rotating_the_camera_sends_no_geometry(sphere_model):
    viewer = HeadlessSession(sphere_model)
    viewer.send("camera", (OrbitCamera(azimuth=2), (640, 480)))
    assert viewer.history == []


def test_large_mesh_is_preceded_by_an_lod_of_the_same_area(tmp_path, monkeypatch):
    monkeypatch.setattr(lod, "MIN_SOURCE_PRIMITIVE_COUNT", 10_000)
    monkeypatch.setattr(lod, "LOD_PRIMITIVE_COUNT", 2000)
    trimesh.creation.icosphere(5).export(tmp_path / "sphere.ply")
    viewer = HeadlessSession(tmp_path / "sphere.ply")
    lod_layers, full = (layers for name, layers in viewer.history if name in ("lod", "geometry"))
    assert len(lod_layers[0].indices) == pytest.approx(2000, rel=0.25)
    assert compute_area(lod_layers) == pytest.approx(compute_area(full), rel=0.05)


def test_volume_is_refined_to_the_view_of_the_window_camera(radiance_model):
    viewer, size = HeadlessSession(radiance_model), (320, 240)
    orbit = OrbitCamera((0.1, 0.05, 0), azimuth=1.3, elevation=0.4, distance=2.5)
    viewer.send("camera", (orbit, size))
    images = [image for name, image in viewer.history if name == "background"]
    assert len(images) > 1

    transform, camera = viewer.transform, orbit.to_pinhole_camera(size)
    camera.world_from_camera[:3, 3] = transform.to_scene(camera.position)
    camera.world_from_camera[:3, :3] = transform.rotation.T @ camera.world_from_camera[:3, :3]
    hit_distances = intersect_sphere(camera, 1, center=SURVEY_OFFSET)
    expected = 255 * compute_colors(
        camera.position - SURVEY_OFFSET + hit_distances[:, None] * camera.directions(camera.pixels())
    )
    assert np.nanmedian(abs(images[-1].reshape(-1, 3) - expected)) < 8

    apexes = viewer.get_visible_vertices("cameras")[0][::5]
    assert len(apexes) > 12
    assert compute_radii(apexes) == pytest.approx(3.5, abs=1e-4)
    viewer.change_settings(show_cameras=False)
    assert viewer.latest["cameras"] == []
