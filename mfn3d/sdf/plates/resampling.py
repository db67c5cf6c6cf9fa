"""Replace the samples of thin plates by samples that are dense enough for tiles as small as the thickness.

Each sample covers its Voronoi cell on the plate's midsurface with a grid. At each grid point, both faces are
interpolated from their tangent planes. The plate ends where an empty ball fits, and gets a rim there.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.sdf.extraction.trimming import SUPPORT_RADIUS
from mfn3d.sdf.plates.detection import MIN_PARALLEL_COSINE, measure_plate_thickness
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.vectors import add_scaled, cross, dot, load_vector, subtract

MIN_THICKNESS_PER_SPACING, MIN_THICKNESS_PER_NOISE = 0.4, 2.5
# The cost of a plate is its area over its squared thickness. Above this budget, the minimum thickness grows.
BASE_BUDGET, BUDGET_PER_SAMPLE = 200_000, 0.5
GRID_STEP, RESAMPLED_SPACING, MESH_CELL_SIZE = 0.8, 0.6, 0.7  # in thicknesses
MAX_RESAMPLED_NOISE = 0.03  # in thicknesses: tiles must follow the interpolated faces, not merge them
RIM_MARGIN = 0.4  # in spacings, beyond the outermost samples
INTERPOLATION_RADIUS = 0.7  # in spacings: samples nearer than this get similar weights


class ResampledPlates(NamedTuple):
    samples: Samples  # to fit
    max_mesh_cell_sizes: np.ndarray  # [N], for the original samples; infinite off the plates


class SurfacePoints(NamedTuple):
    points: np.ndarray  # [M, 3]
    normals: np.ndarray  # [M, 3]
    owners: np.ndarray  # [M], the sample whose Voronoi cell holds each


def resample_plates(samples: Samples, neighbors: Neighbors) -> ResampledPlates:
    """Replace the samples on thin plates. A scan without any keeps its `samples` object."""
    thickness = measure_plate_thickness(samples, neighbors)
    is_replaced = np.isfinite(thickness)
    plate = np.flatnonzero(is_replaced)
    if not len(plate):
        return ResampledPlates(samples, thickness)
    midpoints = samples.points.copy()
    midpoints[plate] -= samples.normals[plate] * (thickness[plate, None] / 2)
    min_thickness = _compute_min_thickness(samples, len(plate))
    thickness = np.maximum(thickness, min_thickness)

    # Samples amid a plate's, as on its rim, are replaced too. The others around it bound its Voronoi cells.
    adjacent = np.setdiff1d(neighbors.indices[plate], plate)
    is_absorbed = is_replaced[neighbors.indices[adjacent]].mean(1) >= 0.5
    is_site = is_replaced.copy()
    is_site[adjacent[~is_absorbed]] = True
    is_replaced[adjacent[is_absorbed]] = True

    steps = GRID_STEP * thickness
    interior, rim = sample_midsurface(samples, neighbors, plate, midpoints, is_site, steps)
    front, back = _sample_faces(samples, neighbors, interior, min_thickness)
    added = SurfacePoints(*map(np.concatenate, zip(front, back, rim, strict=True)))
    result = _replace_samples(samples, is_replaced, added, thickness[added.owners])
    thickness[adjacent] = thickness[neighbors.indices[adjacent]].min(1)
    return ResampledPlates(result, MESH_CELL_SIZE * thickness)


def sample_midsurface(
    samples: Samples,
    neighbors: Neighbors,
    plate: np.ndarray,
    midpoints: np.ndarray,
    is_site: np.ndarray,
    steps: np.ndarray,
) -> tuple[SurfacePoints, SurfacePoints]:
    """Points `steps` [N] apart around the `midpoints` [N, 3] of the samples `plate`: interior and rim."""
    radii = SUPPORT_RADIUS * samples.spacing
    points, owners = _cover_voronoi_cells(
        plate, midpoints, samples.normals, neighbors.indices, is_site, steps, radii
    )
    sites = np.flatnonzero(is_site)  # a site that is not among a sample's neighbors may also bound its cell
    distances, nearest = PointTree(midpoints[sites]).find_nearest(points, 1)
    is_owned = sites[nearest[:, 0]] == owners
    points, owners, distances = points[is_owned], owners[is_owned], distances[is_owned, 0]

    rim_distances, rim_normals = _locate_rim(points, distances, radii[owners], samples.spacing[owners])
    is_inside = rim_distances > steps[owners] / 2
    is_rim = abs(rim_distances) <= steps[owners] / 2
    rim_points = points[is_rim] + rim_normals[is_rim] * rim_distances[is_rim, None]
    interior = SurfacePoints(points[is_inside], samples.normals[owners[is_inside]], owners[is_inside])
    return interior, SurfacePoints(rim_points, rim_normals[is_rim], owners[is_rim])


def _sample_faces(
    samples: Samples, neighbors: Neighbors, midsurface: SurfacePoints, min_thickness: np.ndarray
) -> list[SurfacePoints]:
    """Both faces over the `midsurface`, at least `min_thickness` [N] apart."""
    points, axis, owners = midsurface
    axes = np.stack([axis, -axis])
    heights, normals = np.empty((2, len(points))), np.empty_like(axes)
    scan_arrays = samples.points, samples.normals, samples.spacing, neighbors.indices
    for face in range(2):
        parallel_for(
            _interpolate_face,
            len(points),
            points,
            axes[face],
            owners,
            *scan_arrays,
            heights[face],
            normals[face],
        )
    heights += (min_thickness[owners] - heights.sum(0)).clip(min=0) / 2
    face_points = points + heights[..., None] * axes
    return [SurfacePoints(face_points[face], normals[face], owners) for face in range(2)]


def _replace_samples(
    samples: Samples, is_replaced: np.ndarray, added: SurfacePoints, thickness: np.ndarray
) -> Samples:
    """The samples that remain, followed by `added`, where the plate has `thickness` [M]."""
    kept = np.flatnonzero(~is_replaced)
    result, new = samples.take(np.concatenate([kept, added.owners])), slice(len(kept), None)
    result.points[new], result.normals[new] = added.points, added.normals
    result.spacing[new] = RESAMPLED_SPACING * thickness
    result.noise[new] = np.minimum(result.noise[new], MAX_RESAMPLED_NOISE * thickness)
    if result.values is not None:
        result.values[new] = 0
    return result


def _compute_min_thickness(samples: Samples, plate_sample_count: int) -> np.ndarray:
    affordable_ratio = np.sqrt(plate_sample_count / (BASE_BUDGET + BUDGET_PER_SAMPLE * len(samples)))
    ratio = float(np.clip(affordable_ratio, MIN_THICKNESS_PER_SPACING, 1))
    return np.maximum(ratio * samples.spacing, MIN_THICKNESS_PER_NOISE * samples.noise)


def _locate_rim(
    points: np.ndarray, sample_distances: np.ndarray, gap_radii: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Signed distances [M] from `points` [M, 3] to the rim, positive inside, and its normals [M, 3]."""
    centers = np.flatnonzero(sample_distances > gap_radii)
    if not len(centers):
        return np.full(len(points), np.inf), np.zeros_like(points)
    distances, nearest = PointTree(points[centers]).find_nearest(points, 1)
    closest = centers[nearest[:, 0]]
    directions = (points[closest] - points) / distances.clip(min=1e-30)
    return distances[:, 0] - gap_radii[closest] + RIM_MARGIN * spacing[closest], directions


