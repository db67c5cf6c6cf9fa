import numpy as np
import pytest
from clouds import concatenate_clouds, sample_furnished_room, sample_sphere, sample_terrain
from hypothesis import given, settings
from hypothesis import strategies as st

import mfn3d
from mfn3d.data.box import is_within
from mfn3d.io import model_file
from mfn3d.io.meshes.files import read_mesh
from mfn3d.sdf.regions import mesh as mesh_module
from mfn3d.sdf.regions.boxes import SpatialRowIndex, partition_into_boxes
from mfn3d.spatial.triangles import TriangleTree

SURVEY_OFFSET = np.array([500_000.0, 5_400_000.0, 100.0])


def create_resources(capacity=12_000, directory=None):
    resources = mfn3d.Resources(folder=directory)
    resources.capacity = capacity
    return resources


def measure_boundary_length(mesh):
    edges, counts = np.unique(mesh.edges_sorted, axis=0, return_counts=True)
    return np.linalg.norm(np.diff(mesh.vertices[edges[counts == 1]], axis=1), axis=2).sum()


@pytest.fixture(scope="module")
def sphere_field():
    """A unit sphere in survey coordinates, red above and blue below, fitted in regions without normals."""
    points = sample_sphere(40_000).points
    colors = np.where(points[:, 2:] > 0, [200, 0, 0], [0, 0, 200])
    return mfn3d.fit_sdf(points + SURVEY_OFFSET, colors=colors, resources=create_resources())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), count=st.floats(0, 20), digits=st.sampled_from([0, 1, 9]))
def test_boxes_hold_each_point_once_and_an_index_finds_them(seed, count, digits):
    points = np.random.default_rng(seed).normal(size=(3000, 3)).cumsum(0).round(digits)
    boxes, index = partition_into_boxes(points[::3], count), SpatialRowIndex(points, points.__getitem__)
    assert (sum(is_within(points, box) for box in boxes) == 1).all()
    assert all(np.array_equal(index.find_rows(box), np.flatnonzero(is_within(points, box))) for box in boxes)


def test_no_split_runs_along_a_wall():
    wall = np.random.default_rng(0).uniform([0, 0, 0], [1e-3, 1, 1], (3000, 3))
    ground = np.random.default_rng(1).uniform([-9, 0, 0], [9, 1, 1e-3], (2000, 3))
    split_position = partition_into_boxes(np.vstack([wall, ground]), 2)[0][1]
    assert not 0 <= split_position[0] <= 1e-3


def test_a_sphere_fitted_in_regions_is_watertight_and_colored(sphere_field):
    mesh = sphere_field.mesh()
    assert sphere_field.summary["regions"] > 4
    assert sphere_field.summary["points"] == 40_000
    assert (mesh.is_watertight, mesh.is_winding_consistent, mesh.euler_number) == (True, True, 2)
    assert abs(np.linalg.norm(mesh.vertices - SURVEY_OFFSET, axis=1) - 1).max() < 1e-3
    heights, colors = mesh.vertices[:, 2] - SURVEY_OFFSET[2], mesh.visual.vertex_colors
    assert (colors[heights > 0.05, 0] == 200).all()
    assert (colors[heights < -0.05, 2] == 200).all()


@pytest.mark.parametrize(
    "options",
    [
        {"faces": 500},
        {"voxel": 0.03},
        {"voxel": 0.3},
        {"crop": [SURVEY_OFFSET - 2, SURVEY_OFFSET + np.array([2, 2, 0.5])]},
    ],
)
def test_meshes_with_other_options_have_no_seams(sphere_field, options, monkeypatch):
    monkeypatch.setattr(
        mesh_module, "MAX_GLOBAL_DECIMATION_FACES", 8000
    )  # so that each region decimates its submesh
    mesh = sphere_field.mesh(**options)
    assert (mesh.is_watertight, mesh.euler_number) == (True, 2)
    assert len(mesh.faces) <= options.get("faces", np.inf)
    cap = np.pi * 0.5**2 * (3 - 0.5) / 3 if "crop" in options else 0
    assert mesh.apply_translation(-SURVEY_OFFSET).volume == pytest.approx(4 / 3 * np.pi - cap, rel=0.03)


