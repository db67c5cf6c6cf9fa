"""Progressive rendering of a radiance field from the window's camera."""

from collections.abc import Iterator
from dataclasses import replace
from time import monotonic

import numpy as np
from PIL import Image

from mfn3d.data.camera import Camera
from mfn3d.viewer.protocol import BACKGROUND_COLOR, Layer
from mfn3d.viewer.scene.items import SceneItem
from mfn3d.viewer.scene.lines import build_frustum_layer, compute_frustum_vertices
from mfn3d.viewer.scene.view_transform import ViewTransform

STRIP_SECONDS = 0.08  # the target time for one strip, which bounds the input latency
INITIAL_PIXELS_PER_SECOND = 50_000.0  # typical of a CPU; measurements replace it
MIN_IMAGE_SIDE = 8  # pixels, however slow the field is
FRUSTUM_DEPTH = 0.06  # of the cameras' mean distance from the center of the scene
MIN_FRUSTUM_DISTANCE = 4  # in frustum depths: a frustum closer to the eye would fill the viewport


class VolumeRenderer:
    """Renders within a time budget, using the throughput of earlier images."""

    def __init__(self) -> None:
        self._pixels_per_second = INITIAL_PIXELS_PER_SECOND

    def choose_size(self, max_size: tuple[int, int], budget_seconds: float) -> tuple[int, int]:
        """The largest image size, with the aspect ratio of `max_size`, that fits in `budget_seconds`."""
        width, height = max_size
        scale = min(np.sqrt(budget_seconds * self._pixels_per_second / (width * height)), 1)
        return max(round(width * scale), MIN_IMAGE_SIDE), max(round(height * scale), MIN_IMAGE_SIDE)

    def render_strips(
        self, item: SceneItem, transform: ViewTransform, camera: Camera
    ) -> Iterator[np.ndarray]:
        """The image of the view-space `camera`, as strips uint8 [rows, width, 4] from top to bottom."""
        assert item.radiance_field
        scene_axes = camera.world_from_camera[:3, :3].T @ transform.rotation
        pose = np.eye(4)
        pose[:3, :3] = item.to_file_coordinates(scene_axes).T * item.scale
        pose[:3, 3] = item.to_file_coordinates(transform.to_scene(camera.position))
        width, height = camera.size
        cx, cy = camera.centre
        top = 0
        elapsed_seconds = 1e-6
        while top < height:
            start_time = monotonic()
            row_count = min(int(STRIP_SECONDS * self._pixels_per_second / width) + 1, height - top)
            strip_camera = replace(
                camera, world_from_camera=pose, size=(width, row_count), centre=(cx, cy - top)
            )
            strip = item.radiance_field.render(strip_camera)
            elapsed_seconds += monotonic() - start_time
            top += row_count
            if top == height:  # the geometric mean with the previous estimate damps oscillation
                self._pixels_per_second = np.sqrt(self._pixels_per_second * width * height / elapsed_seconds)
            yield strip


def composite_background(rgba: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`rgba` over BACKGROUND_COLOR and resized to `size`, as uint8 [height, width, 3]."""
    foreground = Image.fromarray(rgba)
    background = Image.new("RGBA", foreground.size, BACKGROUND_COLOR)
    image = Image.alpha_composite(background, foreground).convert("RGB")
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def build_camera_layers(
    item: SceneItem, transform: ViewTransform, view_camera: Camera, rgba: np.ndarray | None
) -> list[Layer]:
    """The frustums of the training cameras, except those that are occluded in the rendered image `rgba`."""
    assert item.radiance_field
    cameras = item.radiance_field.cameras
    center = item.to_file_coordinates(transform.bounds.mean(0))
    depth = FRUSTUM_DEPTH * float(np.mean([np.linalg.norm(camera.position - center) for camera in cameras]))
    frustums = np.array([compute_frustum_vertices(camera, depth) for camera in cameras])
    frustums = transform.to_view(frustums @ item.scene_from_file.T)
    positions = frustums[:, 0]
    eye_distances = np.linalg.norm(positions - view_camera.position, axis=1)
    is_visible = eye_distances > MIN_FRUSTUM_DISTANCE * depth * item.scale / transform.radius
    if rgba is not None and item.radiance_field.backdrop is None:
        far_side_indices = np.flatnonzero(positions @ view_camera.position < 0)
        height, width = rgba.shape[:2]
        pixels = view_camera.resize((width, height)).project(positions[far_side_indices])
        x, y = pixels.clip(0, [width - 1, height - 1]).astype(int).T
        is_visible[far_side_indices] &= rgba[y, x, 3] < 128
    return [build_frustum_layer(frustums[is_visible])] if is_visible.any() else []
