"""Primary rays from a camera to a surface.

A ray stops only where it reaches the surface from the positive side. Back faces are therefore culled, and a
camera outside a room sees its interior through the nearest walls.
"""

from typing import Protocol

import numpy as np

from mfn3d.data.camera import Camera


class Surface(Protocol):
    """The interface of a signed distance field that rendering uses. `points` are [N, 3]."""

    @property
    def bounds(self) -> np.ndarray:
        """The bounding box [2, 3] of the surface."""

    def cast_rays(self, origin: np.ndarray, directions: np.ndarray, /) -> np.ndarray:
        """The distances [N] along unit `directions` [N, 3] to the first front face, or infinity."""

    def query(self, points: np.ndarray, /) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances [N], and a mask [N] of the points whose nearest surface was observed."""

    def gradient(self, points: np.ndarray, /) -> np.ndarray:
        """The gradient [N, 3] of the signed distance."""

    def color(self, points: np.ndarray, /) -> np.ndarray | None:
        """The sRGB colors uint8 [N, 3] at `points` on the surface, or None if it has no colors."""


def cast_pixel_rays(surface: Surface, camera: Camera, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices [H] of the `pixels` [N, 2] whose rays hit `surface`, and the hit points [H, 3]."""
    directions = camera.directions(pixels)
    distances = surface.cast_rays(camera.position, directions)
    hit_indices = np.flatnonzero(np.isfinite(distances))
    return hit_indices, camera.position + distances[hit_indices, None] * directions[hit_indices]
