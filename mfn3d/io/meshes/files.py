"""Meshes to and from files, and to trimesh."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from mfn3d.core.atomic import PathLike, atomic_write
from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_blocks
from mfn3d.core.transaction import ensure_transaction
from mfn3d.data.axes import compute_gltf_from_scan
from mfn3d.data.box import compute_bounds
from mfn3d.data.camera import Camera
from mfn3d.data.color import NEUTRAL_GRAY
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import Mesh
from mfn3d.io import ply
from mfn3d.io.formats import MESH_SUFFIXES, read_geometry
from mfn3d.io.in_memory import get_coordinate_system
from mfn3d.io.merging import concatenate_optional
from mfn3d.io.meshes import textures
from mfn3d.io.meshes.gltf.document import read_coordinate_system, read_document
from mfn3d.io.meshes.gltf.writing import write_glb
from mfn3d.io.meshes.stl import write_stl
from mfn3d.io.read_errors import file_error_context
from mfn3d.io.text_numbers import write_rows

if TYPE_CHECKING:
    import trimesh

MAX_STL_ROUNDING = 1e-5  # of the diagonal; coarser rounding would rival the error of a good fit


def save_mesh(mesh: "Mesh | trimesh.Trimesh", path: PathLike, cameras: Sequence[Camera] = ()) -> None:
    """Write a .glb by glTF's conventions, or a .ply, .obj or .stl in the mesh's own axes and units.

    A .glb also carries the `cameras`. The other formats cannot hold them. A texture goes
    inside a .glb and beside an .obj; the other formats get vertex colors.
    """
    mesh = mesh if isinstance(mesh, Mesh) else _from_trimesh(mesh)
    if not len(mesh.faces):
        raise InputError(f"{path}: the mesh has no faces, so nothing was written. Check --crop and --voxel.")
    bounds = compute_bounds(mesh.vertices)
    if not np.isfinite(bounds).all():
        raise InputError(f"{path}: the mesh has vertices that are not finite. Remove them first.")
    check_mesh_format(path, bounds)
    writers = WRITERS | {
        ".glb": partial(write_glb, cameras=cameras),
        ".obj": partial(textures.write_textured_obj, path=Path(path)) if mesh.texture else _write_obj,
    }
    has_side_files = mesh.texture and Path(path).suffix.lower() == ".obj"
    side_files = textures.list_texture_files(Path(path)) if has_side_files else []
    with (
        ensure_transaction([path, *side_files]),
        atomic_write(path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        writers[Path(path).suffix.lower()](file, mesh)


def check_mesh_format(path: PathLike, bounds: np.ndarray | None = None) -> None:
    """Refuse an extension that cannot be written, or that cannot hold coordinates within `bounds` [2, 3]."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"{path}: meshes cannot be written as {suffix!r}. Use one of {', '.join(WRITERS)}.")
    if suffix == ".stl" and bounds is not None:
        low, high = np.asarray(bounds, np.float64)
        max_magnitude = np.abs([low, high]).max()
        step = np.spacing(np.float32(min(max_magnitude, np.finfo(np.float32).max / 2)))
        if step > MAX_STL_ROUNDING * np.linalg.norm(high - low):
            raise InputError(
                f"{path}: STL has single precision, which would round coordinates near {max_magnitude:,.0f} "
                f"to steps of {step:.2g}. Write .ply, .obj or .glb instead."
            )


def to_trimesh(mesh: Mesh) -> "trimesh.Trimesh":
    """The same vertices and faces, with all that `save_mesh` needs to write them as the command would."""
    import trimesh

    mesh = mesh.split_texture_seams()
    return trimesh.Trimesh(
        np.require(mesh.vertices, requirements="W"),  # a large mesh is on disk, and read-only
        mesh.faces,
        vertex_colors=None if mesh.texture else mesh.colors,
        visual=textures.to_trimesh_visual(mesh.texture) if mesh.texture else None,
        vertex_attributes={} if mesh.confidence is None else {"confidence": mesh.confidence},
        metadata={"placement": asdict(mesh.placement)},
        process=False,
    )


