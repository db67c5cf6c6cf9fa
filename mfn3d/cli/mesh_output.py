"""Validation and export of the mesh, for `fit-sdf` and `mesh`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mfn3d.cli.terminal import Summary
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress
from mfn3d.data.camera import Camera
from mfn3d.data.mesh import Mesh
from mfn3d.io.meshes.files import check_mesh_format, save_mesh
from mfn3d.io.meshes.textures import list_texture_files

MAX_SAMPLE_POINT_COUNT = 10_000  # enough to estimate the bounds for validation
# Voxels along the diagonal. Outside this range, --voxel is almost certainly in the wrong unit.
MIN_VOXEL_COUNT = 4
MAX_VOXEL_COUNT = 1e6
SUGGESTED_VOXEL_COUNT = 500


def list_mesh_outputs(output: Path, texture_size: int | None) -> list[Path]:
    """The mesh file and its side files. Raises an InputError if the format is unsuitable."""
    check_mesh_format(output)
    return [output, *list_texture_files(output)] if texture_size else [output]


def estimate_bounds(points: np.ndarray, crop_box: np.ndarray | None) -> np.ndarray:
    """Outlier-robust bounds [2, 3] of points [N, 3], clipped to `crop_box`."""
    sample = points[:: len(points) // MAX_SAMPLE_POINT_COUNT + 1]
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    bounds = np.quantile(sample, [0.01, 0.99], axis=0) if len(sample) else np.zeros((2, 3))
    return bounds if crop_box is None else bounds.clip(*crop_box)


def check_voxel_size(voxel_size: float | None, bounds: np.ndarray) -> None:
    diagonal = math.dist(*bounds)
    if voxel_size and diagonal and not MIN_VOXEL_COUNT <= diagonal / voxel_size <= MAX_VOXEL_COUNT:
        raise InputError(
            f"--voxel {voxel_size:g} is out of range for a scan with a diagonal of {diagonal:.3g} units. "
            f"Try {diagonal / SUGGESTED_VOXEL_COUNT:.1g}, or omit the option."
        )


def write_mesh(
    mesh: Mesh, original_face_count: int, output: Path, progress: Progress, cameras: Sequence[Camera] = ()
) -> Summary:
    """Save `mesh` and return its summary. `original_face_count` is the count before decimation."""
    progress("Writing", 0)
    save_mesh(mesh, output, cameras)
    return {
        "vertices": len(mesh.vertices),
        "faces": len(mesh.faces),
        "simplified_from": original_face_count if original_face_count > len(mesh.faces) else None,
        "texture": mesh.texture and len(mesh.texture.image),
        "mesh": str(output),
    }