@kernel
def _cover_voronoi_cells(
    plate: np.ndarray,
    midpoints: np.ndarray,
    normals: np.ndarray,
    neighbor_indices: np.ndarray,
    is_site: np.ndarray,
    steps: np.ndarray,
    radii: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Grid points [M, 3] nearer to their sample [M] than to its neighbors, up to just beyond `radii`."""
    points, owners = [], []
    for sample in plate:
        center, normal, step = load_vector(midpoints, sample), load_vector(normals, sample), steps[sample]
        tangent = cross(normal, (1.0, 0.0, 0.0) if abs(normal[0]) < 0.7 else (0.0, 1.0, 0.0))
        bitangent = cross(normal, tangent)
        scale = step / np.sqrt(dot(tangent, tangent))
        max_offset = radii[sample] / step + 1
        for row in range(-int(max_offset), int(max_offset) + 1):
            for column in range(-int(max_offset), int(max_offset) + 1):
                squared_distance = (row**2 + column**2) * step**2
                if squared_distance > (max_offset * step) ** 2:
                    continue
                point = add_scaled(add_scaled(center, tangent, row * scale), bitangent, column * scale)
                for neighbor in neighbor_indices[sample]:
                    offset = subtract(point, load_vector(midpoints, neighbor))
                    if is_site[neighbor] and dot(offset, offset) < squared_distance:
                        break
                else:
                    points.append(point)
                    owners.append(sample)
    return np.array(points), np.array(owners)


@kernel
def _interpolate_face(
    start: int,
    stop: int,
    queries: np.ndarray,
    axes: np.ndarray,
    owners: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    spacing: np.ndarray,
    neighbor_indices: np.ndarray,
    face_heights: np.ndarray,
    face_normals: np.ndarray,
) -> None:
    """The heights [M] over `queries` [M, 3], and the normals [M, 3], of the face that points along `axes`."""
    for query in range(start, stop):
        owner, position, axis = owners[query], load_vector(queries, query), load_vector(axes, query)
        normal_sum = offset_sum = (0.0, 0.0, 0.0)
        height_sum = total_weight = 0.0
        for slot in range(-1, neighbor_indices.shape[1]):
            sample = owner if slot < 0 else neighbor_indices[owner, slot]
            if dot(load_vector(normals, sample), axis) > MIN_PARALLEL_COSINE:
                offset = subtract(load_vector(points, sample), position)
                squared_distance = dot(offset, offset) - dot(offset, axis) ** 2
                weight = (1 + squared_distance / (INTERPOLATION_RADIUS * spacing[owner]) ** 2) ** -3
                normal_sum = add_scaled(normal_sum, load_vector(normals, sample), weight)
                offset_sum = add_scaled(offset_sum, offset, weight)
                height_sum += weight * dot(offset, load_vector(normals, sample))
                total_weight += weight
        normal = add_scaled((0.0, 0.0, 0.0), normal_sum, 1 / np.sqrt(dot(normal_sum, normal_sum)))
        face_normals[query, 0], face_normals[query, 1], face_normals[query, 2] = normal
        # A chord of a smooth surface is perpendicular to the sum of the normals at its ends.
        slope = dot(normal_sum, axis) + total_weight * dot(normal, axis)
        face_heights[query] = (height_sum + dot(offset_sum, normal)) / slope
