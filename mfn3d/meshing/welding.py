"""Splitting a mesh into submeshes, and welding them together again.

A submesh lists its seam vertices first. Those are the vertices that it shares with other submeshes.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mfn3d.core.memory_map import Columns
from mfn3d.spatial.neighbors import PointTree

# A fraction of the distance to the nearest other seam vertex. Copies of a vertex differ only by rounding.
WELD_TOLERANCE = 0.25


def extract_submesh(
    faces: np.ndarray, face_mask: np.ndarray, vertex_count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The submesh in `face_mask` [F], as its vertices' indices, its faces and its seam vertex count."""
    is_used_inside = np.zeros(vertex_count, bool)
    is_used_inside[faces[face_mask]] = True
    is_used_outside = np.zeros(vertex_count, bool)
    is_used_outside[faces[~face_mask]] = True
    seam_indices = np.flatnonzero(is_used_inside & is_used_outside)
    vertex_indices = np.concatenate([seam_indices, np.flatnonzero(is_used_inside & ~is_used_outside)])
    new_indices = np.empty(vertex_count, np.int32)
    new_indices[vertex_indices] = np.arange(len(vertex_indices))
    return vertex_indices, new_indices[faces[face_mask]], len(seam_indices)


def weld_submeshes(submeshes: Iterable[tuple[Columns, int]]) -> Iterator[Columns]:
    """Convert each pair of a submesh and its seam vertex count to the next chunk of one welded mesh.

    `faces` gets global indices. `vertices` and the other columns lose the vertices of earlier chunks.
    """
    known_seam = np.empty((0, 3))
    known_indices = np.empty(0, np.int32)
    vertex_count = 0
    for submesh, seam_count in submeshes:
        seam = submesh["vertices"][:seam_count]
        global_indices = np.full(len(submesh["vertices"]), -1, np.int32)
        if len(known_seam) and seam_count > 1:
            distances, nearest = PointTree(known_seam).find_nearest(seam, 1)
            spacings = PointTree(seam).find_nearest(seam, 2)[0][:, 1]
            is_duplicate = distances[:, 0] <= WELD_TOLERANCE * spacings
            global_indices[:seam_count] = np.where(is_duplicate, known_indices[nearest[:, 0]], -1)
        is_new = global_indices < 0
        new_count = int(is_new.sum())
        global_indices[is_new] = vertex_count + np.arange(new_count)
        vertex_count += new_count

        new_seam_indices = np.flatnonzero(is_new[:seam_count])
        known_seam = np.concatenate([known_seam, seam[new_seam_indices]])
        known_indices = np.concatenate([known_indices, global_indices[new_seam_indices]])
        vertex_columns = {name: column[is_new] for name, column in submesh.items() if name != "faces"}
        yield vertex_columns | {"faces": global_indices[submesh["faces"]]}
