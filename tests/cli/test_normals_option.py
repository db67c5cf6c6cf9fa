import pytest
import trimesh


@pytest.mark.parametrize(
    ("mode", "description", "sign"),
    [("flip", "given, then reversed", -1), ("estimate", "estimated, facing outward", 1)],
)
def test_the_normals_option_sets_the_side_and_the_summary(sphere_scan, run_json, mode, description, sign):
    summary = run_json("fit-sdf", sphere_scan, "-o", "mesh.ply", "--normals", mode)
    assert summary["normals"] == description
    assert sign * trimesh.load("mesh.ply").volume == pytest.approx(33.5, rel=0.02)
