"""Meshing a large field region by region.

Every region builds the same octree near its box, from the same field, and keeps the faces whose centroids lie
in the box. Adjacent submeshes therefore have identical boundary vertices, and welding them leaves no seam.
"""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mfn3d.backend.devices import choose_device
from mfn3d.core.memory_map import Columns, iterate_blocks, release_mapped_pages, subsample_rows, take_rows
from mfn3d.core.progress import Progress
from mfn3d.data.box import expand_box, is_within
from mfn3d.data.mesh import Mesh
from mfn3d.execution.column_store import ColumnStore, PartMetadata
from mfn3d.execution.resources import Resources, Task
from mfn3d.meshing.decimation import decimate_mesh
from mfn3d.meshing.projection import compute_vertex_normals
from mfn3d.meshing.welding import extract_submesh, weld_submeshes
from mfn3d.sdf.colors import interpolate_colors
from mfn3d.sdf.extraction.resolution import Region
from mfn3d.sdf.extraction.zero_set import check_mesh_request, extract_zero_set, make_empty_mesh_error
from mfn3d.sdf.regions.boxes import SpatialRowIndex, partition_into_boxes
from mfn3d.sdf.regions.overview import Overview
from mfn3d.sdf.samples import Frame, Samples
from mfn3d.sdf.tiled.network import TiledNetwork

# Margins in overview cells. Nothing in a box depends on a sample or a fine tile beyond them.
MESH_MARGIN_CELLS = 6
COLOR_MARGIN_CELLS = 1
FACES_PER_POINT = 4  # that can be decimated in the memory that fitting one point takes
CHECKSUM_ROW_COUNT = 10_000  # rows whose checksum identifies a field
MAX_GLOBAL_DECIMATION_FACES = 8_000_000  # decimating the welded mesh uses only one core


