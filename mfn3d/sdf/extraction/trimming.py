"""Restrict a mesh to the part that its samples support.

Every decision depends only on nearby samples and vertices, so adjacent regions of a large scan agree.
Lengths are in local point spacings.
"""

import numpy as np

from mfn3d.meshing.clipping import Triangles, clip_mesh, select_vertices
from mfn3d.meshing.projection import compute_vertex_normals
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import PointTree
from mfn3d.spatial.union_find import label_connected_components

SUPPORT_RADIUS = 2.5  # uniform random samples leave a larger empty disk about once in 300 million
SUPPORT_NEIGHBOR_COUNT = 12  # a sample on the rim of a gap also supports the ball that holds this many others
BACK_FACE_NEIGHBOR_COUNT = 8  # a vertex that faces away from this many nearest samples was not observed
MAX_ARTIFACT_SCALE = 3.0  # the radius of a fold or a bulge that is not worth a hole, in support radii
MAX_HOLE_SLOPE_SINE = 0.5  # of a vertex in a hole, seen from the tangent plane of its nearest sample
MIN_HOLE_COSINE = 0.85  # between their normals; a gap on a thin rod curves away faster
MIN_BALL_RADIUS = 2.0  # smaller empty balls would make a border jagged
BORDER_MARGIN = 0.7  # kept beyond the outermost samples
MARGIN_PER_NOISE = 0.4  # subtracted from it, because noise scatters samples beyond the true border
SMOOTHING_BAND, SMOOTHING_ITERATION_COUNT = 1.5, 2  # on either side of a border
MIN_COMPONENT_SAMPLE_COUNT = 20
MIN_SUPPORT_COSINE = 0.5  # between the normals of a sample and of the surface that it supports


def trim_mesh(vertices: np.ndarray, faces: np.ndarray, samples: Samples) -> Triangles:
    """Remove the surface that was not scanned.

    An unsupported vertex is the center of an empty ball, and everything in such a ball is removed. So a
    border follows the outermost samples closely, while a gap without an unsupported vertex stays closed.
    """
    distances, nearest = samples.find_nearest(vertices)
    spacing = samples.resolution[nearest]
    is_distant, support_radii = _find_distant_vertices(vertices, faces, distances, nearest, samples)
    normals = compute_vertex_normals(vertices, faces)
    cosines = np.einsum("ij,ij->i", samples.normals.take(nearest, 0), normals)
    is_back_facing = _find_back_facing_vertices(vertices, normals, ~is_distant & (cosines < 0), samples)
    is_unsupported = is_distant | is_back_facing

    # A small patch is removed only if it continues the scanned surface across a hole. The more the sampling
    # varies around a gap, the wider the gap must be to count as a hole.
    indices = np.flatnonzero(is_distant)
    heights = samples.compute_heights(vertices[indices], nearest[indices])
    is_coplanar = (abs(heights) < MAX_HOLE_SLOPE_SINE * distances[indices]) & (
        cosines[indices] > MIN_HOLE_COSINE
    )
    irregularities = support_radii[indices] / (SUPPORT_RADIUS * spacing[indices])
    max_radii = MAX_ARTIFACT_SCALE * support_radii
    is_hole = distances > max_radii
    is_hole[indices] |= is_coplanar & (distances[indices] > irregularities * support_radii[indices])
    is_unsupported = _select_patches(vertices, faces, is_unsupported, is_hole, max_radii)
    if not is_unsupported.any():
        return vertices, faces

    # A small hole may have one unsupported vertex, off its center. The balls next to it cover the rest.
    adjacent = _select_incident_faces(faces, is_unsupported).ravel()
    is_unsupported[adjacent] |= distances[adjacent] > MIN_BALL_RADIUS * spacing[adjacent]
    margins = BORDER_MARGIN - MARGIN_PER_NOISE * samples.noise[nearest] / spacing
    border_distances = _compute_border_distances(vertices, faces, is_unsupported, distances, spacing, margins)
    return clip_mesh(vertices, faces, _smooth_near_zero(border_distances, faces))


def remove_small_components(vertices: np.ndarray, faces: np.ndarray, samples: Samples) -> Triangles:
    """Remove the connected components that few samples support, whatever their area."""
    labels = label_connected_components(faces, len(vertices))
    if not labels.any():
        return vertices, faces
    nearest = PointTree(vertices).find_nearest(samples.points, 1)[1][:, 0]
    cosines = np.einsum("ij,ij->i", compute_vertex_normals(vertices, faces)[nearest], samples.normals)
    sample_counts = np.bincount(labels[nearest[cosines > MIN_SUPPORT_COSINE]], minlength=len(vertices))
    min_count = min(MIN_COMPONENT_SAMPLE_COUNT, sample_counts.max())
    return select_vertices(vertices, faces, sample_counts[labels] >= min_count)


