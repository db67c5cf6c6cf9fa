"""Arrays, tensors and the geometry of Open3D and trimesh, recognized without importing any of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.color import quantize_colors
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import Mesh
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.sampling import MeshPrimitive
from mfn3d.io.parsed_geometry import ParsedGeometry


def convert_object(source: Any) -> ParsedGeometry:
    """The points of a cloud, or the vertices and triangles of a mesh."""
    if isinstance(source, Mesh):
        geometry = _create_geometry(source.vertices, None, source.colors, source.faces)
        return replace(geometry, scan=replace(geometry.scan, placement=source.placement))
    if hasattr(source, "metadata") and (hasattr(source, "vertices") or hasattr(source, "graph")):
        from mfn3d.io.meshes.trimesh_conversion import convert_trimesh

        return convert_trimesh(source, get_coordinate_system(source))
    if hasattr(source, "to_legacy"):  # Open3D's tensor geometry
        source = source.to_legacy()
    if hasattr(source, "has_triangles"):
        colors = source.vertex_colors if source.has_vertex_colors() else None
        return _create_geometry(source.vertices, None, colors, np.asarray(source.triangles))
    if hasattr(source, "has_points"):
        normals = source.normals if source.has_normals() else None
        return _create_geometry(source.points, normals, source.colors if source.has_colors() else None)
    return _create_geometry(source, None, None)


def get_coordinate_system(geometry: Any) -> CoordinateSystem:
    """What `to_trimesh` left in a trimesh object's metadata, as a dict because trimesh exports it as JSON."""
    return CoordinateSystem(**geometry.metadata.get("placement", {}))


def attach_attributes(scan: Scan, normals: Any, colors: Any) -> Scan:
    """The scan with those of `normals` and `colors` that are not None."""
    if normals is not None:
        scan = replace(scan, normals=_convert_to_table(normals, "normals", len(scan)).astype(np.float32))
    if colors is not None:
        rgb = _convert_to_table(colors, "colors", len(scan), widths=(3, 4))[:, :3]
        scan = replace(scan, colors=quantize_colors(rgb))
    return scan


def _create_geometry(
    points: Any, normals: Any, colors: Any, faces: np.ndarray | None = None
) -> ParsedGeometry:
    positions = np.array(_convert_to_table(points, "points"), np.float64, order="C")
    scan = attach_attributes(Scan(positions), normals, colors)
    if not len(scan):
        raise InputError("There are no points. Pass an array of shape [N, 3].")
    if faces is None or not len(faces):
        return ParsedGeometry(scan)
    return ParsedGeometry(scan, surfaces=(MeshPrimitive(scan.points, faces, vertex_colors=scan.colors),))


def _convert_to_table(
    values: Any, name: str, row_count: int | None = None, widths: tuple[int, ...] = (3,)
) -> np.ndarray:
    if hasattr(values, "detach"):  # torch, whose bfloat16 NumPy may lack
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    elif hasattr(values, "cpu"):  # Open3D
        values = values.cpu().numpy()
    requirement = f"`{name}` must be numbers of shape [{'N' if row_count is None else row_count}, 3]"
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{requirement}, but its rows differ in length.") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{requirement}, not {type(values).__name__} of {array.dtype}.")
    if array.ndim != 2 or array.shape[1] not in widths or row_count not in (None, len(array)):
        raise InputError(f"{requirement}, not {list(array.shape)}.")
    return array
