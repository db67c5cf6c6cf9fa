"""The map from world coordinates into the box that a field covers, and the images of rays under that map.

A projective map comes first: a scaling for an object, a perspective for a forward-facing scene. An unbounded
scene is then contracted by x → x / (1 + max(1, ‖x‖∞)), which maps infinity to the surface of a cube. The
contraction is projective on each of seven regions, so every ray becomes a polyline.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mfn3d.ops.polylines import compute_arc_lengths, interpolate_polylines

FAR_DISTANCE = 1e4  # represents infinity, in the units of the projective map's output
EPSILON = 1e-12


@dataclass(frozen=True)
class RayPolylines:
    """N rays, each as a polyline with K vertices in the box."""

    vertices: Tensor  # [N, K, 3]
    directions: Tensor  # [N, 3], unit vectors in world coordinates

    def __len__(self) -> int:
        return len(self.vertices)

    def __getitem__(self, indices: slice | Tensor) -> "RayPolylines":
        return RayPolylines(self.vertices[indices], self.directions[indices])

    def compute_arc_lengths(self) -> Tensor:
        """The distance [N, K] of each vertex along its polyline."""
        return compute_arc_lengths(self.vertices)

    def interpolate(self, distances: Tensor) -> Tensor:
        """The points [N, S, 3] at `distances` [N, S] along the polylines."""
        return interpolate_polylines(self.vertices, distances)


@dataclass(frozen=True)
class SceneTransform:
    """The map into a box that extends from zero to `size`, whose longest side is 1."""

    center: np.ndarray  # float64 [3], subtracted first so that survey coordinates survive single precision
    projection: np.ndarray  # [4, 4], to coordinates about the box's center, or to the contraction's input
    size: np.ndarray  # [3]
    pixel_size: float  # the footprint of a photograph's pixel on the subject, in box units
    is_contracted: bool = False
    near_distance: float = 0.0  # from a camera to the start of its rays, in world units

    @property
    def kind(self) -> str:
        if self.is_contracted:
            return "unbounded"
        return "forward-facing" if self.projection[3, :3].any() else "object"

    def to_box(self, points: np.ndarray) -> np.ndarray:
        """The box coordinates of `points` [N, 3] in world coordinates."""
        homogeneous = (points - self.center) @ self.projection[:, :3].T + self.projection[:, 3]
        points = homogeneous[:, :3] / homogeneous[:, 3:]
        if self.is_contracted:
            points /= 2 + 2 * np.abs(points).max(1, keepdims=True).clip(1)
        return points + self.size / 2

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """The world coordinates float64 [N, 3] of `points` [N, 3] in the box."""
        points = points - self.size / 2
        if self.is_contracted:
            points = 2 * points / (1 - 2 * np.abs(points).max(1, keepdims=True)).clip(1 / FAR_DISTANCE, 0.5)
        inverse = np.linalg.inv(self.projection)
        homogeneous = points @ inverse[:, :3].T + inverse[:, 3]
        return self.center + homogeneous[:, :3] / homogeneous[:, 3:].clip(EPSILON)


class RayProjector:
    """Maps rays through a `SceneTransform`, whose constants it keeps on one device."""

    def __init__(self, transform: SceneTransform, device: torch.device) -> None:
        self._transform = transform
        projection = torch.tensor(transform.projection, dtype=torch.float32, device=device)
        self._matrix, self._translation = projection[:, :3], projection[:, 3:]
        self._unit_matrix = self._matrix / self._matrix.norm()  # makes FAR_DISTANCE independent of the units
        self._half_size = projection.new_tensor(transform.size / 2)[:, None]

    def project(self, origins: Tensor, directions: Tensor) -> RayPolylines:
        """The polylines of rays from `origins` [N, 3], relative to `center`, in unit `directions` [N, 3]."""
        # Rays are on the last axis here, which keeps the inner loops long.
        near_points = origins + self._transform.near_distance * directions
        starts = torch.addmm(self._translation, self._matrix, near_points.T)
        velocities = self._unit_matrix @ directions.T
        if self._transform.is_contracted:
            starts, velocities = starts[:3], velocities[:3]
            points = starts + _find_breakpoints(starts, velocities)[:, None] * velocities
            points = points / (2 + 2 * points.abs().amax(1, keepdim=True).clamp(min=1))
        else:
            ends = starts + _intersect_box(starts, velocities, self._half_size)[:, None] * velocities
            points = ends[:, :3] / ends[:, 3:].clamp(min=EPSILON)
        vertices = points.clamp(-self._half_size, self._half_size) + self._half_size
        return RayPolylines(vertices.permute(2, 0, 1).contiguous(), directions)


def _intersect_box(starts: Tensor, velocities: Tensor, half_size: Tensor) -> Tensor:
    """The parameters [2, N] at which homogeneous rays [4, N] enter and exit a box. A miss has equal ones."""

    def evaluate_planes(points: Tensor) -> Tensor:
        """The box's six plane equations [6, N], which are positive inside."""
        return torch.cat([half_size * points[3] - points[:3], half_size * points[3] + points[:3]])

    slopes = evaluate_planes(velocities)
    is_entering = slopes > 0
    crossings = -evaluate_planes(starts) / torch.where(is_entering, slopes, slopes - EPSILON)
    entries = torch.where(is_entering, crossings, 0).amax(0).clamp(0, FAR_DISTANCE)
    exits = torch.where(is_entering, FAR_DISTANCE, crossings).amin(0).clamp(max=FAR_DISTANCE)
    return torch.stack([entries, exits.maximum(entries)])


def _find_breakpoints(starts: Tensor, velocities: Tensor) -> Tensor:
    """Ascending ray parameters [14, N], which include every one at which max(1, ‖x‖∞) changes its slope."""
    other_starts, other_velocities = starts.roll(1, 0), velocities.roll(1, 0)
    offsets = torch.cat([1 - starts, -1 - starts, other_starts - starts, -other_starts - starts])
    slopes = torch.cat([velocities, velocities, velocities - other_velocities, velocities + other_velocities])
    crossings = (offsets / slopes).nan_to_num(0).clamp(0, FAR_DISTANCE)
    first, last = torch.zeros_like(starts[:1]), torch.full_like(starts[:1], FAR_DISTANCE)
    return torch.cat([first, last, crossings]).sort(0).values
