"""Rays through pixels: all those of one camera, or random ones from a capture with their colors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from mfn3d.data.camera import Camera, normalize_vectors
from mfn3d.data.capture import Capture
from mfn3d.radiance.depth_priors import estimate_depth_priors
from mfn3d.radiance.scene_transform import RayPolylines, RayProjector, SceneTransform

RAY_TABLE_SIZE = 65  # rays a side between which the rest are interpolated, so a lens is inverted only once


class RayBatch(NamedTuple):
    """N training rays."""

    rays: RayPolylines
    colors: Tensor  # [N, 4], premultiplied RGBA
    depth_priors: Tensor  # [N, 3], each ray's expected end in the box, or NaN; [N, 0] without sparse points
    is_valid: Tensor  # bool [N]. The ray of a masked pixel has zero length and a transparent color


def iterate_camera_rays(
    camera: Camera, transform: SceneTransform, batch_size: int, device: torch.device
) -> Iterator[RayPolylines]:
    """The rays through the pixels of `camera`, in row-major order, `batch_size` at a time."""
    width, height = camera.size
    projector = RayProjector(transform, device)
    table = _build_ray_tables([camera], transform).to(device)
    size = table.new_tensor([camera.size])
    origin = table.new_tensor(camera.position - transform.center)
    for start in range(0, width * height, batch_size):
        pixels = torch.arange(start, min(start + batch_size, width * height), device=device)[None]
        directions = _sample_ray_tables(table, size, pixels % width, pixels // width)
        yield projector.project(origin, normalize(directions))


class RaySampler:
    """A capture's pixels on a device, at four bytes each, or five with masks."""

    def __init__(self, capture: Capture, transform: SceneTransform, device: torch.device, seed: int) -> None:
        cameras = capture.cameras
        areas = np.array([np.prod(camera.size) for camera in cameras])
        offsets = np.cumsum(areas) - areas
        pixels = np.empty((areas.sum(), 4), np.uint8)
        has_masks = any(photograph.mask is not None for photograph in capture.photographs)
        is_valid = np.ones(len(pixels) if has_masks else 0, bool)
        for photograph, start, stop in zip(capture.photographs, offsets, offsets + areas, strict=True):
            pixels[start:stop, :3] = photograph.pixels.reshape(-1, 3)
            pixels[start:stop, 3] = 255 if photograph.alpha is None else photograph.alpha.ravel()
            if photograph.mask is not None:
                is_valid[start:stop] = photograph.mask.ravel()

        self.transform = transform
        self.camera_count = len(cameras)
        self.pixel_count = len(pixels)
        self._generator = torch.Generator(device).manual_seed(seed)
        self._projector = RayProjector(transform, device)
        self._pixels = torch.from_numpy(pixels).to(device)
        self._is_valid = torch.from_numpy(is_valid).to(device) if has_masks else None
        self._offsets = torch.from_numpy(offsets).to(device)
        self._sizes = torch.tensor([camera.size for camera in cameras], device=device)
        points = None if transform.kind == "object" else capture.points  # silhouettes constrain depth better
        self._tables = _build_ray_tables(cameras, transform, points).to(device)
        positions = np.array([camera.position for camera in cameras])
        self._origins = self._tables.new_tensor(positions - transform.center)

    def draw_uniform(self, *shape: int) -> Tensor:
        """Seeded uniform random numbers in [0, 1), generated on the device."""
        return torch.rand(shape, generator=self._generator, device=self._pixels.device)

    def fill_uniform(self, tensor: Tensor) -> None:
        """`draw_uniform` in place."""
        tensor.uniform_(generator=self._generator)

    def count_rays_per_camera(self, ray_count: float) -> int:
        """The number of rays from each photograph in a batch of about `ray_count`."""
        return max(round(ray_count / self.camera_count), 1)

    def create_batch(self, image_coordinates: Tensor) -> RayBatch:
        """The C · P rays through the pixels that contain `image_coordinates` [2, C, P], which are in [0, 1).

        Every shape is fixed and nothing is copied to or from the host, so a CUDA graph can capture this.
        """
        columns, rows = (image_coordinates * self._sizes.T[..., None]).long()
        indices = (self._offsets[:, None] + rows * self._sizes[:, :1] + columns).flatten()
        table_values = _sample_ray_tables(self._tables, self._sizes, columns, rows)
        origins = self._origins[:, None].expand(-1, columns.shape[1], -1).flatten(0, 1)
        rays = self._projector.project(origins, normalize(table_values[:, :3]))
        colors = self._pixels.index_select(0, indices) / 255
        colors[:, :3] *= colors[:, 3:]
        if self._is_valid is None:
            is_valid = torch.ones_like(indices, dtype=torch.bool)
        else:
            is_valid = self._is_valid[indices]
            rays.vertices.mul_(is_valid[:, None, None])
            colors *= is_valid[:, None]
        return RayBatch(rays, colors, table_values[:, 3:], is_valid)

    def sample_valid_rays(self, ray_count: int) -> tuple[RayPolylines, Tensor]:
        """About `ray_count` random rays, less the masked ones, and their premultiplied RGBA [N, 4]."""
        coordinates = self.draw_uniform(2, self.camera_count, self.count_rays_per_camera(ray_count))
        rays, colors, _, is_valid = self.create_batch(coordinates)
        if self._is_valid is None:
            return rays, colors
        return rays[is_valid], colors[is_valid]


def _build_ray_tables(
    cameras: list[Camera], transform: SceneTransform, points: np.ndarray | None = None
) -> Tensor:
    """Ray directions [C, 3, size, size] across C images. Sparse `points` add 3 channels of depth priors."""
    coordinates = np.linspace(0, 1, RAY_TABLE_SIZE)
    image_grid = np.stack(np.meshgrid(coordinates, coordinates), axis=2)
    tables = np.empty((len(cameras), RAY_TABLE_SIZE, RAY_TABLE_SIZE, 3))
    for table, camera in zip(tables, cameras, strict=True):
        directions = camera.directions(image_grid.reshape(-1, 2) * camera.size)
        # At unit depth, a pinhole camera's directions are linear in the pixel coordinates.
        depths = directions @ -normalize_vectors(camera.world_from_camera[:3, 2])
        table[:] = (directions / depths[:, None]).reshape(table.shape)
    if points is not None:
        priors = transform.to_box(estimate_depth_priors(points, cameras, image_grid).reshape(-1, 3))
        tables = np.concatenate([tables, priors.reshape(tables.shape)], axis=3)
    return torch.from_numpy(tables).float().permute(0, 3, 1, 2).contiguous()


def _sample_ray_tables(tables: Tensor, sizes: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """The values [C · P, channels] of `tables` at the pixels [C, P] of C images with `sizes` [C, 2]."""
    x = (2 * columns + 1) / sizes[:, :1]
    y = (2 * rows + 1) / sizes[:, 1:]
    grid = torch.stack([x, y], dim=-1)[:, None] - 1
    return grid_sample(tables, grid, align_corners=True).permute(0, 2, 3, 1).flatten(0, 2)
