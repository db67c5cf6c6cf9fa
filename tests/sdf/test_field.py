import subprocess
import sys

import numpy as np
import pytest
import torch
import trimesh
from clouds import sample_sphere, sample_terrain

import mfn3d
from mfn3d import InputError

CENTER = np.array([10.0, -20, 30])
DIRECTIONS = sample_sphere(500, seed=1).points
SMALL = mfn3d.PaperSettings(width=24, depth=3, steps=300, lr=0.02, input_scale=4)


@pytest.fixture(scope="module")
def sphere_field():
    """Of radius 2."""
    cloud = sample_sphere().transform(2, CENTER)
    return mfn3d.fit_sdf(*cloud, colors=(cloud.normals + 1) / 2, units="cm", up="y")


@pytest.fixture(scope="module")
def terrain_field():
    return mfn3d.fit_sdf(*sample_terrain())


@pytest.mark.parametrize("radius", [0.5, 1.9, 1.99, 2, 2.03, 3, 50, 1e6])
def test_the_field_is_the_signed_distance_everywhere(sphere_field, radius):
    points = CENTER + radius * DIRECTIONS
    np.testing.assert_allclose(sphere_field.distance(points), radius - 2, atol=2e-4 if radius == 2 else 5e-3)
    assert (sphere_field.gradient(points) * DIRECTIONS).sum(1).min() > 0.99


def test_any_shape_of_points_is_kept_and_invalid_points_get_nan(sphere_field):
    assert sphere_field.distance(np.zeros((4, 0, 3))).shape == (4, 0)
    assert sphere_field.gradient(np.zeros((4, 5, 3))).shape == (4, 5, 3)
    assert np.isnan(sphere_field.distance([[np.nan, 0, 0], [np.inf, 0, 0], CENTER])).tolist() == [
        True,
        True,
        False,
    ]
    with pytest.raises(InputError, match="shape"):
        sphere_field.distance(np.zeros((3, 2)))


def test_tensors_are_differentiable_twice(sphere_field):
    x = torch.tensor(CENTER + 2.01 * DIRECTIONS, requires_grad=True)
    (gradient,) = torch.autograd.grad(sphere_field.distance(x).sum(), x, create_graph=True)
    torch.testing.assert_close(gradient, sphere_field.gradient(x))
    laplacian = sum(
        torch.autograd.grad(gradient[:, i].sum(), x, retain_graph=True)[0][:, i] for i in range(3)
    )
    assert float(laplacian.mean()) == pytest.approx(2 / 2.01, rel=0.1)
    assert sphere_field.distance(x.float()).dtype == torch.float32


def test_torchs_function_transforms_work(sphere_field):
    x = torch.tensor(CENTER + 3 * DIRECTIONS[:5])
    torch.testing.assert_close(
        torch.func.vmap(torch.func.grad(sphere_field.distance))(x), sphere_field.gradient(x)
    )


def test_colours_and_queries_take_any_points(sphere_field):
    x = torch.tensor(CENTER + np.array([[[2.0, 0, 0]]]), requires_grad=True)
    np.testing.assert_allclose(sphere_field.color(x), [[[255, 127, 127]]], atol=5)
    assert sphere_field.query(x)[1].tolist() == [[True]]


def test_a_model_stores_the_crop_of_its_fit(tmp_path):
    mfn3d.fit_sdf(*sample_sphere(), crop=[[-2, -2, -2], [0, 2, 2]], surface="closed").save(
        tmp_path / "half.mfn3d"
    )
    half = mfn3d.load(tmp_path / "half.mfn3d")
    assert (half.mesh().is_volume, half.bounds[1, 0]) == (True, pytest.approx(0, abs=0.01))
    assert half.distance([0.05, 0.85, 0]) == pytest.approx(0.05, abs=0.01)


def test_an_open_scan_flags_what_lies_beyond_it(terrain_field):
    distances, observed = terrain_field.query(np.array([[0, 0.39, 0.02], [0, 0.39, -0.02], [3, 0, 0]]))
    assert distances[:2] == pytest.approx([0.02, -0.02], abs=2e-3)
    assert (abs(distances[2]), observed.tolist()) == (pytest.approx(2, abs=0.05), [True, True, False])


