import numpy as np
import pytest
import trimesh
from scipy.ndimage import map_coordinates

from mfn3d.meshing.texturing import MAX_PATCH_FACE_COUNT, bake_texture, unwrap_mesh

TEXTURE_SIZE = 256


def compute_wave_colors(points, normals):
    """Colors that vary within a face, and differ on the two sides of a sheet."""
    waves = np.column_stack(
        [np.sin(5 * points[:, 0]), np.cos(4 * points[:, 1] + points[:, 2]), normals[:, 2]]
    )
    return (np.rint(128 + 120 * waves).astype(np.uint8),)


def sample_bilinear(texture, faces, weights):
    """The filtered colors at the barycentric `weights` [N, 3] of `faces` [N]."""
    u, v = np.einsum("nc,nck->kn", weights, texture.uv[texture.faces[faces]])
    coordinates = [(1 - v) * len(texture.image) - 0.5, u * len(texture.image) - 0.5]
    channels = texture.image.astype(float).transpose(2, 0, 1)
    return np.column_stack(
        [map_coordinates(channel, coordinates, order=1, mode="nearest") for channel in channels]
    )


@pytest.mark.parametrize("seed", range(3))
def test_texture_matches_the_color_function_up_to_its_seams(seed):
    rng = np.random.default_rng(seed)
    slab = trimesh.creation.box(
        [2, 1.5, 0.001], trimesh.transformations.random_rotation_matrix(rng.random(3))
    )
    texture = bake_texture(
        np.array(slab.vertices), np.array(slab.faces, np.int32), TEXTURE_SIZE, compute_wave_colors
    )
    faces = rng.choice(np.argsort(slab.area_faces)[-4:], 5000)
    weights = rng.dirichlet([0.2] * 3, len(faces))  # mostly near edges and corners
    points = np.einsum("nc,nck->nk", weights, slab.triangles[faces])
    assert texture.image.shape == (TEXTURE_SIZE, TEXTURE_SIZE, 3)
    assert (
        abs(
            sample_bilinear(texture, faces, weights)
            - compute_wave_colors(points, slab.face_normals[faces])[0]
        ).max()
        < 6
    )


def test_every_texel_gets_a_color():
    sphere = trimesh.creation.icosphere(2)
    texture = bake_texture(
        np.array(sphere.vertices), np.array(sphere.faces, np.int32), 64, compute_wave_colors
    )
    assert texture.image.min() >= 8


@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_patches_of_a_large_mesh_have_uniform_texel_density_and_do_not_overlap(scale):
    sphere = trimesh.creation.icosphere(4)
    assert len(sphere.faces) > MAX_PATCH_FACE_COUNT
    uv, faces = unwrap_mesh(
        scale * (np.array(sphere.vertices) + 1000), np.array(sphere.faces, np.int32), 1024
    )
    uv_mesh = trimesh.Trimesh(np.column_stack([uv, np.zeros(len(uv))]), faces, process=False)
    assert 0 <= uv.min() <= uv.max() <= 1
    assert uv_mesh.area > 0.4
    stretch = uv_mesh.area_faces / sphere.area_faces
    assert stretch.max() < 3 * stretch.min()

    centroids = uv_mesh.triangles_center[::50, None, None, :2]
    corners = uv_mesh.triangles[..., :2] - centroids
    next_corners = np.roll(corners, 1, axis=2)
    orientations = np.sign(corners[..., 0] * next_corners[..., 1] - corners[..., 1] * next_corners[..., 0])
    contains_centroid = abs(orientations.sum(axis=2)) == 3
    assert (contains_centroid.sum(axis=1) == 1).all()
