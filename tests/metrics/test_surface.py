import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from mfn3d.core.errors import InputError
from mfn3d.data.mesh import Mesh
from mfn3d.data.scan import Scan
from mfn3d.metrics.surface import compare_surfaces


def make_rectangle(length=1.0, height=0.0, slope=0.0):
    corners = [[0, 0, height], [length, 0, height + slope], [length, 1, height + slope], [0, 1, height]]
    return Mesh(np.array(corners, float), np.array([[0, 1, 2], [0, 2, 3]], np.int32))


def test_a_mesh_matches_another_tessellation_of_itself():
    box = trimesh.creation.box()
    fine = box.subdivide()
    result = compare_surfaces(Mesh(box.vertices, box.faces), Mesh(fine.vertices, fine.faces), samples=2000)
    assert result.hausdorff < 1e-12
    assert (result.f_score, result.flipped) == (1, 0)
    assert result.normal_error_degrees < 1e-5


def test_parallel_squares_have_their_separation_as_chamfer_distance():
    result = compare_surfaces(make_rectangle(height=0.1), make_rectangle(), samples=1000)
    assert result.chamfer == pytest.approx(0.1)
    assert result.chamfer_ppm == pytest.approx(1e5 / np.sqrt(2))
    assert result.f_score == 0


def test_a_missing_half_lowers_recall_but_not_precision():
    result = compare_surfaces(make_rectangle(1), make_rectangle(2), tolerance=0.2, samples=50_000)
    actual = result.precision, result.recall, result.f_score, result.to_reference, result.from_reference
    assert actual == pytest.approx((1, 0.6, 0.75, 0, 0.25), abs=0.01)
    assert result.hausdorff == pytest.approx(1, abs=0.01)


def test_normal_error_is_the_tilt_and_a_reversed_mesh_is_flipped():
    tilted = make_rectangle(slope=np.tan(np.radians(10)))
    assert compare_surfaces(tilted, make_rectangle(), samples=1000).normal_error_degrees == pytest.approx(10)
    reversed_mesh = Mesh(tilted.vertices, tilted.faces[:, ::-1])
    assert compare_surfaces(reversed_mesh, make_rectangle(), samples=1000).flipped == 1


def test_against_a_cloud_one_way_is_exact_and_the_other_goes_to_the_nearest_point():
    rng = np.random.default_rng(0)
    cloud = np.c_[rng.random((500, 2)), np.full(500, 0.01)]
    query_points = np.c_[rng.random((50_000, 2)), np.zeros(50_000)]
    result = compare_surfaces(make_rectangle(), Scan(np.vstack([cloud, [np.nan] * 3])), samples=50_000)
    assert result.from_reference == pytest.approx(0.01)
    assert result.to_reference == pytest.approx(KDTree(cloud).query(query_points)[0].mean(), rel=0.02)
    assert result.normal_error_degrees is None


def test_the_seed_determines_the_result():
    first, repeated, other = (
        compare_surfaces(make_rectangle(1), make_rectangle(2), samples=100, seed=seed) for seed in (1, 1, 2)
    )
    assert first == repeated != other


@pytest.mark.parametrize(
    "reference", [make_rectangle(length=0), Scan(np.ones((5, 3))), Scan(np.empty((0, 3)))]
)
def test_a_reference_without_extent_is_rejected(reference):
    with pytest.raises(InputError, match="reference"):
        compare_surfaces(make_rectangle(), reference)