def test_a_saved_model_gives_the_same_mesh_and_keeps_its_placement(sphere_field, tmp_path):
    sphere_field.save(tmp_path / "ball.mfn3d")
    loaded = mfn3d.load(tmp_path / "ball.mfn3d")
    np.testing.assert_array_equal(loaded.mesh().vertices, sphere_field.mesh().vertices)
    np.testing.assert_array_equal(
        loaded.mesh().visual.vertex_colors, sphere_field.mesh().visual.vertex_colors
    )
    assert (loaded.placement.up, loaded.placement.metres_per_unit, loaded.summary) == (
        "y",
        0.01,
        sphere_field.summary,
    )


def test_changing_a_mesh_does_not_change_the_field(sphere_field):
    mesh = sphere_field.mesh()
    mesh.vertices[:], mesh.faces[:] = 0, 0
    assert sphere_field.mesh().volume == pytest.approx(32 / 3 * np.pi, rel=1e-3)


def test_a_decimated_mesh_is_watertight_and_coloured_as_the_scan(sphere_field):
    mesh = sphere_field.mesh(faces=300)
    assert mesh.is_volume
    assert len(mesh.faces) <= 300
    np.testing.assert_allclose(
        mesh.visual.vertex_colors[:, :3] / 255, (mesh.vertices - CENTER) / 4 + 0.5, atol=0.04
    )


@pytest.mark.parametrize("voxel", [0.02, 0.2])
def test_a_voxel_sets_the_size_of_the_faces(sphere_field, terrain_field, voxel):
    for field, area in (sphere_field, 16 * np.pi), (terrain_field, 4.2):
        mesh = field.mesh(voxel=voxel)
        assert mesh.area == pytest.approx(area, rel=voxel)
        assert 1.5 < len(mesh.faces) * voxel**2 / mesh.area < 4


def test_a_crop_caps_a_solid_and_cuts_a_sheet(sphere_field, terrain_field):
    half = sphere_field.mesh(crop=CENTER + np.array([[-5, -5, 0], [5, 5, 5]]))
    assert (half.is_volume, half.volume) == (True, pytest.approx(16 / 3 * np.pi, rel=0.01))
    corner = terrain_field.mesh(crop=[[0.5, 0.5, 1], [0, 0, -1]], voxel=0.005)
    np.testing.assert_allclose(corner.bounds[:, :2], [[0, 0], [0.5, 0.5]], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"voxel": 1e-9}, "too small"),
        ({"voxel": -1}, "above zero"),
        ({"faces": 0}, "above zero"),
        ({"crop": [[0, 0, 0], [1, 1, 1]]}, "none of the scan"),
        ({"crop": [1, 2, 3]}, "not a box"),
    ],
)
def test_an_impossible_mesh_is_refused(sphere_field, options, cause):
    with pytest.raises(InputError, match=cause):
        sphere_field.mesh(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"filter": "sine"},
        {"surface": "shut"},
        {"up": "w"},
        {"units": "ell"},
        {"smoothing": 0},
        {"paper": SMALL},
    ],
)
def test_an_unknown_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        mfn3d.fit_sdf(*sample_sphere(100), **options)


@pytest.mark.parametrize("filter", ["gabor", "fourier"])
def test_the_paper_recipe_gives_a_field_like_any_other(filter, tmp_path):
    field = mfn3d.fit_sdf(*sample_sphere(2000), recipe="paper", filter=filter, paper=SMALL)
    field.save(tmp_path / "paper.mfn3d")
    loaded = mfn3d.load(tmp_path / "paper.mfn3d")
    assert loaded.mesh().is_volume
    np.testing.assert_array_equal(loaded.distance(DIRECTIONS), field.distance(DIRECTIONS))
    np.testing.assert_allclose(loaded.distance(3 * DIRECTIONS), 2, atol=0.05)


def test_tensors_and_meshes_are_scans_too_whatever_torchs_settings():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert mfn3d.fit_sdf(*map(torch.from_numpy, sample_sphere(500))).mesh().is_volume
    finally:
        torch.set_default_dtype(torch.float32)
    assert mfn3d.fit_sdf(trimesh.creation.box()).mesh().volume == pytest.approx(1, rel=1e-3)


def test_progress_only_rises():
    reports = []
    mfn3d.fit_sdf(*sample_sphere().add_noise(0.01), progress=lambda *report: reports.append(report))
    fractions = [fraction for stage, fraction in reports if stage == "Fitting"]
    assert len(fractions) > 3
    assert fractions == sorted(fractions)


def test_the_networks_import_only_torch():
    program = "import sys, mfn3d; mfn3d.GaborNet(3, 1); sys.exit(len({'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
