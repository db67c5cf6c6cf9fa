"""Writing GLB files: Y up, meters, linear colors, and a distant origin in the node's translation."""

import io
import json
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_blocks
from mfn3d.data.axes import compute_gltf_from_scan
from mfn3d.data.box import compute_bounds
from mfn3d.data.camera import Camera
from mfn3d.data.color import linear_from_srgb
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import Mesh
from mfn3d.io.meshes.gltf.document import CHUNK_HEADER, CLAMP_TO_EDGE, FLOAT, GLB_HEADER, UNSIGNED_INT
from mfn3d.io.meshes.textures import write_png

ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER = 34962, 34963
MAX_GLB_BYTES = 2**32 - 1
MAX_ORIGIN_DISTANCE = 4  # in diagonals: a mesh any farther away would lose more than two bits of float32
DEFAULT_BASE_COLOR = 0.6  # linear gray, since white would hide the shading
NEAR_PLANE, FAR_PLANE = 1e-3, 1e3  # in diagonals


def write_glb(file: BinaryIO, mesh: Mesh, cameras: Sequence[Camera] = ()) -> None:
    """No normals are written, so viewers use flat shading, which keeps creases sharp."""
    mesh = mesh.split_texture_seams()
    gltf_from_scan = compute_gltf_from_scan(mesh.placement)  # it only permutes and scales axes
    low, high = np.sort(compute_bounds(mesh.vertices) @ gltf_from_scan.T, axis=0)
    diagonal = float(np.linalg.norm(high - low))
    origin = ((low + high) / 2).astype(np.float32).astype(np.float64)  # importers hold it as float32
    if np.linalg.norm(origin) <= MAX_ORIGIN_DISTANCE * diagonal:
        origin = np.zeros(3)
    arrays = {"indices": mesh.faces.reshape(-1), "POSITION": mesh.vertices}
    if mesh.texture is not None:
        arrays["TEXCOORD_0"] = mesh.texture.uv
    elif mesh.colors is not None:
        arrays["COLOR_0"] = mesh.colors
    encoders: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "indices": lambda indices: indices.astype("<u4"),
        "POSITION": lambda vertices: (vertices @ gltf_from_scan.T - origin).astype("<f4"),
        "TEXCOORD_0": lambda uv: (uv * [1, -1] + [0, 1]).astype("<f4"),  # glTF's v increases downward
        "COLOR_0": lambda colors: linear_from_srgb(colors).astype("<f4"),
    }

    document = _create_document(arrays, origin, mesh.placement)
    position_accessor = document["accessors"][1]
    position_accessor["min"] = (low - origin).astype(np.float32).tolist()
    position_accessor["max"] = (high - origin).astype(np.float32).tolist()
    image_bytes = b"" if mesh.texture is None else _add_texture(document, mesh.texture.image)
    for camera in cameras:
        _add_camera(document, camera, gltf_from_scan, diagonal)

    _write_headers(file, document)
    for name, array in arrays.items():
        file.writelines(encoders[name](array[block]).tobytes() for block in iterate_blocks(array))
    file.write(image_bytes)


def _write_headers(file: BinaryIO, document: dict[str, Any]) -> None:
    """Write everything that precedes the binary chunk's data."""
    json_bytes = json.dumps(document, separators=(",", ":")).encode()
    json_bytes += b" " * (-len(json_bytes) % 4)
    buffer_size = document["buffers"][0]["byteLength"]
    file_size = GLB_HEADER.size + 2 * CHUNK_HEADER.size + len(json_bytes) + buffer_size
    if file_size > MAX_GLB_BYTES:
        raise InputError("The mesh exceeds the 4 GB limit of a .glb. Use .ply, or fewer --faces.")
    file.write(GLB_HEADER.pack(b"glTF", 2, file_size))
    file.write(CHUNK_HEADER.pack(len(json_bytes), b"JSON") + json_bytes)
    file.write(CHUNK_HEADER.pack(buffer_size, b"BIN\0"))