def test_a_memory_mapped_model_can_be_queried_meshed_and_saved(sphere_field, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_IN_MEMORY_BYTES", 0)
    sphere_field.save(tmp_path / "a.mfn3d")
    loaded = mfn3d.load(tmp_path / "a.mfn3d", resources=create_resources())
    assert not loaded.model.samples.points.flags.writeable
    assert np.allclose(loaded.distance(SURVEY_OFFSET + np.outer([0, 1, 3], [1, 0, 0])), [-1, 0, 2], atol=1e-3)
    mfn3d.save_mesh(loaded.extract_mesh(faces=None)[0], tmp_path / "a.ply")
    assert np.array_equal(read_mesh(tmp_path / "a.ply").vertices, sphere_field.mesh(faces=None).vertices)
    loaded.save(tmp_path / "b.mfn3d")
    assert (tmp_path / "a.mfn3d").read_bytes() == (tmp_path / "b.mfn3d").read_bytes()


def test_noisy_open_ground_is_as_accurate_in_regions_as_in_memory():
    scan, true_points = sample_terrain(40_000).add_noise(1e-3), sample_terrain(40_000).points
    in_memory_mesh, region_mesh = (
        mfn3d.fit_sdf(*scan, resources=resources).mesh() for resources in (None, create_resources())
    )
    errors = [
        np.linalg.norm(
            TriangleTree(mesh.vertices, mesh.faces).find_closest(true_points)[0] - true_points, axis=1
        ).mean()
        for mesh in (in_memory_mesh, region_mesh)
    ]
    assert errors[1] < 1.05 * errors[0]
    assert measure_boundary_length(region_mesh) == pytest.approx(
        measure_boundary_length(in_memory_mesh), rel=0.05
    )


def test_distant_components_get_no_surface_between_them():
    scan = concatenate_clouds(
        sample_sphere(13_000), sample_sphere(13_000, seed=1).transform(offset=[1000, 0, 0])
    )
    mesh = mfn3d.fit_sdf(*scan, resources=create_resources(24_000)).mesh()
    assert mesh.is_watertight
    assert mesh.area == pytest.approx(8 * np.pi, rel=0.01)


def test_an_empty_crop_is_named_as_the_cause():
    with pytest.raises(mfn3d.InputError, match="Widen the crop"):
        mfn3d.fit_sdf(*sample_sphere(), crop=[[5, 5, 5], [6, 6, 6]], resources=create_resources(4000))


def test_discard_keeps_unrelated_files(tmp_path):
    (tmp_path / "unrelated").touch()
    resources = create_resources(5000, tmp_path)
    mfn3d.fit_sdf(*sample_sphere(), resources=resources)
    resources.discard()
    assert [path.name for path in tmp_path.iterdir()] == ["unrelated"]


def test_regions_of_a_room_without_normals_all_face_its_interior():
    room = sample_furnished_room()
    field = mfn3d.fit_sdf(room.points, resources=create_resources(8000))
    assert field.summary["regions"] > 2
    assert np.mean((field.gradient(room.points) * room.normals).sum(1) > 0) > 0.97


@pytest.mark.parametrize("stage", ["Normals: region 3", "Fitting: region 3", "Meshing: region 3"])
def test_an_interrupted_job_resumes_at_the_same_region_with_the_same_result(tmp_path, stage):
    scan, stages = sample_sphere(15_000), []

    def run_job(directory, progress):
        field = mfn3d.fit_sdf(*scan, resources=create_resources(7000, directory), progress=progress)
        return field.extract_mesh(progress=progress)[0].vertices

    def interrupt(name, _):
        if name.startswith(stage):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_job(tmp_path, interrupt)
    for column in tmp_path.glob("*/points"):  # simulates a kill during a write
        column.write_bytes(column.read_bytes() + b"half")
    resumed = run_job(tmp_path, lambda name, _: stages.append(name))
    assert next(name for name in stages if "region" in name).startswith(stage)
    assert np.array_equal(resumed, run_job(None, lambda *_: None))


def test_intermediate_results_of_another_scan_are_not_reused(tmp_path):
    for radius in 1, 2:
        field = mfn3d.fit_sdf(
            *sample_sphere(9000).transform(radius), resources=create_resources(7000, tmp_path)
        )
        assert np.allclose(np.linalg.norm(field.mesh().vertices, axis=1), radius, rtol=0.01)
