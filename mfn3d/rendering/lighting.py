"""Lighting for one view: ambient light with occlusion, a key light with soft shadows, and a fill light."""

import numpy as np

from mfn3d.data.camera import Camera, normalize_vectors
from mfn3d.rendering.framing import compute_direction, create_bounding_camera
from mfn3d.rendering.ray_casting import Surface, cast_pixel_rays
from mfn3d.spatial.neighbors import PointTree

# Linear RGB. The key light is warm and the sky cool, and their sum renders a white wall about white.
SKY_COLOR = np.array([0.46, 0.49, 0.56])
GROUND_COLOR = np.array([0.25, 0.23, 0.21])
KEY_COLOR = np.array([0.78, 0.73, 0.64])
FILL_COLOR = np.array([0.36, 0.33, 0.29])
KEY_AZIMUTH, KEY_ELEVATION = np.radians([-50, 48])  # from the viewer: above and to the left
FILL_AZIMUTH, FILL_ELEVATION = np.radians([45, 10])  # low on the right, for walls that the key light misses
SPECULAR_INTENSITY = 0.07  # a faint, broad highlight shows the curvature of uncolored surfaces
SPECULAR_EXPONENT = 30

PROBE_STRIDE = 4  # pixels between ambient occlusion probes: occlusion varies slowly
PROBE_NEIGHBOR_COUNT = 8  # the probes that each pixel interpolates
PROBE_NORMAL_EXPONENT = 4  # of the cosine between normals in a probe's weight, which keeps creases sharp
OCCLUSION_RADII = np.geomspace(0.004, 0.07, 16)  # in diagonals, from contact shadows to the corner of a room
MAX_OCCLUSION_SINE = 0.8  # of the angle between the normal and an occlusion sample
OCCLUSION_EXPONENT = 1.6  # a distance sample underestimates occlusion from the side, so it is amplified

SHADOW_MAP_SCALE = 0.5  # of the image's longer side
MIN_SHADOW_MAP_SIDE = 16  # texels: room for the filter kernel
SHADOW_TAP_COUNT = 24  # enough for a penumbra without visible bands
PENUMBRA_RADIUS = 0.006  # in diagonals
MIN_PENUMBRA_TEXELS = 1.5  # hides the shadow map's texels


class Lighting:
    """The lights on `surface` for the view of `camera`, in a world whose up vector is `up` [3]."""

    def __init__(self, surface: Surface, camera: Camera, up: np.ndarray) -> None:
        self._up = up
        self._eye_position = camera.position
        diagonal = float(np.linalg.norm(np.ptp(surface.bounds, axis=0)))

        _, camera_up, back = camera.world_from_camera[:3, :3].T
        right = np.cross(up, back)
        if not right.any():  # the camera looks straight up or down
            right = np.cross(camera_up, back)
        front = normalize_vectors(np.cross(right, up))
        self._key_direction = compute_direction(front, up, KEY_AZIMUTH, KEY_ELEVATION)
        self._fill_direction = compute_direction(front, up, FILL_AZIMUTH, FILL_ELEVATION)

        side = max(round(SHADOW_MAP_SCALE * max(camera.size)), MIN_SHADOW_MAP_SIDE)
        light_camera = create_bounding_camera(surface, self._key_direction, up, side)
        self._shadow_map = ShadowMap(surface, light_camera, PENUMBRA_RADIUS * diagonal)
        self._probes = OcclusionProbes(surface, camera, OCCLUSION_RADII * diagonal)

    def shade(self, points: np.ndarray, normals: np.ndarray, albedos: np.ndarray) -> np.ndarray:
        """The linear colors [N, 3] of `points` [N, 3] with unit `normals` and linear `albedos` [N, 3]."""
        key_light = KEY_COLOR * self._shadow_map.compute_visibility(points, normals)[:, None]
        ambient = GROUND_COLOR + (SKY_COLOR - GROUND_COLOR) * (1 + normals @ self._up)[:, None] / 2
        ambient += FILL_COLOR * _compute_clamped_cosines(normals, self._fill_direction)
        ambient *= self._probes.interpolate_visibility(points, normals)[:, None]
        diffuse = ambient + key_light * _compute_clamped_cosines(normals, self._key_direction)

        half_vectors = normalize_vectors(normalize_vectors(self._eye_position - points) + self._key_direction)
        highlights = _compute_clamped_cosines(normals, half_vectors) ** SPECULAR_EXPONENT
        return albedos * diffuse + SPECULAR_INTENSITY * key_light * highlights


