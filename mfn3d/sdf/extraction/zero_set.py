"""The zero set of a fitted network as a mesh, in the unit cube."""

from dataclasses import replace

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.meshing.clipping import Triangles, cap_field, clip_mesh
from mfn3d.meshing.marching_cubes import run_marching_cubes
from mfn3d.meshing.octree import MAX_DEPTH, Field, build_octree, seal_octree_boundary
from mfn3d.meshing.projection import project_vertices
from mfn3d.sdf.extraction.resolution import Region, create_cell_sizing, get_longest_side
from mfn3d.sdf.extraction.stretching import StretchedBox
from mfn3d.sdf.extraction.trimming import remove_small_components, trim_mesh
from mfn3d.sdf.samples import Samples

OCTREE_SIDE = 1.2  # makes its cells wider than the tiles': a third fewer faces, for 2% more error
FACES_PER_VOXEL_AREA = 3  # on a surface with all orientations
MAX_FACE_COUNT = 60_000_000  # about 8 GB while meshing
MIN_SPACING_PER_VOXEL = 1 / 3  # a coarse mesh deviates from the samples, which trimming must tolerate


def extract_zero_set(
    field: Field,
    samples: Samples,
    exterior_sign: int,
    voxel: float | None = None,
    box: np.ndarray | None = None,
    region: Region | None = None,
) -> Triangles:
    """The mesh within `box` [2, 3], in cells of size `voxel`. `exterior_sign` is 0 for an open surface.

    Given a `region`, the mesh is valid only in and near the region's own box.
    """
    is_closed, octree_side = exterior_sign != 0, OCTREE_SIDE
    if voxel:
        samples = replace(samples, spacing=samples.spacing.clip(min=MIN_SPACING_PER_VOXEL * voxel))
        octree_side = voxel * 2 ** np.ceil(-np.log2(voxel))
    sizing = create_cell_sizing(samples, is_closed, voxel, box, region)
    stretched_box = None
    if is_closed and box is not None:
        stretched_box = StretchedBox(box, get_longest_side(samples, region))
        field = cap_field(stretched_box.wrap_field(field), stretched_box.box, exterior_sign)
        sizing = stretched_box.wrap_sizing(sizing)
    octree = build_octree(field, sizing, octree_side)
    if is_closed:
        seal_octree_boundary(octree, exterior_sign)
    vertices, faces = run_marching_cubes(octree)
    del octree
    if stretched_box:
        vertices = stretched_box.to_original(project_vertices(field, vertices, faces))
        return remove_small_components(vertices, faces, samples)
    if not is_closed:
        vertices, faces = trim_mesh(vertices, faces, samples)
    vertices, faces = remove_small_components(vertices, faces, samples)
    vertices = project_vertices(field, vertices, faces)
    if box is not None:
        for axis in range(3):
            vertices, faces = clip_mesh(vertices, faces, vertices[:, axis] - box[0, axis])
            vertices, faces = clip_mesh(vertices, faces, box[1, axis] - vertices[:, axis])
    return vertices, faces


def check_mesh_request(has_samples: bool, area: float, voxel: float | None) -> None:
    """Reject a crop that holds no sample, or a `voxel` that is too small for the `area` within it."""
    if not has_samples:
        raise InputError(
            "--crop holds none of the scan. Check it against the bounds that `mfn3d info` gives."
        )
    min_voxel = max(np.sqrt(FACES_PER_VOXEL_AREA * area / MAX_FACE_COUNT), 2.0 ** (1 - MAX_DEPTH))
    if voxel and voxel < min_voxel:
        factor = np.ceil(11 * min_voxel / voxel) / 10  # with a 10% margin, rounded up to one decimal
        raise InputError(
            f"--voxel is too small: a mesh may have about {MAX_FACE_COUNT:,} faces before it is simplified. "
            f"Make it {factor:,g} times as large, or use --crop."
        )


def make_empty_mesh_error(has_voxel_or_crop: bool) -> InputError:
    remedy = (
        "Use a smaller --voxel or a wider --crop." if has_voxel_or_crop else "The scan may be too sparse."
    )
    return InputError(f"The mesh is empty. {remedy}")
