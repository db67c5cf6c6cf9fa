"""Which side of a surfel is visible from a viewpoint."""

from typing import NamedTuple

import numpy as np

from mfn3d.pointcloud.surfels import Surfels
from mfn3d.spatial.vectors import dot_rows


class ViewRays(NamedTuple):
    """Rays from each of P surfels to V viewpoints."""

    directions: np.ndarray  # [P, V, 3]
    cosines: np.ndarray  # [P, V], with the surfel's normal
    occluders: np.ndarray  # int32 [P, V], the first surfel on the ray, or −1

    @property
    def visibility(self) -> np.ndarray:
        """The signed cosine [P, V], or 0 where the ray is occluded."""
        return self.cosines * (self.occluders < 0)


def compute_view_geometry(
    centers: np.ndarray, normals: np.ndarray, viewpoints: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return unit directions [..., 3], distances and cosines of incidence from `centers` to `viewpoints`."""
    offsets = viewpoints - centers
    distances = np.sqrt(dot_rows(offsets, offsets)).clip(1e-30)
    directions = offsets / distances[..., None]
    return directions, distances, dot_rows(directions, normals)


def cast_view_rays(surfels: Surfels, indices: np.ndarray, viewpoints: np.ndarray) -> ViewRays:
    """Cast rays from the surfels `indices` [P] to `viewpoints`: [V, 3] if shared, otherwise [P, V, 3]."""
    centers, normals = surfels.centers[indices, None], surfels.normals[indices, None]
    directions, distances, cosines = compute_view_geometry(centers, normals, viewpoints)
    sources = np.repeat(indices, cosines.shape[1])
    occluders = surfels.cast_rays(sources, directions.reshape(-1, 3), distances.ravel())
    return ViewRays(directions, cosines, occluders.reshape(cosines.shape))


def generate_sphere_directions(count: int) -> np.ndarray:
    """Return `count` unit vectors [count, 3] on a Fibonacci spiral."""
    heights = (2 * np.arange(count) + 1) / count - 1
    azimuths = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