class ShadowMap:
    """The distances from a square `light_camera` to `surface`, for percentage-closer filtering."""

    def __init__(self, surface: Surface, light_camera: Camera, penumbra_radius: float) -> None:
        self._camera = light_camera
        self._penumbra_radius = penumbra_radius
        hit_indices, points = cast_pixel_rays(surface, light_camera, light_camera.pixels())
        self._distances = np.full(light_camera.size, np.inf)
        self._distances.flat[hit_indices] = np.linalg.norm(points - light_camera.position, axis=1)

    def compute_visibility(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The lit fraction [N] of a small disk around each of `points` [N, 3], with unit `normals` [N, 3]."""
        camera = self._camera
        texel_size = camera.pixel_angle * np.linalg.norm(points - camera.position, axis=1).mean()
        filter_radius = max(self._penumbra_radius / texel_size, MIN_PENUMBRA_TEXELS)
        # Without this normal offset, the far side of the disk would be below the surface.
        offset_points = points + texel_size * (filter_radius + 1) * normals
        distances = np.linalg.norm(offset_points - camera.position, axis=1)
        x, y = camera.project(offset_points).T
        last_index = len(self._distances) - 1
        lit_counts = np.zeros(len(points))
        for offset_x, offset_y in filter_radius * _sample_disk(SHADOW_TAP_COUNT):
            columns = (x + offset_x).clip(0, last_index).astype(int)
            rows = (y + offset_y).clip(0, last_index).astype(int)
            lit_counts += distances < self._distances[rows, columns] + texel_size
        return lit_counts / SHADOW_TAP_COUNT


class OcclusionProbes:
    """Ambient visibility at a sparse grid of the surface points that `camera` sees."""

    def __init__(self, surface: Surface, camera: Camera, radii: np.ndarray) -> None:
        width, height = camera.size
        pixels = camera.pixels().reshape(height, width, 2)[::PROBE_STRIDE, ::PROBE_STRIDE]
        _, points = cast_pixel_rays(surface, camera, pixels.reshape(-1, 2))
        self._tree = PointTree(points) if len(points) >= PROBE_NEIGHBOR_COUNT else None
        if self._tree is not None:
            self._normals = normalize_vectors(surface.gradient(points))
            self._visibility = compute_ambient_visibility(surface, points, self._normals, radii)

    def interpolate_visibility(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The ambient visibility [N] at `points` [N, 3] with unit `normals` [N, 3]."""
        if self._tree is None:
            return np.ones(len(points))
        distances, indices = self._tree.find_nearest(points, PROBE_NEIGHBOR_COUNT)
        cosines = np.einsum("nki,ni->nk", self._normals[indices], normals).clip(0.05)
        # The farthest probe's weight is near 0, so the result is continuous where the neighbor set changes.
        farthest_distances = distances[:, -1:].clip(np.finfo(distances.dtype).tiny)
        weights = (1.01 - distances / farthest_distances) * cosines**PROBE_NORMAL_EXPONENT
        return (weights * self._visibility[indices]).sum(axis=1) / weights.sum(axis=1)


def compute_ambient_visibility(
    surface: Surface, points: np.ndarray, normals: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """One minus the ambient occlusion [N] at `points` [N, 3]: 1 where the surface is flat or convex.

    Each of `radii` gives one sample above the tangent plane. Over an isolated plane, the signed distance of
    a sample equals its height, so their ratio measures how close an occluder is.
    """
    residuals = surface.query(points)[0]
    points = points - residuals[:, None] * normals
    total = np.zeros(len(points))
    for radius, direction in zip(radii, _sample_sphere(len(radii)), strict=True):
        offsets = radius * normalize_vectors(normals + MAX_OCCLUSION_SINE * direction)
        distances, is_observed = surface.query(points + offsets)
        distances = np.where(is_observed, distances, np.abs(distances))  # no interior beyond a boundary
        heights = np.einsum("ni,ni->n", offsets, normals)
        total += (distances / heights).clip(0, 1)
    return (total / len(radii)) ** OCCLUSION_EXPONENT


def _compute_clamped_cosines(normals: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """max(n · d, 0) as [N, 1]."""
    return np.einsum("...i,...i", normals, directions).clip(0)[:, None]


def _sample_disk(count: int) -> np.ndarray:
    """Evenly distributed points [count, 2] in the unit disk, on a golden-angle spiral."""
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt((np.arange(count) + 0.5) / count)
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _sample_sphere(count: int) -> np.ndarray:
    """Unit vectors [count, 3] that alternate between hemispheres, so consecutive ones are far apart."""
    disk_points = _sample_disk(count)
    squared_radii = (disk_points**2).sum(axis=1, keepdims=True)
    signs = (-1) ** np.arange(count)[:, None]
    return np.hstack([2 * disk_points * np.sqrt(1 - squared_radii), (1 - 2 * squared_radii) * signs])
