"""Reads a .glb that `mfn3d` wrote, into the frame of its model.

Blender's own importer takes twice as long, and rounds georeferenced coordinates before they can be shifted.
"""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .affine import create_affine, transform_points
from .command import UserError

FILE_HEADER_BYTES = 12
CHUNK_HEADER_BYTES = 8
BLENDER_FROM_GLTF = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True)
class PinholeCamera:
    """A camera's pose, and its intrinsics as (x, y) pairs in pixels."""

    model_from_camera: np.ndarray  # [4, 4]
    image_size: tuple[int, int]
    focal_length: tuple[float, float]
    principal_point: tuple[float, float]


@dataclass(frozen=True)
class Surface:
    vertices: np.ndarray  # float64 [V, 3]
    faces: np.ndarray  # int32 [F, 3]
    colors: np.ndarray | None  # float32 [V, 3], linear
    uv: np.ndarray | None  # [F, 3, 2], with v upward
    texture_png: bytes | None
    upright_from_model: np.ndarray  # [4, 4], to Z up and meters
    cameras: list[PinholeCamera]


class GlbFile:
    """The JSON document of a .glb, and views into its binary chunk."""

    def __init__(self, path: Path) -> None:
        data = memoryview(path.read_bytes())
        (json_length,) = struct.unpack_from("<I", data, FILE_HEADER_BYTES)
        json_start = FILE_HEADER_BYTES + CHUNK_HEADER_BYTES
        json_end = json_start + json_length
        self.document = json.loads(bytes(data[json_start:json_end]))
        self._binary_chunk = data[json_end + CHUNK_HEADER_BYTES :]

    def get_buffer_view(self, index: int) -> memoryview:
        view = self.document["bufferViews"][index]
        return self._binary_chunk[view["byteOffset"] : view["byteOffset"] + view["byteLength"]]

    def read_accessor(self, index: int, dtype: str) -> np.ndarray:
        """Return the accessor's values as [count, components]."""
        accessor = self.document["accessors"][index]
        values = np.frombuffer(self.get_buffer_view(accessor["bufferView"]), dtype)
        return values.reshape(accessor["count"], -1)


def read_surface(path: Path) -> Surface:
    glb = GlbFile(path)
    document = glb.document
    if "gltf_from_scan" not in document["asset"]["extras"]:
        raise UserError("This mfn3d program is older than the extension. Upgrade it.")
    gltf_from_model = np.array(document["asset"]["extras"]["gltf_from_scan"])
    model_from_gltf = create_affine(np.linalg.inv(gltf_from_model))

    primitive = document["meshes"][0]["primitives"][0]
    faces = glb.read_accessor(primitive["indices"], "<i4").reshape(-1, 3)
    attributes = {name: glb.read_accessor(index, "<f4") for name, index in primitive["attributes"].items()}
    positions = attributes["POSITION"]
    uv = texture_png = None
    if "images" in document:
        vertex_uv = attributes["TEXCOORD_0"] * [1, -1] + [0, 1]  # glTF's v points down
        uv = vertex_uv[faces]
        texture_png = bytes(glb.get_buffer_view(document["images"][0]["bufferView"]))
        positions, faces = _weld_vertices(positions, faces)

    mesh_node, *camera_nodes = document["nodes"]
    gltf_from_node = create_affine(translation=mesh_node.get("translation", 0))
    return Surface(
        vertices=transform_points(positions, model_from_gltf @ gltf_from_node),
        faces=faces,
        colors=attributes.get("COLOR_0"),
        uv=uv,
        texture_png=texture_png,
        upright_from_model=create_affine(BLENDER_FROM_GLTF @ gltf_from_model),
        cameras=[_read_camera(document, node, model_from_gltf) for node in camera_nodes],
    )


def _weld_vertices(positions: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge equal `positions`, float32 [V, 3]. glTF splits vertices at UV seams, and Blender need not."""
    keys = positions.view("V12").ravel()  # the 12 bytes of each position
    _, first_indices, welded_indices = np.unique(keys, return_index=True, return_inverse=True)
    return positions[first_indices], welded_indices[faces]


def _read_camera(
    document: dict[str, Any], node: dict[str, Any], model_from_gltf: np.ndarray
) -> PinholeCamera:
    gltf_from_camera = np.reshape(node["matrix"], (4, 4)).T  # stored in column-major order
    intrinsics = document["cameras"][node["camera"]]["extras"]
    return PinholeCamera(
        model_from_camera=model_from_gltf @ gltf_from_camera,
        image_size=tuple(intrinsics["size"]),
        focal_length=tuple(intrinsics["focal"]),
        principal_point=tuple(intrinsics["centre"]),
    )
