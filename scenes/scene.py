"""A scene of textured parts that supports ray casting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import trimesh
from numpy.typing import ArrayLike
from trimesh import Trimesh

from mfn3d.spatial.triangles import TriangleTree
from scenes.shapes import create_pose

type ProceduralTexture = Callable[[np.ndarray], np.ndarray]
"""A function from points [N, 3] to sRGB [N, 3], from 0 to 255."""

type Texture = ProceduralTexture | str
"""A procedural texture, or one color such as "#c8553d"."""


def parse_hex_color(color: str) -> np.ndarray:
    """Convert a color such as "#c8553d" to three numbers from 0 to 255."""
    return np.array(list(bytes.fromhex(color.removeprefix("#"))), dtype=float)


@dataclass(frozen=True)
class Part:
    """A closed mesh and its texture. Parts may overlap."""

    mesh: Trimesh
    texture: Texture

    def compute_colors(self, points: np.ndarray) -> np.ndarray:
        if isinstance(self.texture, str):
            return np.tile(parse_hex_color(self.texture), (len(points), 1))
        return self.texture(points)

    def transform(self, world_from_part: np.ndarray) -> "Part":
        part_from_world = np.linalg.inv(world_from_part)
        mesh = self.mesh.copy().apply_transform(world_from_part)
        return Part(
            mesh, lambda points: self.compute_colors(trimesh.transform_points(points, part_from_world))
        )


def transform_parts(
    parts: Iterable[Part], translation: ArrayLike, yaw: float = 0, pitch: float = 0
) -> list[Part]:
    """Return `parts` and their textures, transformed by `shapes.create_pose`."""
    return [part.transform(create_pose(translation, yaw, pitch)) for part in parts]


class Scene:
    """Parts joined into `mesh`, the true surface, which includes faces that no scanner could see."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.mesh = cast(Trimesh, trimesh.util.concatenate([part.mesh for part in parts]))
        self._face_part_indices = np.repeat(np.arange(len(parts)), [len(part.mesh.faces) for part in parts])
        self._tree = TriangleTree(np.asarray(self.mesh.vertices), np.asarray(self.mesh.faces))

    def cast_rays(self, origins: ArrayLike, directions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the range [N] and face index [N] that each ray [N, 3] hits, or inf and −1 for a miss."""
        return self._tree.cast_rays(np.asarray(origins), np.asarray(directions))

    def compute_colors(self, points: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Return sRGB [N, 3], from 0 to 255, at `points` [N, 3], which lie on `faces` [N]."""
        colors = np.empty_like(points)
        part_indices = self._face_part_indices[faces]
        for part_index in np.unique(part_indices):
            mask = part_indices == part_index
            colors[mask] = self.parts[part_index].compute_colors(points[mask])
        return colors
