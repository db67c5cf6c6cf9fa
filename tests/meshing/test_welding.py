import numpy as np
import pytest
import trimesh

from mfn3d.meshing.welding import extract_submesh, weld_submeshes


@pytest.mark.parametrize("rounding_error", [0, 1e-6])
def test_welding_the_submeshes_of_a_sphere_restores_it(rounding_error):
    rng = np.random.default_rng(0)
    sphere = trimesh.creation.icosphere(2)
    faces = np.array(sphere.faces, np.int32)
    octants = (sphere.triangles_center > 0) @ [1, 2, 4]
    submeshes = []
    for octant in range(8):
        indices, submesh_faces, seam_count = extract_submesh(faces, octants == octant, len(sphere.vertices))
        vertices = sphere.vertices[indices] + rng.normal(0, rounding_error, (len(indices), 3))
        submeshes.append(({"vertices": vertices, "source": indices, "faces": submesh_faces}, seam_count))

    chunks = list(weld_submeshes(submeshes))
    source_indices = np.concatenate([chunk["source"] for chunk in chunks])
    welded_faces = np.concatenate([chunk["faces"] for chunk in chunks])
    assert sorted(source_indices) == list(range(len(sphere.vertices)))
    assert np.array_equal(source_indices[welded_faces], faces[np.argsort(octants, kind="stable")])
