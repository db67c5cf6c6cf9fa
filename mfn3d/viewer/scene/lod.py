"""A low level of detail (LOD) for large scenes. It is displayed first, and while the camera moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfn3d.spatial.triangle_sampling import compute_area_vectors
from mfn3d.viewer.protocol import Layer
from mfn3d.viewer.scene.geometry import select_random_subset

# A primitive is a triangle or a point.
MIN_SOURCE_PRIMITIVE_COUNT = 1_000_000  # a smaller scene is interactive without an LOD
LOD_PRIMITIVE_COUNT = 150_000  # interactive even with a software renderer
FACES_PER_CELL_AREA = 2.8  # the faces that clustering leaves per squared cell size, over all orientations
AREA_SAMPLE_COUNT = 2000  # faces, from which a layer's area is estimated


def build_lod(layers: Sequence[Layer]) -> list[Layer]:
    """Simplified copies of `layers` of points and triangles, or an empty list if the scene is small."""
    primitive_count = sum(map(_count_primitives, layers))
    if primitive_count < MIN_SOURCE_PRIMITIVE_COUNT:
        return []
    cell_size = np.sqrt(FACES_PER_CELL_AREA * sum(map(_estimate_area, layers)) / LOD_PRIMITIVE_COUNT)
    lod_layers = []
    for layer in layers:
        if layer.indices is None:
            lod_layers.append(_subsample_points(layer, LOD_PRIMITIVE_COUNT / primitive_count))
        else:
            lod_layers.append(_cluster_vertices(layer, cell_size))
    return [layer for layer in lod_layers if _count_primitives(layer)]


def _count_primitives(layer: Layer) -> int:
    return len(layer.points if layer.indices is None else layer.indices)


def _estimate_area(layer: Layer) -> float:
    if layer.indices is None:
        return 0
    stride = len(layer.indices) // AREA_SAMPLE_COUNT + 1
    areas = np.linalg.norm(compute_area_vectors(layer.points, layer.indices[::stride]), axis=1) / 2
    return float(areas.mean()) * len(layer.indices)


def _subsample_points(layer: Layer, fraction: float) -> Layer:
    selection = select_random_subset(len(layer.points), int(fraction * len(layer.points)))
    spacing = layer.point_spacing / fraction**0.5
    return replace(
        layer, points=layer.points[selection], colors=layer.colors[selection], point_spacing=spacing
    )


def _cluster_vertices(layer: Layer, cell_size: float) -> Layer:
    """Merge the vertices in each cell of a grid, and drop the faces that become degenerate."""
    assert layer.indices is not None
    if layer.texture is not None or not cell_size:  # merging across UV seams would corrupt a texture
        return layer
    x, y, z = np.floor(layer.points / np.float32(cell_size)).astype(np.int64).T
    cell_keys = (x << 42) + (y << 21) + z
    _, representatives, clusters = np.unique(cell_keys, return_index=True, return_inverse=True)
    faces = clusters.astype(np.int32)[layer.indices]
    a, b, c = faces.T
    faces = faces[(a != b) & (b != c) & (c != a)]
    return replace(
        layer, points=layer.points[representatives], colors=layer.colors[representatives], indices=faces
    )
