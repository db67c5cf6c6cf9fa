"""Conversion of files and models to scene items. Only a model imports torch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.axes import compute_gltf_from_scan
from mfn3d.data.color import map_intensities_to_gray
from mfn3d.data.scan import Scan
from mfn3d.io import ply
from mfn3d.io.formats import read_geometry
from mfn3d.io.meshes.files import restore_scan_frame
from mfn3d.io.meshes.sampling import MeshPrimitive, sample_texels
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.viewer.scene.geometry import Geometry, select_random_subset
from mfn3d.viewer.scene.items import SceneItem

if TYPE_CHECKING:
    from mfn3d.radiance.field import RadianceField
    from mfn3d.sdf.field import DistanceField

MAX_POINT_COUNT = 5_000_000  # displayed per scan: already several per pixel
MAX_COORDINATE = 1e30  # some exporters write a larger value to mean "missing"


def read_item(path: Path, device: str = "auto", columns: str | None = None) -> SceneItem:
    """Read a model, a mesh or a scan."""
    if path.suffix.lower() == ".mfn3d":
        from mfn3d.models import load_field

        return create_model_item(path, load_field(path, device))
    parsed = read_geometry(path, columns)
    if parsed.in_degrees:
        raise InputError(f"{path}: x and y are longitude and latitude. Reproject it, with PDAL or QGIS.")
    stored_placement = restore_scan_frame(path, np.empty((0, 3)))[1]
    has_gltf_axes = path.suffix.lower() in (".glb", ".gltf") and not stored_placement
    item = SceneItem(
        path, stored_placement or parsed.scan.placement, has_gltf_axes=has_gltf_axes, columns=columns
    )
    if parsed.surfaces:
        scan_from_file = (
            np.linalg.inv(compute_gltf_from_scan(stored_placement)) if stored_placement else np.eye(3)
        )
        confidence = _read_confidence(path)
        for primitive in parsed.surfaces:
            mesh = convert_primitive(primitive, confidence)
            if mesh.faces is not None and len(mesh.faces):
                item.meshes += (mesh.apply_transform(scan_from_file),)
    else:
        item.cloud = _convert_cloud(parsed)
    if not (item.meshes or item.cloud):
        raise InputError(f"{path}: there are no finite points in it. Export it again.")
    return item


def create_model_item(
    path: Path, model: "DistanceField | RadianceField", is_preview: bool = False
) -> SceneItem:
    """The item for `model`. The cloud of a distance field is the subsample of its scan that it stores."""
    from mfn3d.radiance.field import RadianceField

    if isinstance(model, RadianceField):
        return SceneItem(path, model.placement, radiance_field=model, is_preview=is_preview)
    samples = model.model.samples
    scan = Scan(model.model.frame.to_input(samples.points), samples.normals, samples.colors)
    cloud = _convert_cloud(ParsedGeometry(scan))
    distance_field = None if is_preview else model
    return SceneItem(path, model.placement, cloud, distance_field=distance_field, is_preview=is_preview)


def convert_primitive(primitive: MeshPrimitive, confidence: np.ndarray | None = None) -> Geometry:
    """The triangles of `primitive`, except those with an invalid vertex."""
    points, faces, uv = primitive.vertices, primitive.faces, primitive.uv
    colors = primitive.vertex_colors
    if primitive.texture is not None and uv is not None:  # wireframes and exports need vertex colors
        colors = np.zeros(points.shape, np.uint8)
        colors[faces.ravel()] = sample_texels(primitive.texture, uv.reshape(-1, 2), primitive.wrap_modes)
    elif colors is None and primitive.face_colors is not None:
        colors = np.zeros(points.shape, np.uint8)
        colors[faces] = primitive.face_colors[:, None]

    is_valid = _has_valid_coordinates(points)
    if not is_valid.all():
        is_valid_face = is_valid[faces].all(1)
        faces = faces[is_valid_face]
        uv = None if uv is None else uv[is_valid_face]
        points = np.where(is_valid[:, None], points, points[is_valid.argmax()])
    return Geometry(
        points, faces.astype(np.int32), colors, confidence=confidence, uv=uv, texture=primitive.texture
    )


def _convert_cloud(parsed: ParsedGeometry) -> Geometry | None:
    """Up to about MAX_POINT_COUNT valid points of `parsed`, or None if it has none."""
    is_valid = _has_valid_coordinates(parsed.scan.points)
    if parsed.usable is not None:
        is_valid &= parsed.usable
    indices = np.flatnonzero(is_valid)
    if not len(indices):
        return None
    indices = indices[select_random_subset(len(indices), MAX_POINT_COUNT)]
    scan = parsed.scan.take(indices)
    if scan.colors is None and parsed.intensity is not None:
        scan = replace(scan, colors=map_intensities_to_gray([parsed.intensity[indices]])[0])
    normals = None if scan.normals is None else np.nan_to_num(scan.normals, posinf=0, neginf=0)
    has_normals = normals is not None and normals.any()
    return Geometry(scan.points, colors=scan.colors, input_normals=normals if has_normals else None)


def _has_valid_coordinates(points: np.ndarray) -> np.ndarray:
    x, y, z = abs(points.T) < MAX_COORDINATE
    return x & y & z


def _read_confidence(path: Path) -> np.ndarray | None:
    """The per-vertex `confidence` property that `save_mesh` adds to a PLY file."""
    if path.suffix.lower() != ".ply":
        return None
    with path.open("rb") as file:
        properties = ply.read_header(file).elements["vertex"].properties
    if not any(column.name == "confidence" for column in properties):
        return None
    return ply.read_elements(path).elements["vertex"].scalars.get("confidence")