class RegionMesher:
    """Extracts meshes from a tiled network and its samples, either of which may be memory-mapped."""

    def __init__(
        self,
        network: TiledNetwork,
        samples: Samples,
        frame: Frame,
        exterior_sign: int,
        resources: Resources,
        device: str,
    ) -> None:
        self._network = network
        self._frame = frame
        self._exterior_sign = exterior_sign
        self._resources = resources
        self._device = device
        self._sample_count = len(samples)
        self._region_size = resources.get_region_size(len(samples))
        self._overview = Overview(samples, self._region_size)
        self._tile_index = SpatialRowIndex(network.nodes, network.get_node_positions)
        is_coarse = [
            network.levels[block] <= self._overview.level for block in iterate_blocks(network.levels)
        ]
        self._coarse_tile_indices = np.flatnonzero(np.concatenate(is_coarse))
        checksums = _compute_checksums(network.to_columns()) + _compute_checksums(samples.to_columns())
        self._cache_key = (frame, exterior_sign, self._region_size, checksums)

    def extract_mesh(
        self, voxel_size: float | None, crop: np.ndarray | None, max_faces: int | None, progress: Progress
    ) -> tuple[Mesh, int]:
        """A colored mesh in input coordinates, and its face count before decimation.

        The mesh may exceed `max_faces` if it is small enough for the caller to decimate in memory.
        `voxel_size` and `crop` are in unit-cube coordinates.
        """
        resources = self._resources
        cache_key: object = (self._cache_key, voxel_size, None if crop is None else crop.tolist())
        boxes = self._choose_boxes(voxel_size, crop)
        create_task = partial(self._create_meshing_task, voxel_size=voxel_size, crop=crop)
        submeshes = resources.run_stage("Meshing", cache_key, boxes, create_task, progress)
        face_count = sum(len(submesh["faces"]) for submesh in submeshes.get_parts())
        if not face_count:
            raise make_empty_mesh_error(voxel_size is not None or crop is not None)

        in_memory_face_limit = min(FACES_PER_POINT * resources.capacity, MAX_GLOBAL_DECIMATION_FACES)
        face_limit = max(max_faces or face_count, in_memory_face_limit)
        if face_count > face_limit:
            cache_key = (cache_key, face_limit)
            submeshes = self._decimate_submeshes(submeshes, face_limit / face_count, cache_key, progress)

        welded = resources.open_store("welded", cache_key)
        for index, submesh in enumerate(weld_submeshes(_iterate_submeshes(submeshes))):
            if index >= len(welded):
                welded.append(submesh, {})
        columns: dict[str, Any] = welded.to_columns()
        return Mesh(**columns), face_count

    def interpolate_colors(
        self, points: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """`interpolate_colors`, with the samples of only one region in memory at a time."""
        overview = self._overview
        colors = None if overview.samples.colors is None else np.empty((len(points), 3), np.uint8)
        confidence = np.empty(len(points), np.float32)
        for box in partition_into_boxes(overview.subsample.points, self._sample_count / self._region_size):
            indices = np.flatnonzero(is_within(points, box))
            if not len(indices):
                continue
            occupied_box = box.clip(points[indices].min(0), points[indices].max(0))
            support_box = expand_box(occupied_box, COLOR_MARGIN_CELLS * overview.cell_size)
            samples = overview.load_region_with_context(support_box)
            region_colors, confidence[indices] = interpolate_colors(
                samples, points[indices], normals[indices]
            )
            if colors is not None and region_colors is not None:
                colors[indices] = region_colors
        return colors, confidence

    def _needs_only_overview(self, voxel_size: float | None) -> bool:
        return voxel_size is not None and voxel_size > self._overview.cell_size

    def _choose_boxes(self, voxel_size: float | None, crop: np.ndarray | None) -> list[np.ndarray]:
        """Validate the request, and partition space so that each region's mesh fits in memory."""
        subsample = self._overview.subsample
        is_kept = np.ones(len(subsample), bool) if crop is None else is_within(subsample.points, crop)
        area = np.square(subsample.spacing[is_kept], dtype=float).sum() * self._sample_count / len(subsample)
        check_mesh_request(crop is None or self._overview.has_samples_in(crop), area, voxel_size)
        vertex_count = max(is_kept.mean() * self._sample_count, area / voxel_size**2 if voxel_size else 0)
        box_count = 1 if self._needs_only_overview(voxel_size) else vertex_count / self._region_size
        return partition_into_boxes(subsample.points[is_kept], box_count)

    def _create_meshing_task(
        self, box: np.ndarray, voxel_size: float | None, crop: np.ndarray | None
    ) -> Task:
        overview = self._overview
        if self._needs_only_overview(voxel_size):
            support_box = np.zeros((2, 3))
        else:
            cropped_box = box if crop is None else box.clip(*crop)
            support_box = expand_box(cropped_box, MESH_MARGIN_CELLS * overview.cell_size)
        tiles = take_rows(self._network.to_columns(), self._find_tile_indices(support_box))
        return partial(
            _mesh_region,
            network=TiledNetwork.from_columns(self._network.basis_network, tiles, self._network.background),
            samples=overview.load_region_with_context(support_box),
            frame=self._frame,
            exterior_sign=self._exterior_sign,
            voxel_size=voxel_size,
            crop=crop,
            region=Region(box, overview.samples, overview.cell_size),
            device=self._device,
        )

    def _find_tile_indices(self, box: np.ndarray) -> np.ndarray:
        """The indices of all coarse tiles, and then of the fine tiles in `box`."""
        indices = self._tile_index.find_rows(box)
        is_coarse = np.isin(indices, self._coarse_tile_indices, kind="table")
        return np.concatenate([self._coarse_tile_indices, indices[~is_coarse]])

    def _decimate_submeshes(
        self, submeshes: ColumnStore, face_fraction: float, cache_key: object, progress: Progress
    ) -> ColumnStore:
        parts, metadata = submeshes.get_parts(), submeshes.metadata

        def create_task(index: int) -> Task:
            return partial(_decimate_submesh, parts[index], metadata[index], face_fraction)

        return self._resources.run_stage("Simplifying", cache_key, range(len(parts)), create_task, progress)


def _compute_checksums(columns: Columns) -> list[int]:
    return [zlib.crc32(column.data) for column in subsample_rows(columns, CHECKSUM_ROW_COUNT).values()]


def _iterate_submeshes(submeshes: ColumnStore) -> Iterator[tuple[Columns, int]]:
    for submesh, metadata in zip(submeshes.get_parts(), submeshes.metadata, strict=True):
        yield submesh, metadata["seam_vertex_count"]
        release_mapped_pages()


def _mesh_region(
    network: TiledNetwork,
    samples: Samples,
    frame: Frame,
    exterior_sign: int,
    voxel_size: float | None,
    crop: np.ndarray | None,
    region: Region,
    device: str,
) -> tuple[Columns, PartMetadata]:
    """The colored submesh in `region.box`. Its first `seam_vertex_count` vertices lie on a seam."""
    network = network.to(choose_device(device))
    vertices, faces = extract_zero_set(network.evaluate, samples, exterior_sign, voxel_size, crop, region)
    normals = compute_vertex_normals(vertices, faces)
    centroids = (vertices[faces[:, 0]] + vertices[faces[:, 1]] + vertices[faces[:, 2]]) / 3
    indices, faces, seam_vertex_count = extract_submesh(
        faces, is_within(centroids, region.box), len(vertices)
    )
    colors, confidence = interpolate_colors(samples, vertices[indices], normals[indices])
    submesh = {
        "vertices": frame.to_input(vertices[indices]),
        "faces": faces,
        "confidence": confidence.astype(np.float32),
    }
    if colors is not None:
        submesh["colors"] = colors
    return submesh, {"seam_vertex_count": seam_vertex_count}


def _decimate_submesh(
    submesh: Columns, metadata: PartMetadata, face_fraction: float
) -> tuple[Columns, PartMetadata]:
    target_face_count = int(face_fraction * len(submesh["faces"]))
    vertices, faces, source_indices = decimate_mesh(
        submesh["vertices"], submesh["faces"], target_face_count, pinned_count=metadata["seam_vertex_count"]
    )
    attributes = {name: column[source_indices] for name, column in submesh.items() if name != "faces"}
    release_mapped_pages()
    return attributes | {"vertices": vertices, "faces": faces}, metadata
