"""The open files, and the geometry and materials that given settings select from them."""

from collections.abc import Sequence
from dataclasses import replace

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.coordinate_system import Axis
from mfn3d.data.mesh import Mesh
from mfn3d.viewer.protocol import Capabilities, ColorMode, DisplayMode, Settings
from mfn3d.viewer.scene.geometry import Geometry, concatenate_meshes, crop_mesh
from mfn3d.viewer.scene.items import SceneItem, unify_coordinate_systems
from mfn3d.viewer.scene.legend import ColorScale, round_up_to_nice_number
from mfn3d.viewer.scene.materials import (
    CONFIDENCE_SCALE,
    NORMAL_SCALE,
    Material,
    create_deviation_materials,
    create_material,
)
from mfn3d.viewer.scene.view_transform import ViewTransform

# The range of voxel sizes that the panel lists.
MIN_VOXEL_SPACINGS = 0.4  # in point spacings of a distance field's scan, which has no finer detail
MAX_VOXELS_PER_RADIUS = 300  # for a radiance field, which has no point spacing
MIN_VOXELS_PER_RADIUS = 12  # a coarser mesh is not recognizable


class Scene:
    """Items in one coordinate system."""

    def __init__(self, items: Sequence[SceneItem], up_axis: Axis | None = None) -> None:
        self.items = list(items)
        self._placement = unify_coordinate_systems(self.items)
        self.transform = ViewTransform(self.items, self._placement, up_axis)

    def set_up_axis(self, up_axis: Axis) -> None:
        self.transform = ViewTransform(self.items, self._placement, up_axis)

    def get_capabilities(self) -> Capabilities:
        items, transform = self.items, self.transform
        has_clouds = any(item.cloud for item in items)
        can_remesh = any(item.can_remesh for item in items)
        has_meshes = can_remesh or any(item.meshes or (item.is_preview and item.cloud) for item in items)
        has_stored_confidence = any(mesh.confidence is not None for item in items for mesh in item.meshes)
        display_modes: dict[DisplayMode, bool] = {
            "volume": any(item.radiance_field for item in items),
            "mesh": has_meshes,
            "wireframe": has_meshes,
            "scan": has_clouds,
            "both": has_clouds and has_meshes,
        }
        color_modes: dict[ColorMode, bool] = {
            "scan": True,
            "normals": has_clouds or has_meshes,
            "confidence": can_remesh or has_stored_confidence,
            "deviation": has_clouds and has_meshes,
        }
        return Capabilities(
            files=tuple(item.path for item in items),
            display_modes=tuple(mode for mode, is_available in display_modes.items() if is_available),
            color_modes=tuple(mode for mode, is_available in color_modes.items() if is_available),
            voxel_sizes=self._list_voxel_sizes() if can_remesh else (),
            has_walls=bool(transform.wall_planes),
            has_distance_field=any(item.distance_field for item in items),
            unit_name=transform.unit_name,
            bounds=transform.bounds,
            box_edges=transform.box_edges,
            home_camera=transform.home_camera,
        )

    def create_default_settings(self) -> Settings:
        """Settings that show every file, and cull the near walls of a room."""
        modes = self.get_capabilities().display_modes
        has_scans = any(item.cloud and not item.is_model for item in self.items)
        up_axis = self.transform.up_axis
        return Settings(
            display_mode="both" if has_scans and "both" in modes and "volume" not in modes else modes[0],
            up_axis=up_axis,
            cull_walls=self.transform.is_room,
            slice_axis="xyz".index(up_axis[-1]),
        )

    def restrict_settings(self, settings: Settings) -> Settings:
        """`settings`, with defaults in place of the choices that these files do not support."""
        capabilities = self.get_capabilities()
        if settings.display_mode not in capabilities.display_modes:
            settings = replace(settings, display_mode=capabilities.display_modes[0])
        if settings.color_mode not in capabilities.color_modes:
            settings = replace(settings, color_mode="scan")
        return replace(settings, show_slice=settings.show_slice and capabilities.has_distance_field)

    def get_visible_items(self, settings: Settings) -> list[SceneItem]:
        return [item for index, item in enumerate(self.items) if index not in settings.hidden_indices]

    def collect_meshes(self, settings: Settings, progress: Progress = ignore_progress) -> list[Geometry]:
        """The meshes of the visible items. Models are meshed with the voxel size and crop of `settings`."""
        box = self.transform.compute_crop_box(settings.crop)
        skips_radiance = settings.display_mode in ("volume", "scan")  # a radiance field is slow to mesh
        meshes: list[Geometry] = []
        for item in self.get_visible_items(settings):
            if not (item.radiance_field and skips_radiance):
                meshes += item.get_meshes(settings.voxel_size, box, progress)
        return meshes

    def assign_materials(
        self, settings: Settings, meshes: list[Geometry]
    ) -> tuple[dict[Geometry, Material], ColorScale | None]:
        """The geometries to draw with their materials, and the color scale of those, if they have one."""
        items = self.get_visible_items(settings)
        scans = [item.cloud for item in items if item.cloud and not item.is_model]
        clouds = scans or [item.cloud for item in items if item.cloud]  # or else the points stored in models
        geometries = []
        if settings.display_mode in ("scan", "both") or (settings.display_mode == "volume" and scans):
            geometries += clouds
        if settings.display_mode != "scan":
            geometries += meshes

        if settings.color_mode == "deviation" and clouds and meshes:
            source = "the scan" if scans else "the model's points"
            title = f"Deviation of {source} ({self.transform.unit_name})"
            box = self.transform.compute_crop_box(settings.crop)
            materials, scale = create_deviation_materials(clouds, meshes, box, title)
            return {geometry: materials[geometry] for geometry in geometries}, scale
        materials = {geometry: create_material(geometry, settings.color_mode) for geometry in geometries}
        scales = {"normals": NORMAL_SCALE, "confidence": CONFIDENCE_SCALE}
        return materials, scales.get(settings.color_mode) if geometries else None

    def export_mesh(self, settings: Settings, progress: Progress = ignore_progress) -> Mesh:
        """The meshes of the visible items as one. The crop applies, but wall culling and the slice do not."""
        box = self.transform.compute_crop_box(settings.crop)
        meshes = []
        for item in self.get_visible_items(settings):
            for mesh in item.get_meshes(settings.voxel_size, box, progress):
                meshes.append(mesh if box is None or item.can_remesh else crop_mesh(mesh, box))
        if not meshes:
            raise InputError("There is no mesh to export. Open or select a model or a mesh.")
        return replace(concatenate_meshes(meshes), placement=self.transform.placement)

    def _list_voxel_sizes(self) -> tuple[float, ...]:
        radius = self.transform.radius
        spacings = [item.distance_field.spacing * item.scale for item in self.items if item.distance_field]
        min_size = MIN_VOXEL_SPACINGS * min(spacings) if spacings else radius / MAX_VOXELS_PER_RADIUS
        sizes = [round_up_to_nice_number(min_size)]
        while True:
            next_size = round_up_to_nice_number(1.5 * sizes[-1])
            if next_size > radius / MIN_VOXELS_PER_RADIUS:
                return tuple(sizes)
            sizes.append(next_size)
