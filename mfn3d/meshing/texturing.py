"""Texture baking, with which a decimated mesh keeps color detail that is finer than its faces."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import distance_transform_edt

from mfn3d.backend.kernels import kernel
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.mesh import Texture
from mfn3d.spatial.vectors import add_scaled, cross, dot, load_vector, subtract

type ColorFunction = Callable[[np.ndarray, np.ndarray], tuple]
"""Maps points [N, 3] and their normals [N, 3] to a tuple whose first element is colors uint8 [N, 3]."""

MAX_PATCH_FACE_COUNT = 4000  # per mesh passed to xatlas, whose time is quadratic in the faces of a flat chart
CHART_PADDING = 1  # texels around each chart, in addition to those that xatlas adds for bilinear filtering
FILTER_RADIUS = 1.0  # texels: bilinear filtering reads this far outside a face
TEXEL_BATCH_SIZE = 1 << 20  # bounds the memory at any texture size


def bake_texture(
    vertices: np.ndarray,
    faces: np.ndarray,
    size: int,
    color_function: ColorFunction,
    progress: Progress = ignore_progress,
) -> Texture:
    """Unwrap a mesh into an atlas of `size` × `size` texels, and evaluate `color_function` at each texel."""
    progress("Unwrapping", 0)
    uv, uv_faces = unwrap_mesh(vertices, faces, size)
    texel_coordinates = np.column_stack([uv[:, 0], 1 - uv[:, 1]]).astype(np.float64) * size - 0.5
    triangles = texel_coordinates[uv_faces]
    face_map = _rasterize_faces(triangles, size)
    covered_texels = np.flatnonzero(face_map >= 0)
    image = np.zeros((size * size, 3), np.uint8)
    for start in range(0, len(covered_texels), TEXEL_BATCH_SIZE):
        progress("Baking", start / len(covered_texels))
        texels = covered_texels[start : start + TEXEL_BATCH_SIZE]
        points, normals = _map_texels_to_surface(texels, face_map, triangles, faces, vertices)
        image[texels] = color_function(points, normals)[0]
    # Mipmaps average across the gaps between charts, so those texels take the nearest chart's color.
    rows, columns = distance_transform_edt(face_map < 0, return_distances=False, return_indices=True)
    return Texture(uv, uv_faces, image.reshape(size, size, 3)[rows, columns])


def unwrap_mesh(vertices: np.ndarray, faces: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """UV coordinates float32 [U, 2] in the unit square, and each face's indices into them, int32 [F, 3]."""
    import xatlas  # optional: `check_texture` reports its absence before any work starts

    # xatlas works in float32 and drops faces that are small relative to 1, so patches are normalized.
    edge_length = np.median(np.linalg.norm(vertices[faces[:, 0]] - vertices[faces[:, 1]], axis=1))
    patches = list(_split_into_patches(vertices[faces[:, 0]], np.arange(len(faces))))
    atlas = xatlas.Atlas()
    for patch in patches:
        vertex_indices, patch_faces = np.unique(faces[patch], return_inverse=True)
        patch_vertices = vertices[vertex_indices]
        atlas.add_mesh((patch_vertices - patch_vertices[0]) / edge_length, patch_faces.reshape(-1, 3))
    pack_options = xatlas.PackOptions()
    pack_options.resolution = size
    pack_options.padding = CHART_PADDING
    atlas.generate(pack_options=pack_options)

    uv_chunks = []
    uv_faces = np.empty(faces.shape, np.int32)
    uv_count = 0
    for index, patch in enumerate(patches):
        _, patch_uv_faces, patch_uv = atlas[index]
        uv_chunks.append(patch_uv)
        uv_faces[patch] = patch_uv_faces + uv_count
        uv_count += len(patch_uv)
    return np.concatenate(uv_chunks), uv_faces


def _split_into_patches(face_positions: np.ndarray, face_indices: np.ndarray) -> Iterator[np.ndarray]:
    """Split `face_indices` [N] recursively at the median of `face_positions` [F, 3], as in a k-d tree."""
    if len(face_indices) <= MAX_PATCH_FACE_COUNT:
        yield face_indices
        return
    positions = face_positions[face_indices]
    longest_axis = np.ptp(positions, axis=0).argmax()
    order = positions[:, longest_axis].argsort(kind="stable")
    for half in np.array_split(face_indices[order], 2):
        yield from _split_into_patches(face_positions, half)


