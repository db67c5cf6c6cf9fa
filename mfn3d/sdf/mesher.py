"""Finished meshes of a distance field: extracted in memory or in regions, decimated, colored and textured."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.box import compute_box_distances
from mfn3d.data.mesh import DEFAULT_MAX_FACES, Mesh, check_texture
from mfn3d.execution.resources import Resources
from mfn3d.meshing.clipping import Triangles
from mfn3d.meshing.decimation import decimate_mesh
from mfn3d.meshing.projection import compute_vertex_normals
from mfn3d.meshing.texturing import bake_texture
from mfn3d.sdf.colors import interpolate_colors
from mfn3d.sdf.extraction.zero_set import check_mesh_request, extract_zero_set, make_empty_mesh_error
from mfn3d.sdf.model import SdfModel
from mfn3d.sdf.regions.mesh import RegionMesher
from mfn3d.sdf.tiled.network import TiledNetwork


class FieldMesher:
    """`device` is where the regions of a large model are evaluated."""

    def __init__(self, model: SdfModel, resources: Resources, device: str) -> None:
        self._model, self._resources, self._device = model, resources, device

    @cached_property
    def default_triangles(self) -> Triangles:
        """The mesh with default options, in the unit cube. That of a model in regions is decimated."""
        box = self._intersect_crops(None)
        if not self._region_mesher:
            return self._extract_triangles(None, box)
        mesh, _ = self._region_mesher.extract_mesh(None, box, DEFAULT_MAX_FACES, ignore_progress)
        return self._model.frame.to_unit(mesh.vertices), mesh.faces

    def extract_mesh(
        self,
        voxel: float | None,
        max_faces: int | None,
        crop: np.ndarray | None,
        texture_size: int | None,
        progress: Progress,
    ) -> tuple[Mesh, int]:
        """The mesh in the input's frame, and its face count before decimation."""
        if not (voxel is None or 0 < voxel < np.inf) or not (max_faces is None or max_faces > 0):
            raise InputError(f"voxel and faces must be above zero, or None, not {voxel} and {max_faces}.")
        check_texture(texture_size, self._model.samples.colors)
        progress("Meshing", 0)
        frame = self._model.frame
        cell_size, box = voxel and voxel / frame.side, self._intersect_crops(crop)
        if self._region_mesher:
            mesh, face_count = self._region_mesher.extract_mesh(cell_size, box, max_faces, progress)
        else:
            is_default = voxel is None and crop is None
            vertices, faces = (
                self.default_triangles if is_default else self._extract_triangles(cell_size, box)
            )
            mesh, face_count = Mesh(frame.to_input(vertices), faces.copy()), len(faces)

        if max_faces and len(mesh.faces) > max_faces:
            progress("Simplifying", 0)
            vertices, faces, _ = decimate_mesh(mesh.vertices, mesh.faces, max_faces)
            mesh = Mesh(vertices, faces)
        if mesh.confidence is None:
            normals = compute_vertex_normals(mesh.vertices, mesh.faces)
            colors, confidence = self._interpolate_colors(mesh.vertices, normals)
            mesh = replace(mesh, colors=colors, confidence=confidence)
        if texture_size:
            texture = bake_texture(
                mesh.vertices, mesh.faces, texture_size, self._interpolate_colors, progress
            )
            mesh = replace(mesh, texture=texture)
        return replace(mesh, placement=self._model.coordinate_system), face_count

    @cached_property
    def _region_mesher(self) -> RegionMesher | None:
        model = self._model
        if isinstance(model.network, TiledNetwork) and self._resources.requires_regions(len(model.samples)):
            return RegionMesher(
                model.network, model.samples, model.frame, model.exterior_sign, self._resources, self._device
            )
        return None

    def _intersect_crops(self, box: np.ndarray | None) -> np.ndarray | None:
        """The intersection of `box` with the crop of the fit, in the unit cube."""
        fit_crop = self._model.crop
        if fit_crop is not None:
            box = fit_crop if box is None else box.clip(*fit_crop)
        return None if box is None else self._model.frame.to_unit(box)

    def _extract_triangles(self, cell_size: float | None, box: np.ndarray | None) -> Triangles:
        model, spacing = self._model, self._model.samples.spacing
        if box is not None:
            spacing = spacing[compute_box_distances(model.samples.points, box) == 0]
        check_mesh_request(len(spacing) > 0, float(np.square(spacing, dtype=float).sum()), cell_size)
        vertices, faces = extract_zero_set(
            model.network.evaluate, model.samples, model.exterior_sign, cell_size, box
        )
        if not len(faces):
            raise make_empty_mesh_error(cell_size is not None or box is not None)
        return vertices, faces

    def _interpolate_colors(
        self, points: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray]:
        unit_points = self._model.frame.to_unit(points)
        if self._region_mesher:
            return self._region_mesher.interpolate_colors(unit_points, normals)
        return interpolate_colors(self._model.samples, unit_points, normals)