def _find_distant_vertices(
    vertices: np.ndarray, faces: np.ndarray, distances: np.ndarray, nearest: np.ndarray, samples: Samples
) -> tuple[np.ndarray, np.ndarray]:
    """A mask [V] of the vertices that no sample supports, and the largest support radius [V] near each.

    Where a dense surface meets a sparse one, the nearest sample is often a dense one. So every sample on
    the rim of a gap is tested, with its own support radius.
    """
    support_radii = SUPPORT_RADIUS * samples.resolution[nearest]
    is_distant = distances > support_radii
    rim = np.unique(nearest[_select_incident_faces(faces, is_distant)])
    rim_points = samples.points[rim]
    radii = samples.tree.find_nearest(rim_points, min(SUPPORT_NEIGHBOR_COUNT + 1, len(samples)))[0][:, -1]
    radii = np.maximum(radii, SUPPORT_RADIUS * samples.spacing[rim])

    # Among samples of similar radii, the nearest one represents all.
    half_octaves = np.floor(2 * np.log2(radii))
    indices = np.flatnonzero(is_distant)
    for half_octave in np.unique(half_octaves):
        group = np.flatnonzero(half_octaves == half_octave)
        max_radius = radii[group].max()
        is_affected = (support_radii[indices] < max_radius) & (
            distances[indices] < MAX_ARTIFACT_SCALE * max_radius
        )
        candidates = indices[is_distant[indices] & is_affected]
        group_distances, closest = PointTree(rim_points[group]).find_nearest(vertices[candidates], 1)
        closest_radii = radii[group[closest[:, 0]]]
        relative_distances = group_distances[:, 0] / closest_radii
        is_distant[candidates] = relative_distances > 1
        closest_radii[relative_distances > MAX_ARTIFACT_SCALE] = 0
        support_radii[candidates] = np.maximum(support_radii[candidates], closest_radii)
    return is_distant, support_radii


def _find_back_facing_vertices(
    vertices: np.ndarray, normals: np.ndarray, is_candidate: np.ndarray, samples: Samples
) -> np.ndarray:
    """A mask [V] of the candidates on the unobserved back of a surface that was scanned from one side."""
    is_back_facing = is_candidate.copy()
    indices = np.flatnonzero(is_back_facing)
    neighbors = samples.tree.find_nearest(vertices[indices], BACK_FACE_NEIGHBOR_COUNT)[1]
    cosines = np.einsum("ikj,ij->ik", samples.normals[neighbors], normals[indices])
    is_back_facing[indices] = (cosines < 0).all(1)
    return is_back_facing


def _select_patches(
    vertices: np.ndarray, faces: np.ndarray, mask: np.ndarray, is_seed: np.ndarray, max_radii: np.ndarray
) -> np.ndarray:
    """The connected patches of `mask` [V] that hold a seed, or that extend beyond `max_radii` [V]."""
    faces = _select_incident_faces(faces, mask)
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    labels = label_connected_components(edges[mask[edges[:, 0]] & mask[edges[:, 1]]], len(vertices))
    indices = np.flatnonzero(mask)
    radii = np.linalg.norm(vertices[indices] - vertices[labels[indices]], axis=1)
    is_selected = np.zeros(len(vertices), bool)
    is_selected[labels[indices[is_seed[indices] | (radii > max_radii[indices])]]] = True
    return mask & is_selected[labels]


def _compute_border_distances(
    vertices: np.ndarray,
    faces: np.ndarray,
    is_unsupported: np.ndarray,
    distances: np.ndarray,
    spacing: np.ndarray,
    margins: np.ndarray,
) -> np.ndarray:
    """Signed distances [V] from the border, in spacings: negative in the empty balls, shrunk by `margins`.

    Vertices far inside the border get `SMOOTHING_BAND`.
    """
    centers = np.flatnonzero(is_unsupported)
    tree = PointTree(vertices[centers])
    result = np.full(len(vertices), SMOOTHING_BAND, np.float32)
    result[centers] = np.minimum(margins[centers] - distances[centers] / spacing[centers], -1)

    def measure_vertices(mask: np.ndarray) -> None:
        indices = np.flatnonzero(mask)
        center_distances, closest = tree.find_nearest(vertices[indices], 1)
        ball_distances = center_distances[:, 0] - distances[centers[closest[:, 0]]]
        result[indices] = ball_distances / spacing[indices] + margins[indices]

    # A vertex within the margin of a sample is in no shrunk ball, so it matters only next to one that is.
    is_beyond_margin = distances > margins * spacing
    measure_vertices(is_beyond_margin & ~is_unsupported)
    is_near_border = result < 0
    for _ in range(SMOOTHING_ITERATION_COUNT):
        is_near_border[_select_incident_faces(faces, is_near_border)] = True
    measure_vertices(is_near_border & ~is_beyond_margin & ~is_unsupported)
    return result


def _smooth_near_zero(values: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Average `values` [V] over adjacent faces near their zero set, which makes a border less jagged."""
    is_in_band = abs(values) < SMOOTHING_BAND
    band_faces = _select_incident_faces(faces, is_in_band)
    indices = np.flatnonzero(is_in_band)
    face_counts = np.bincount(band_faces.ravel(), minlength=len(values))[indices].clip(1)
    values = values.astype(np.float64)
    for _ in range(SMOOTHING_ITERATION_COUNT):
        sums = np.bincount(band_faces.ravel(), values[band_faces].mean(1).repeat(3), len(values))
        values[indices] = sums[indices] / face_counts
    return values


def _select_incident_faces(faces: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The faces with at least one vertex in `mask` [V]."""
    flags = mask.take(faces)
    return faces.compress(flags[:, 0] | flags[:, 1] | flags[:, 2], axis=0)
