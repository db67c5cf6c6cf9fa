"""Small meshes with known geometry, and measurements of what a reader makes of them."""

import numpy as np
from PIL import Image

from mfn3d.io.formats import read_geometry
from mfn3d.io.meshes.sampling import sample_texels

RED, GREEN, BLUE, YELLOW = [200, 20, 20], [20, 200, 20], [20, 20, 200], [200, 200, 20]
TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.float32)
# Counterclockwise, with an area of 7. No corner sees all the others, so every fan is wrong.
U_OUTLINE = np.array([[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]], float)


def write_quadrant_texture(path):
    """Red and green in the top row, blue and yellow in the bottom row."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8)).save(path)


def read_triangles(path):
    """The corners [F, 3, 3] of every triangle."""
    return np.concatenate([surface.vertices[surface.faces] for surface in read_geometry(path).surfaces])


def compute_area_vectors(triangles):
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def read_first_texel(path):
    """The color of the texture at the first corner of the first triangle."""
    surface = read_geometry(path).surfaces[0]
    return sample_texels(surface.texture, surface.uv[0, :1], surface.wrap_modes)[0].tolist()
