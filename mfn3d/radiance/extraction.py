"""A scan of a radiance field: points and normals from the depths rendered at its own cameras.

Only visible surfaces enter the scan, so the mesh has no interior shells. Points that few cameras agree on are
dropped, so it has no floaters.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress
from mfn3d.data.camera import Camera, normalize_vectors
from mfn3d.data.scan import Scan
from mfn3d.rendering.paths import classify_camera_motion
from mfn3d.spatial.neighbors import NEIGHBOR_COUNT, PointTree
from mfn3d.spatial.union_find import label_point_components

if TYPE_CHECKING:
    from mfn3d.radiance.field import RadianceField

MAX_VIEW_COUNT, MAX_PIXELS_PER_VIEW = 48, 200_000  # these bound the rendering time
VOXEL_SIZE_PIXELS = 1.5  # points are averaged within voxels of this size
MIN_FACING_COSINE = 0.3  # below it, a pixel probably straddles a depth discontinuity
MAX_RELATIVE_DISTANCE = 2.5  # to the median distance from the cameras; the background is too coarse to mesh
MIN_VIEWS_PER_VOXEL = 2
MIN_NORMAL_AGREEMENT = 0.6  # the length of the mean of those views' unit normals
MIN_RELATIVE_PARALLAX = 0.3  # to that of the best-observed surface
MAX_RELATIVE_NEIGHBOR_RADIUS = 1.4  # to the median; a point with a larger radius connects no component
MIN_RELATIVE_COMPONENT_SIZE = 0.01  # to the largest


def compute_image_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals of an image of `points` [height, width, 3], facing its camera. NaN propagates."""
    if min(points.shape[:2]) < 2:
        return np.full_like(points, np.nan)
    vertical_tangents, horizontal_tangents = np.gradient(points, axis=(0, 1))
    return normalize_vectors(np.cross(vertical_tangents, horizontal_tangents))


def extract_surface_scan(field: "RadianceField", progress: Progress) -> Scan:
    """Colored points with normals, about VOXEL_SIZE_PIXELS apart."""
    means, view_counts = _fuse_views(field, progress)
    points, normals, colors, distances, view_directions = np.split(means, [3, 6, 9, 10], axis=1)
    is_kept = (view_counts >= MIN_VIEWS_PER_VOXEL) & (np.linalg.norm(normals, axis=1) > MIN_NORMAL_AGREEMENT)
    if not is_kept.any():
        raise InputError("The model has no solid surface to mesh. Fit it for longer, or check the poses.")
    is_kept &= distances[:, 0] < MAX_RELATIVE_DISTANCE * np.median(distances[is_kept])
    # In an orbit, each part of the background is seen from one direction, so its depth is unconstrained.
    if field.space.kind == "unbounded" and classify_camera_motion(field.cameras) == "orbit":
        parallax = np.sqrt((1 - np.square(view_directions).sum(1)).clip(0))
        is_kept &= parallax >= MIN_RELATIVE_PARALLAX * np.quantile(parallax[is_kept], 0.9)
        is_kept[is_kept] = find_large_components(field.space.to_box(points[is_kept]))
    scan = Scan(points, normalize_vectors(normals).astype(np.float32), colors.round().astype(np.uint8))
    return scan.take(is_kept)


def find_large_components(points: np.ndarray) -> np.ndarray:
    """A mask [N] of the `points` [N, 3] that belong to large connected components."""
    if len(points) <= NEIGHBOR_COUNT:
        return np.ones(len(points), bool)
    neighbors = PointTree(points).find_neighbors(points)
    radii = neighbors.distances[:, -1]
    is_dense = radii < MAX_RELATIVE_NEIGHBOR_RADIUS * np.median(radii)
    labels = label_point_components(neighbors, np.where(is_dense, radii, 0))
    sizes = np.bincount(labels)
    return sizes[labels] >= MIN_RELATIVE_COMPONENT_SIZE * sizes.max()


def _fuse_views(field: "RadianceField", progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """For each occupied voxel, the mean [N, 13] of the views' attributes, and the number [N] of views."""
    cameras = field.cameras[:: math.ceil(len(field.cameras) / MAX_VIEW_COUNT)]
    pixel_count = np.median([np.prod(camera.size) for camera in cameras])
    downscale = math.ceil(math.sqrt(pixel_count / MAX_PIXELS_PER_VIEW))
    voxel_size = VOXEL_SIZE_PIXELS * downscale * field.space.pixel_size
    view_keys, view_means = [], []
    for index, camera in enumerate(cameras):
        progress("Rendering depth", index / len(cameras))
        keys, attributes = _render_attributes(field, camera.downscale(downscale), voxel_size)
        keys, means, _ = _average_by_key(keys, attributes)
        view_keys.append(keys)
        view_means.append(means)
    _, means, view_counts = _average_by_key(np.concatenate(view_keys), np.concatenate(view_means))
    return means, view_counts


def _render_attributes(
    field: "RadianceField", camera: Camera, voxel_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """The voxel key [N] and the attributes [N, 13] of each pixel with a valid normal.

    The attributes are its point, normal, color, distance from the camera and direction to the camera.
    """
    points = field.render_points(camera)
    normals = compute_image_normals(points)
    offsets = camera.position - points
    distances = np.linalg.norm(offsets, axis=2, keepdims=True)
    view_directions = offsets / distances
    is_valid = (normals * view_directions).sum(2) > MIN_FACING_COSINE
    voxels = (field.space.to_box(points[is_valid]) / voxel_size).astype(np.int64)
    images = points, normals, field.render(camera)[..., :3], distances, view_directions
    return voxels @ [1 << 42, 1 << 21, 1], np.column_stack([image[is_valid] for image in images])


def _average_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unique `keys`, with the mean and the number of the rows of `values` for each."""
    keys, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(groups, column, len(keys)) for column in values.T])
    return keys, sums / counts[:, None], counts
