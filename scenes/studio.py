"""Renders Lambertian parts in daylight, on a transparent background."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from trimesh import Trimesh

from mfn3d.data.camera import Camera, look_at, normalize_vectors
from mfn3d.data.color import linear_from_srgb, srgb_from_linear
from scenes.scene import Part, Scene
from scenes.shapes import sample_fibonacci_sphere

MAX_EDGE_LENGTH = 0.02  # lighting is computed once for each face, so this is the resolution of shadows
SHADOW_RAY_OFFSET = 1e-4  # shadow rays start this far above their face, to avoid self-intersection
SUN_DIRECTION = normalize_vectors(np.array([-0.7, -0.42, 0.58]))
SUN_RADIUS_RADIANS = 0.09  # wide enough to blur the facets of shadows
SUN_COLOR = np.array([0.95, 0.82, 0.62])
SKY_COLOR = np.array([0.42, 0.49, 0.6])
GROUND_COLOR = np.array([0.56, 0.49, 0.43])
AMBIENT_LIGHT = 0.07  # approximates the interreflection between parts
SKY_RAY_COUNT = 96
SUN_RAY_COUNT = 12
SUPERSAMPLING_FACTOR = 2  # rays along each side of a pixel
CAMERA_DISTANCE = 3.2  # in bounding radii, for a field of view of about 36 degrees
MIN_ELEVATION_SINE = -0.55  # low enough to see every overhang
MAX_ELEVATION_SINE = 0.95
WEBP_QUALITY = 98  # WebP keeps alpha exactly, in a fraction of a PNG's bytes


class Studio:
    """A scene with precomputed lighting, so that colors do not depend on the view direction."""

    def __init__(self, parts: list[Part], max_edge_length: float = MAX_EDGE_LENGTH) -> None:
        self.scene = Scene(
            [Part(part.mesh.subdivide_to_size(max_edge_length), part.texture) for part in parts]
        )
        sky = np.zeros((len(self.scene.mesh.faces), 3))
        for direction in sample_fibonacci_sphere(SKY_RAY_COUNT):
            sky += np.outer(
                self._compute_direct_light(direction), SKY_COLOR if direction[2] > 0 else GROUND_COLOR
            )
        sun_directions = normalize_vectors(
            SUN_DIRECTION + SUN_RADIUS_RADIANS * sample_fibonacci_sphere(SUN_RAY_COUNT)
        )
        sun = sum(self._compute_direct_light(direction) for direction in sun_directions)
        # The mean of max(cosine, 0) over the sphere is 1/4.
        self._irradiance = AMBIENT_LIGHT + sky * 4 / SKY_RAY_COUNT + np.outer(sun, SUN_COLOR) / SUN_RAY_COUNT
        self._is_exposed = np.any(sky, axis=1)

    def extract_exposed_surface(self) -> Trimesh:
        """Return the true surface, without the faces that lie inside other parts."""
        return self.scene.mesh.submesh([self._is_exposed], append=True, repair=False)

    def render_image(self, camera: Camera) -> Image.Image:
        """Return an RGBA image, with straight alpha."""
        supersampled_camera = camera.resize(
            (SUPERSAMPLING_FACTOR * camera.size[0], SUPERSAMPLING_FACTOR * camera.size[1])
        )
        directions = supersampled_camera.directions(supersampled_camera.pixels())
        ranges, faces = self.scene.cast_rays(camera.position, directions)
        is_hit = faces >= 0
        albedo = self.scene.compute_colors(
            camera.position + ranges[is_hit, None] * directions[is_hit], faces[is_hit]
        )
        radiance = linear_from_srgb(albedo.clip(0, 255).astype(np.uint8)) * self._irradiance[faces[is_hit]]
        samples = np.zeros((len(faces), 4), np.uint8)
        samples[is_hit, :3], samples[is_hit, 3] = srgb_from_linear(radiance), 255
        return Image.fromarray(samples.reshape(*supersampled_camera.size[::-1], 4)).reduce(
            SUPERSAMPLING_FACTOR
        )

    def _compute_direct_light(self, direction: np.ndarray) -> np.ndarray:
        """Return each face's cosine [F] with the light from `direction`, or 0 where it is occluded."""
        normals = self.scene.mesh.face_normals
        centers = self.scene.mesh.triangles_center
        cosines = (normals @ direction).clip(min=0)
        is_facing = cosines > 0
        _, occluders = self.scene.cast_rays(
            centers[is_facing] + SHADOW_RAY_OFFSET * normals[is_facing], direction
        )
        cosines[is_facing] *= occluders < 0
        return cosines


def create_orbit_cameras(mesh: Trimesh, count: int, image_size: int) -> list[Camera]:
    """Return cameras with no roll, evenly spaced around `mesh`, that each frame its bounding sphere."""
    center = mesh.bounds.mean(axis=0)
    radius = np.linalg.norm(mesh.vertices - center, axis=1).max()
    heights = np.linspace(MAX_ELEVATION_SINE, MIN_ELEVATION_SINE, count)[:, None]
    directions = np.hstack(
        [normalize_vectors(sample_fibonacci_sphere(count)[:, :2]) * np.sqrt(1 - heights**2), heights]
    )
    focal = image_size / 2 * np.sqrt(CAMERA_DISTANCE**2 - 1)
    poses = (
        look_at(center + CAMERA_DISTANCE * radius * direction, center, np.array([0, 0, 1]))
        for direction in directions
    )
    return [
        Camera(pose, (image_size, image_size), (focal, focal), (image_size / 2, image_size / 2))
        for pose in poses
    ]


def write_capture(studio: Studio, cameras: list[Camera], output_directory: Path) -> None:
    """Write a `transforms.json` and its images, for cameras that differ only in their poses."""
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    frames = []
    for index, camera in enumerate(cameras):
        name = f"images/{index:02}.webp"
        studio.render_image(camera).save(output_directory / name, quality=WEBP_QUALITY)
        frames.append({"file_path": name, "transform_matrix": camera.world_from_camera.round(7).tolist()})
    width, height = cameras[0].size
    fx, fy = cameras[0].focal
    transforms = {"w": width, "h": height, "fl_x": fx, "fl_y": fy, "frames": frames}
    (output_directory / "transforms.json").write_text(json.dumps(transforms) + "\n")
