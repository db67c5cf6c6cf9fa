"""The open files of a scene, and their common coordinate system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.data.axes import get_y_up_rotation
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.io.merging import merge_geometry
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.viewer.scene.geometry import Geometry

if TYPE_CHECKING:
    from mfn3d.radiance.field import RadianceField
    from mfn3d.sdf.field import DistanceField

type MeshCacheKey = tuple[float | None, bytes | None]
"""The voxel size and the bytes of the crop box."""

DEFAULT_MESH_KEY = (None, None)


@dataclass(eq=False)
class SceneItem:
    """One file. `cloud` and `meshes` are in scene coordinates, and the fields are in the file's."""

    path: Path
    placement: CoordinateSystem
    cloud: Geometry | None = None
    meshes: tuple[Geometry, ...] = ()
    distance_field: "DistanceField | None" = None
    radiance_field: "RadianceField | None" = None
    has_gltf_axes: bool = False  # a glTF file from another program, which records no scan axes
    columns: str | None = None  # the `--columns` that a table was read with
    is_preview: bool = False  # of a fit that is still running
    scene_from_file: np.ndarray = field(default_factory=lambda: np.eye(3))
    _radiance_surface: "DistanceField | None" = None  # fitted to `radiance_field` when it is first meshed
    _mesh_cache: dict[MeshCacheKey, Geometry] = field(default_factory=dict)

    @property
    def is_model(self) -> bool:
        return bool(self.distance_field or self.radiance_field or self.is_preview)

    @property
    def can_remesh(self) -> bool:
        return self.is_model and not self.is_preview

    @property
    def scale(self) -> float:
        """Scene units per file unit."""
        return float(np.linalg.norm(self.scene_from_file[0]))

    def to_file_coordinates(self, points: np.ndarray) -> np.ndarray:
        return points @ np.linalg.inv(self.scene_from_file).T

    def get_meshes(
        self, voxel_size: float | None, box: np.ndarray | None, progress: Progress
    ) -> tuple[Geometry, ...]:
        """The file's own meshes, or its model's mesh at `voxel_size` within `box` [2, 3].

        The cache keeps the default mesh and the most recent other one.
        """
        if not self.can_remesh:
            return self.meshes
        key = voxel_size, None if box is None else box.tobytes()
        if key not in self._mesh_cache:
            mesh = self._extract_mesh(voxel_size, box, progress)
            for stale_key in self._mesh_cache.keys() - {DEFAULT_MESH_KEY}:
                del self._mesh_cache[stale_key]
            self._mesh_cache[key] = mesh
        return (self._mesh_cache[key],)

    def _extract_mesh(self, voxel_size: float | None, box: np.ndarray | None, progress: Progress) -> Geometry:
        if self.radiance_field and not self._radiance_surface:
            self._radiance_surface = self.radiance_field.distance_field(progress=progress)
        source = self.distance_field or self._radiance_surface
        assert source
        voxel = None if voxel_size is None else voxel_size / self.scale
        crop = None if box is None else self.to_file_coordinates(box)
        mesh, _ = source.extract_mesh(voxel=voxel, crop=crop, progress=progress)
        return Geometry.from_mesh(mesh).apply_transform(self.scene_from_file)


def unify_coordinate_systems(items: Sequence[SceneItem]) -> CoordinateSystem:
    """Convert `items` in place to the first unit that any declares, and glTF axes to those of the scans."""
    by_priority = sorted(items, key=lambda item: item.has_gltf_axes)
    empty_files = [ParsedGeometry(Scan(np.empty((0, 3)), placement=item.placement)) for item in by_priority]
    common = merge_geometry(empty_files, [item.path for item in by_priority]).placement
    for item in items:
        matrix = get_y_up_rotation(common.up).T if item.has_gltf_axes and common.up else np.eye(3)
        if item.placement.metres_per_unit and common.metres_per_unit:
            matrix = matrix * (item.placement.metres_per_unit / common.metres_per_unit)
        item.scene_from_file = matrix
        item.meshes = tuple(mesh.apply_transform(matrix) for mesh in item.meshes)
        if item.cloud:
            item.cloud = item.cloud.apply_transform(matrix)
    return common