def read_mesh(path: PathLike) -> Mesh:
    """All the triangles of a file. A .glb from `save_mesh` comes back in the frame of its scan."""
    geometry = read_geometry(Path(path))
    surfaces = geometry.surfaces
    if not surfaces:
        raise InputError(f"{path}: it has points but no faces. Give a mesh.")
    vertex_counts = [len(surface.vertices) for surface in surfaces]
    offsets = np.cumsum([0, *vertex_counts[:-1]])
    faces = np.concatenate(
        [surface.faces + offset for surface, offset in zip(surfaces, offsets, strict=True)]
    )
    vertices = np.concatenate([surface.vertices for surface in surfaces])
    vertices, recorded_system = restore_scan_frame(path, vertices)
    colors = concatenate_optional(
        [surface.vertex_colors for surface in surfaces], vertex_counts, NEUTRAL_GRAY
    )
    return Mesh(
        vertices, faces.astype(np.int32), colors, placement=recorded_system or geometry.scan.placement
    )


def has_faces(path: PathLike) -> bool:
    """Whether a file is a mesh, as opposed to a cloud or something else."""
    path = Path(path)
    if path.suffix.lower() == ".ply":
        with file_error_context(path), path.open("rb") as file:
            faces = ply.read_header(file).elements.get("face")
        return faces is not None and faces.count > 0
    return path.suffix.lower() in MESH_SUFFIXES and bool(read_geometry(path).surfaces)


def restore_scan_frame(path: PathLike, points: np.ndarray) -> tuple[np.ndarray, CoordinateSystem | None]:
    """If `save_mesh` wrote this file as a .glb, transform its points [N, 3] back to the scan's frame."""
    if Path(path).suffix.lower() != ".glb":
        return points, None
    with file_error_context(Path(path)):
        coordinate_system = read_coordinate_system(read_document(Path(path)))
        if coordinate_system is not None:
            points = points @ np.linalg.inv(compute_gltf_from_scan(coordinate_system)).T
    return points, coordinate_system


def _from_trimesh(source: "trimesh.Trimesh") -> Mesh:
    if not hasattr(source, "faces"):
        raise InputError(f"A {type(source).__name__} cannot be saved as a mesh. Pass a trimesh.Trimesh.")
    mesh = Mesh(
        np.asarray(source.vertices), np.asarray(source.faces), placement=get_coordinate_system(source)
    )
    visual = source.visual
    if visual is not None and visual.defined:
        mesh = replace(mesh, texture=textures.from_trimesh_visual(visual, mesh.faces))
        visual = visual.to_color() if hasattr(visual, "to_color") else visual
        colors = np.broadcast_to(np.asarray(visual.vertex_colors)[..., :3], mesh.vertices.shape)
        mesh = replace(mesh, colors=colors)
    confidence = source.vertex_attributes.get("confidence")
    if confidence is not None and np.shape(confidence) == (len(mesh.vertices),):
        mesh = replace(mesh, confidence=np.asarray(confidence))
    return mesh


def _write_ply(file: BinaryIO, mesh: Mesh) -> None:
    columns = dict(zip("xyz", np.asarray(mesh.vertices, np.float64).T, strict=True))
    if mesh.colors is not None:
        columns |= zip(("red", "green", "blue"), mesh.colors.T, strict=True)
    if mesh.confidence is not None:
        columns["confidence"] = mesh.confidence.astype(np.float32, copy=False)
    ply.write_ply(file, columns, mesh.faces, ply.encode_coordinate_system(mesh.placement))


def _write_obj(file: BinaryIO, mesh: Mesh) -> None:
    # Fifteen digits hold survey coordinates to ten nanometers, and print much faster than seventeen.
    for block in iterate_blocks(mesh.vertices):
        if mesh.colors is None:
            write_rows(file, "v %.15g %.15g %.15g\n", mesh.vertices[block])
        else:
            write_rows(
                file, "v %.15g %.15g %.15g %.4f %.4f %.4f\n", mesh.vertices[block], mesh.colors[block] / 255
            )
    for block in iterate_blocks(mesh.faces):
        write_rows(file, "f %d %d %d\n", mesh.faces[block] + 1)


WRITERS: dict[str, Callable[[BinaryIO, Mesh], None]] = {
    ".glb": write_glb,
    ".ply": _write_ply,
    ".obj": _write_obj,
    ".stl": write_stl,
}