def _create_document(
    arrays: dict[str, np.ndarray], origin: np.ndarray, coordinate_system: CoordinateSystem
) -> dict[str, Any]:
    buffer_views, accessors, byte_offset = [], [], 0
    for index, (name, array) in enumerate(arrays.items()):
        if name == "indices":
            target, component_type, element_type = ELEMENT_ARRAY_BUFFER, UNSIGNED_INT, "SCALAR"
        else:
            target, component_type, element_type = ARRAY_BUFFER, FLOAT, f"VEC{array.shape[1]}"
        byte_length = 4 * array.size
        buffer_views.append(
            {"buffer": 0, "byteOffset": byte_offset, "byteLength": byte_length, "target": target}
        )
        accessors.append(
            {"bufferView": index, "componentType": component_type, "type": element_type, "count": len(array)}
        )
        byte_offset += byte_length
    attributes = {name: index for index, name in enumerate(arrays) if name != "indices"}
    gray = 1.0 if arrays.keys() & {"COLOR_0", "TEXCOORD_0"} else DEFAULT_BASE_COLOR
    matte = {"baseColorFactor": [gray, gray, gray, 1.0], "metallicFactor": 0.0, "roughnessFactor": 0.9}
    extras = {
        "mfn3d_placement": {
            "up": coordinate_system.up,
            "metres_per_unit": coordinate_system.metres_per_unit,
            "crs": coordinate_system.crs,
        },
        "gltf_from_scan": compute_gltf_from_scan(coordinate_system).tolist(),
    }
    node: dict[str, Any] = {"name": "surface", "mesh": 0}
    if origin.any():
        node["translation"] = origin.tolist()
    return {
        "asset": {"version": "2.0", "generator": "mfn3d", "extras": extras},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [node],
        "meshes": [
            {"name": "surface", "primitives": [{"attributes": attributes, "indices": 0, "material": 0}]}
        ],
        "materials": [{"name": "scan", "pbrMetallicRoughness": matte, "doubleSided": True}],
        "accessors": accessors,
        "bufferViews": buffer_views,
        "buffers": [{"byteLength": byte_offset}],
    }


def _add_texture(document: dict[str, Any], image: np.ndarray) -> bytes:
    """Give the material a base color texture, and return the bytes that must follow the arrays."""
    png = io.BytesIO()
    write_png(png, image)
    buffer, buffer_views = document["buffers"][0], document["bufferViews"]
    document["images"] = [{"name": "scan", "bufferView": len(buffer_views), "mimeType": "image/png"}]
    document["samplers"] = [{"wrapS": CLAMP_TO_EDGE, "wrapT": CLAMP_TO_EDGE}]
    document["textures"] = [{"source": 0, "sampler": 0}]
    document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = {"index": 0}
    buffer_views.append({"buffer": 0, "byteOffset": buffer["byteLength"], "byteLength": png.tell()})
    png.write(bytes(-png.tell() % 4))
    buffer["byteLength"] += png.tell()
    return png.getvalue()


def _add_camera(
    document: dict[str, Any], camera: Camera, gltf_from_scan: np.ndarray, diagonal: float
) -> None:
    """glTF's cameras share our axes, but have no distortion and a centered principal point.

    So the true size, focal lengths and principal point go in the extras, in pixels.
    """
    (width, height), (fx, fy) = camera.size, camera.focal
    pose = np.eye(4)
    pose[:3] = gltf_from_scan @ camera.world_from_camera[:3]
    left_vectors, _, right_vectors = np.linalg.svd(pose[:3, :3])
    pose[:3, :3] = left_vectors @ right_vectors  # a camera's node may be neither sheared nor scaled
    perspective = {
        "yfov": 2 * np.arctan(height / 2 / fy),
        "aspectRatio": (width / fx) / (height / fy),
        "znear": NEAR_PLANE * diagonal,
        "zfar": FAR_PLANE * diagonal,
    }
    intrinsics = {"size": camera.size, "focal": camera.focal, "centre": camera.centre}
    extras = {key: [float(value) for value in pair] for key, pair in intrinsics.items()}
    index = len(document.setdefault("cameras", []))
    name = f"camera-{index:03}"
    document["cameras"].append(
        {"name": name, "type": "perspective", "perspective": perspective, "extras": extras}
    )
    document["scenes"][0]["nodes"].append(len(document["nodes"]))
    document["nodes"].append({"name": name, "camera": index, "matrix": pose.T.ravel().tolist()})
