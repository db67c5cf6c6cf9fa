"""A shaded, anti-aliased image of a signed distance field."""

import numpy as np

from mfn3d.data.camera import Camera, normalize_vectors
from mfn3d.rendering.lighting import Lighting
from mfn3d.rendering.ray_casting import Surface, cast_pixel_rays

DEFAULT_ALBEDO = np.array([0.58, 0.50, 0.43])  # linear RGB, for a surface with no colors
GAMMA = 2.2  # close enough to sRGB, since the same curve decodes the albedo and encodes the image
TONE_MAP_THRESHOLD = 0.7  # radiance above this level approaches 1 smoothly instead of clipping
EDGE_THRESHOLD = 0.05  # a pixel that differs by more from an adjacent pixel is supersampled
SUBPIXEL_OFFSETS = np.array([[1, 3], [3, -1], [-1, -3], [-3, 1]]) / 8  # the rotated-grid pattern
RAY_BATCH_SIZE = 200_000  # bounds the memory at any image size


def render_surface(surface: Surface, camera: Camera, up: np.ndarray) -> np.ndarray:
    """The sRGB image uint8 [height, width, 4] with straight alpha, lit for the up vector `up` [3]."""
    width, height = camera.size
    lighting = Lighting(surface, camera, up)
    pixels = camera.pixels()
    rgba = _shade_pixels(surface, camera, lighting, pixels)

    edge_indices = np.flatnonzero(_detect_edges(rgba.reshape(height, width, 4)))
    subpixels = (pixels[edge_indices, None] + SUBPIXEL_OFFSETS).reshape(-1, 2)
    subpixel_rgba = _shade_pixels(surface, camera, lighting, subpixels)
    rgba[edge_indices] += subpixel_rgba.reshape(-1, len(SUBPIXEL_OFFSETS), 4).sum(axis=1)
    rgba[edge_indices] /= len(SUBPIXEL_OFFSETS) + 1

    alpha = rgba[:, 3:]
    rgba[:, :3] /= np.where(alpha > 0, alpha, 1)
    return np.rint(255 * rgba).astype(np.uint8).reshape(height, width, 4)


def _shade_pixels(surface: Surface, camera: Camera, lighting: Lighting, pixels: np.ndarray) -> np.ndarray:
    """The premultiplied RGBA [N, 4] of one ray through each of the coordinates `pixels` [N, 2]."""
    rgba = np.zeros((len(pixels), 4), np.float32)
    for start in range(0, len(pixels), RAY_BATCH_SIZE):
        hit_indices, points = cast_pixel_rays(surface, camera, pixels[start : start + RAY_BATCH_SIZE])
        if not len(hit_indices):
            continue
        colors = surface.color(points)
        albedos = DEFAULT_ALBEDO if colors is None else (colors / 255) ** GAMMA
        radiance = lighting.shade(points, normalize_vectors(surface.gradient(points)), albedos)
        rgba[start + hit_indices, :3] = _apply_tone_map(radiance) ** (1 / GAMMA)
        rgba[start + hit_indices, 3] = 1
    return rgba


def _apply_tone_map(radiance: np.ndarray) -> np.ndarray:
    """Compress the part of `radiance` above TONE_MAP_THRESHOLD, so that the result is below 1."""
    excess = (radiance - TONE_MAP_THRESHOLD).clip(0)
    headroom = 1 - TONE_MAP_THRESHOLD
    return radiance + (headroom * np.tanh(excess / headroom) - excess)


def _detect_edges(image: np.ndarray) -> np.ndarray:
    """A mask [height, width] of the pixels on either side of a step above EDGE_THRESHOLD in `image`."""
    is_row_step = (np.abs(np.diff(image, axis=0)) > EDGE_THRESHOLD).any(axis=2)
    is_column_step = (np.abs(np.diff(image, axis=1)) > EDGE_THRESHOLD).any(axis=2)
    is_edge = np.zeros(image.shape[:2], bool)
    is_edge[1:] |= is_row_step
    is_edge[:-1] |= is_row_step
    is_edge[:, 1:] |= is_column_step
    is_edge[:, :-1] |= is_column_step
    return is_edge