@kernel
def _project_onto_triangle(triangle: np.ndarray, x: float, y: float) -> tuple[float, float, float, float]:
    """The barycentric coordinates of the point of `triangle` [3, 2] nearest to (x, y), and the distance²."""
    ax, ay = triangle[0, 0] - x, triangle[0, 1] - y
    bx, by = triangle[1, 0] - x, triangle[1, 1] - y
    cx, cy = triangle[2, 0] - x, triangle[2, 1] - y
    area_a = bx * cy - by * cx
    area_b = cx * ay - cy * ax
    area_c = ax * by - ay * bx
    area = area_a + area_b + area_c
    if area and min(area_a * area, area_b * area, area_c * area) >= 0:
        return area_a / area, area_b / area, area_c / area, 0.0
    ab_fraction, ab_squared_distance = _project_origin_onto_segment(ax, ay, bx, by)
    bc_fraction, bc_squared_distance = _project_origin_onto_segment(bx, by, cx, cy)
    ca_fraction, ca_squared_distance = _project_origin_onto_segment(cx, cy, ax, ay)
    if ab_squared_distance <= min(bc_squared_distance, ca_squared_distance):
        return 1 - ab_fraction, ab_fraction, 0.0, ab_squared_distance
    if bc_squared_distance <= ca_squared_distance:
        return 0.0, 1 - bc_fraction, bc_fraction, bc_squared_distance
    return ca_fraction, 0.0, 1 - ca_fraction, ca_squared_distance


@kernel
def _project_origin_onto_segment(ax: float, ay: float, bx: float, by: float) -> tuple[float, float]:
    """The parameter in [0, 1] of the point from a to b nearest to the origin, and its squared distance."""
    dx, dy = bx - ax, by - ay
    fraction = min(max(-(ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
    return fraction, (ax + fraction * dx) ** 2 + (ay + fraction * dy) ** 2


@kernel
def _rasterize_faces(triangles: np.ndarray, size: int) -> np.ndarray:
    """For each texel [size, size], the nearest of `triangles` [F, 3, 2], or −1 if none is near."""
    face_map = np.full((size, size), -1, np.int32)
    squared_distances = np.full((size, size), 2 * FILTER_RADIUS**2, np.float32)
    for face in range(len(triangles)):
        corner_x, corner_y = triangles[face, :, 0], triangles[face, :, 1]
        columns = range(max(int(corner_x.min()), 0), min(int(corner_x.max() + FILTER_RADIUS) + 1, size))
        rows = range(max(int(corner_y.min()), 0), min(int(corner_y.max() + FILTER_RADIUS) + 1, size))
        for y in rows:
            for x in columns:
                squared_distance = _project_onto_triangle(triangles[face], x, y)[3]
                if squared_distance < squared_distances[y, x]:
                    face_map[y, x] = face
                    squared_distances[y, x] = squared_distance
    return face_map


@kernel
def _map_texels_to_surface(
    texels: np.ndarray, face_map: np.ndarray, triangles: np.ndarray, faces: np.ndarray, vertices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The surface points [N, 3] and unit normals [N, 3] of the row-major indices `texels` [N]."""
    points = np.empty((len(texels), 3))
    normals = np.empty((len(texels), 3))
    for index, texel in enumerate(texels):
        y, x = divmod(texel, len(face_map))
        face = face_map[y, x]
        _, weight_b, weight_c, _ = _project_onto_triangle(triangles[face], x, y)
        a = load_vector(vertices, faces[face, 0])
        ab = subtract(load_vector(vertices, faces[face, 1]), a)
        ac = subtract(load_vector(vertices, faces[face, 2]), a)
        normal = cross(ab, ac)
        points[index] = add_scaled(add_scaled(a, ab, weight_b), ac, weight_c)
        normals[index] = add_scaled((0.0, 0.0, 0.0), normal, 1 / np.sqrt(dot(normal, normal) + 1e-300))
    return points, normals
