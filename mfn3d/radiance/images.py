"""Images and videos of a radiance field: its colors, its depth or its normals."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mfn3d.data.camera import Camera
from mfn3d.radiance.field import RadianceField
from mfn3d.radiance.settings import Show
from mfn3d.rendering.paths import camera_path

# The scene's depth range is estimated from this many renders, each with at most this many pixels a side.
THUMBNAIL_COUNT, THUMBNAIL_SIZE = 4, 64
DEPTH_QUANTILES = (0.01, 0.5, 0.99)
MIN_DEPTH_BRIGHTNESS = 0.1  # of the farthest surface, so that it differs from a black background


def create_tour_cameras(
    field: RadianceField, count: int, size: tuple[int, int] | None = None
) -> list[Camera]:
    """`count` cameras on a smooth path through the capture. At any `size`, they cover its field of view."""
    _, median_depth, _ = _estimate_depth_quantiles(field)
    cameras = camera_path(field.cameras, count, depth=median_depth)
    if size is None:
        return cameras
    zoom = np.divide(size, cameras[0].size).min()
    fx, fy = cameras[0].focal
    center = size[0] / 2, size[1] / 2
    return [replace(camera, size=size, focal=(zoom * fx, zoom * fy), centre=center) for camera in cameras]


def render_images(field: RadianceField, cameras: Iterable[Camera], show: Show) -> Iterator[np.ndarray]:
    """An image uint8 [height, width, 4] for each camera.

    Depth is gray, brighter when nearer, on one scale for all. Normals map the world's x, y and z to RGB.
    """
    if show == "color":
        return map(field.render, cameras)
    if show == "normals":
        return (_to_rgba((field.normals(camera) + 1) / 2) for camera in cameras)
    near, _, far = _estimate_depth_quantiles(field)

    def render_depth(camera: Camera) -> np.ndarray:
        brightness = np.interp(1 / field.depth(camera), [1 / far, 1 / near], [MIN_DEPTH_BRIGHTNESS, 1])
        return _to_rgba(brightness[..., None])

    return map(render_depth, cameras)


def _estimate_depth_quantiles(field: RadianceField) -> list[float]:
    """The DEPTH_QUANTILES of the depths that the capture's cameras see."""
    stride = math.ceil(len(field.cameras) / THUMBNAIL_COUNT)
    cameras = [camera.downscale(max(camera.size) // THUMBNAIL_SIZE + 1) for camera in field.cameras[::stride]]
    depths = np.concatenate([field.depth(camera).ravel() for camera in cameras])
    depths = depths[depths > 0]
    return np.quantile(depths if len(depths) else [1.0], DEPTH_QUANTILES).tolist()


def _to_rgba(values: np.ndarray) -> np.ndarray:
    """`values` [height, width, 1 or 3] in [0, 1] as an image that is transparent where they are NaN."""
    image = np.zeros((*values.shape[:2], 4), np.uint8)
    is_finite = np.isfinite(values).all(2)
    image[is_finite, :3] = np.rint(255 * values[is_finite])
    image[is_finite, 3] = 255
    return image
