from dataclasses import replace

import numpy as np
import pytest
import trimesh
from synthetic_captures import create_camera_ring

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Lens
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import Mesh
from mfn3d.io.meshes.files import check_mesh_format, has_faces, read_mesh, save_mesh, to_trimesh
from mfn3d.io.meshes.gltf.document import read_document
from mfn3d.io.queries import read_query_points

SURVEY_OFFSET = np.array([512_345.678, 5_400_002.123, 301.5])


@pytest.fixture
def sphere_mesh():
    sphere, generator = trimesh.creation.icosphere(1), np.random.default_rng(0)
    colors = generator.integers(0, 256, (42, 3), np.uint8)
    return Mesh(
        np.array(sphere.vertices), sphere.faces.astype(np.int32), colors, generator.random(42, np.float32)
    )


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.stl", "a.glb"])
def test_trimesh_finds_the_same_solid_in_every_format(tmp_path, sphere_mesh, name):
    save_mesh(sphere_mesh, tmp_path / name)
    actual = trimesh.load(tmp_path / name, force="mesh")
    assert actual.is_watertight
    assert actual.volume == pytest.approx(trimesh.creation.icosphere(1).volume, rel=1e-6)
    assert has_faces(tmp_path / name)


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.glb"])
def test_survey_coordinates_and_colors_survive_a_round_trip(tmp_path, sphere_mesh, name):
    mesh = replace(
        sphere_mesh,
        vertices=sphere_mesh.vertices + SURVEY_OFFSET,
        placement=CoordinateSystem("z", 0.3048, 'a "name"\n'),
    )
    save_mesh(mesh, tmp_path / name)
    actual = read_mesh(tmp_path / name)
    assert abs(actual.vertices - mesh.vertices).max() < 3e-7
    assert abs(read_query_points(tmp_path / name) - mesh.vertices).max() < 3e-7
    assert np.array_equal(actual.faces, mesh.faces)
    assert np.array_equal(actual.colors, mesh.colors)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_a_glb_has_y_up_in_meters_and_is_not_mirrored(tmp_path, sphere_mesh, up):
    vertical = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    mesh = replace(
        sphere_mesh, vertices=sphere_mesh.vertices + 2 * vertical, placement=CoordinateSystem(up, 0.001)
    )
    save_mesh(mesh, tmp_path / "a.glb")
    actual = trimesh.load(tmp_path / "a.glb", force="mesh")
    assert np.allclose(actual.bounds.mean(axis=0), [0, 0.002, 0])
    assert actual.volume > 0


def test_blenders_convention_puts_a_far_glb_on_its_scan_in_linear_color(tmp_path, sphere_mesh):
    mesh = replace(
        sphere_mesh, vertices=sphere_mesh.vertices + SURVEY_OFFSET, colors=np.full((42, 3), 128, np.uint8)
    )
    save_mesh(mesh, tmp_path / "a.glb")
    scene = trimesh.load(tmp_path / "a.glb", process=False)
    transform, name = scene.graph["surface"]
    x, y, z = (scene.geometry[name].vertices + transform[:3, 3].astype(np.float32)).T
    assert abs(np.column_stack([x, -z, y]) - mesh.vertices).max() < 2e-7
    assert np.allclose(scene.geometry[name].visual.vertex_attributes["color"], 0.21586, atol=1e-5)


@pytest.mark.parametrize("name", ["a.ply", "a.glb"])
def test_a_trimesh_is_saved_exactly_as_its_mesh_is(tmp_path, sphere_mesh, name):
    mesh = replace(sphere_mesh, placement=CoordinateSystem("-y", 0.01))
    save_mesh(mesh, tmp_path / name)
    save_mesh(to_trimesh(mesh).copy(), tmp_path / f"again-{name}")
    assert (tmp_path / name).read_bytes() == (tmp_path / f"again-{name}").read_bytes()


def test_formats_that_cannot_hold_the_mesh_are_refused():
    room = np.array([[0, 0, 0], [5, 4, 3]])
    check_mesh_format("a.STL", room + 100)
    with pytest.raises(InputError, match=r"single precision.*\.ply"):
        check_mesh_format("a.stl", room + SURVEY_OFFSET)
    with pytest.raises(InputError, match=r"\.glb"):
        check_mesh_format("a.fbx", room)


@pytest.mark.parametrize("placement", [CoordinateSystem(), CoordinateSystem("-y", 0.001)])
def test_cameras_in_a_glb_see_the_mesh_as_they_did_in_the_capture(tmp_path, placement):
    box = trimesh.creation.box((1, 0.6, 0.3))
    mesh = Mesh(np.array(box.vertices) + 0.2, np.array(box.faces), placement=placement)
    cameras = create_camera_ring(lens=Lens(), centre=(32, 24))
    save_mesh(mesh, tmp_path / "a.glb", cameras)
    np.testing.assert_allclose(read_mesh(tmp_path / "a.glb").vertices, mesh.vertices, atol=1e-6)

    scene, document = (
        trimesh.load(tmp_path / "a.glb", process=False),
        read_document(tmp_path / "a.glb").entries,
    )
    assert len(document["cameras"]) == len(cameras)
    for index, camera in enumerate(cameras[1:], 1):  # trimesh keeps the first one's lens, and drops its node
        pose = scene.graph[f"camera-{index:03}"][0]
        x, y, z = trimesh.transform_points(scene.to_mesh().vertices, np.linalg.inv(pose)).T
        view = document["cameras"][index]["perspective"]
        clip = np.column_stack([x / view["aspectRatio"], -y]) / (-z[:, None] * np.tan(view["yfov"] / 2))
        np.testing.assert_allclose((clip + 1) / 2 * camera.size, camera.project(mesh.vertices), atol=1e-3)
        assert view["znear"] < -z.max() < -z.min() < view["zfar"]
