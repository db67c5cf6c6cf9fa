"""Line layers: wireframes, the crop box and camera frustums."""

from itertools import combinations, product

import numpy as np

from mfn3d.data.camera import Camera, normalize_vectors
from mfn3d.viewer.protocol import Crop, Layer
from mfn3d.viewer.scene.view_transform import ViewTransform

WIREFRAME_BRIGHTNESS = 0.5  # relative to the surface color
CROP_BOX_COLOR = (1.0, 0.75, 0.25)
FRUSTUM_COLOR = (0.45, 0.75, 1.0)
BOX_CORNERS = np.array(list(product((0, 1), repeat=3)))
BOX_EDGES = np.array([(a, b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1])
FRUSTUM_EDGES = np.array([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]])


def build_wireframe_layer(layer: Layer) -> Layer:
    """The unique edges of a `layer` of triangles."""
    assert layer.indices is not None
    starts = layer.indices.ravel().astype(np.int64)
    ends = np.roll(layer.indices, 1, axis=1).ravel()
    keys = np.sort(np.minimum(starts, ends) << 32 | np.maximum(starts, ends))
    unique_keys = keys[np.diff(keys, prepend=-1) > 0]
    edges = np.column_stack([unique_keys >> 32, unique_keys & 0xFFFFFFFF]).astype(np.int32)
    colors = WIREFRAME_BRIGHTNESS * layer.colors[edges[:, 0]]
    return Layer(layer.points, colors, edges, wall_planes=layer.wall_planes)


def build_crop_box_layer(transform: ViewTransform, crop: Crop) -> Layer:
    lower, upper = np.reshape(crop, (2, 3))
    corners = transform.interpolate_bounds(lower + BOX_CORNERS * (upper - lower))
    return _build_line_layer(transform.to_view(corners), BOX_EDGES, CROP_BOX_COLOR)


def compute_frustum_vertices(camera: Camera, depth: float) -> np.ndarray:
    """The position of `camera`, and then the corners of its image at `depth`, as [5, 3]."""
    pixels = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * camera.size
    x, y = ((pixels - camera.centre) / camera.focal).T
    corners = np.column_stack([x, -y, -np.ones(4)]) @ normalize_vectors(camera.world_from_camera[:3, :3].T)
    return camera.position + depth * np.vstack([np.zeros(3), corners])


def build_frustum_layer(frustums: np.ndarray) -> Layer:
    """The edges of the view-space `frustums` [C, 5, 3]."""
    edges = FRUSTUM_EDGES + 5 * np.arange(len(frustums))[:, None, None]
    return _build_line_layer(frustums.reshape(-1, 3), edges.reshape(-1, 2), FRUSTUM_COLOR)


def _build_line_layer(points: np.ndarray, edges: np.ndarray, color: tuple[float, ...]) -> Layer:
    colors = np.tile(np.array(color, np.float32), (len(edges), 1))
    return Layer(points.astype(np.float32), colors, edges.astype(np.int32))
