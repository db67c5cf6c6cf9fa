"""Read scans from files, or convert them from other libraries' objects."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.data.color import map_intensities_to_gray
from mfn3d.data.scan import Scan
from mfn3d.io.crs import resembles_degrees
from mfn3d.io.formats import is_table, read_chunks, read_geometry
from mfn3d.io.in_memory import attach_attributes, convert_object
from mfn3d.io.merging import concatenate_geometry, merge_geometry
from mfn3d.io.meshes.sampling import sample_surfaces
from mfn3d.io.parsed_geometry import ParsedGeometry, compute_finite_bounds
from mfn3d.io.pointclouds.column_roles import ColumnNames
from mfn3d.io.read_errors import file_error_context

SAMPLE_POINT_COUNT = 10_000  # per file: enough for stable intensity percentiles
# Stricter than for tables, since `--columns` cannot override the test in other formats.
MIN_DEGREES_ASPECT_RATIO = 1000


def read_scan(path: PathLike, columns: ColumnNames = None) -> Scan:
    """Read the points of a file in stored order, including non-finite rows. A mesh gives its vertices."""
    geometry = read_geometry(Path(path), columns)
    with file_error_context(Path(path)):
        if geometry.in_degrees:
            raise _make_degrees_error(is_table(Path(path)))
    return geometry.scan


def read_scene(paths: PathLike | Sequence[PathLike], seed: int = 0, columns: ColumnNames = None) -> Scan:
    """Read files as one cloud to fit: meshes are sampled, and intensity replaces missing colors."""
    file_paths = as_paths(paths)
    if not file_paths:
        raise InputError("No scan was given. Name at least one file.")
    check_columns_apply(file_paths, columns)
    files = [_extract_file_surface_points(read_geometry(path, columns), path, seed) for path in file_paths]
    return _merge_files(files, file_paths, reference_count=len(files))


def read_scene_chunks(paths: list[Path], seed: int, columns: ColumnNames = None) -> Iterator[Scan]:
    """Read the same points as `read_scene`, one chunk of one file at a time.

    Each chunk is merged with a subsample of every file, so that all chunks get the same coordinate system,
    attributes and intensity scale.
    """
    check_columns_apply(paths, columns)
    subsamples = []
    for path in paths:
        first_chunk = _extract_file_surface_points(next(read_chunks(path, columns)), path, seed)
        point_count = len(first_chunk.scan)
        subsamples.append(first_chunk.take(np.arange(0, point_count, point_count // SAMPLE_POINT_COUNT + 1)))
    subsample_point_count = sum(len(subsample.scan) for subsample in subsamples)
    for path in paths:
        for chunk in read_chunks(path, columns):
            if len(chunk.scan):
                files = [*subsamples, _extract_file_surface_points(chunk, path, seed)]
                merged = _merge_files(files, [*paths, path], reference_count=len(subsamples))
                yield merged.take(slice(subsample_point_count, None))


def as_paths(source: Any) -> list[Path] | None:
    """Convert a path or a non-empty sequence of paths to a list. Return None for anything else."""
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [Path(item) for item in items]
    return None


def as_scan(
    source: Any, normals: Any = None, colors: Any = None, seed: int = 0, columns: ColumnNames = None
) -> Scan:
    """Convert paths, a Scan, points [N, 3], or an Open3D or trimesh cloud or mesh to a Scan.

    `normals` and `colors`, each [N, 3], replace those of the source. Colors are 0 to 1, or 0 to 255.
    """
    paths = as_paths(source)
    check_columns_apply(paths or [], columns)
    if isinstance(source, Scan):
        scan = source
    elif paths:
        scan = read_scene(paths, seed, columns)
    else:
        geometry = convert_object(source)
        if geometry.surfaces and (normals is not None or colors is not None):
            raise InputError("A mesh has its own normals and colors. Omit them, or pass its vertices.")
        scan = _extract_surface_points(geometry, seed).scan
    return attach_attributes(scan, normals, colors)


def check_columns_apply(paths: Sequence[Path], columns: ColumnNames) -> None:
    """Refuse `columns` if no input is a table, since it would have no effect."""
    if columns is not None and not any(map(is_table, paths)):
        raise InputError(
            "--columns applies only to text tables and .npy files, and no input is one. Omit it."
        )


def describe_scan(path: PathLike, columns: ColumnNames = None) -> dict[str, Any]:
    """Summarize a scan or mesh file, with JSON-serializable values."""
    summary: dict[str, Any] = {"kind": "scan", "format": Path(path).suffix[1:].lower()}
    summary |= {"points": 0, "invalid_points": 0, "faces": 0}
    summary |= {"normals": False, "colors": False, "intensity": False}
    corners = np.empty((0, 3))
    viewpoints: set[bytes] = set()
    for chunk in read_chunks(Path(path), columns):
        scan = chunk.scan
        finite_count = int(np.isfinite(scan.points).all(axis=1).sum())
        summary["kind"] = "mesh" if chunk.surfaces else "scan"
        summary["points"] += finite_count
        summary["invalid_points"] += len(scan) - finite_count
        summary["faces"] += sum(len(surface.faces) for surface in chunk.surfaces)
        summary["normals"] |= scan.normals is not None
        summary["colors"] |= scan.colors is not None or any(surface.is_colored for surface in chunk.surfaces)
        summary["intensity"] |= chunk.intensity is not None
        chunk_bounds = compute_finite_bounds(scan.points)
        if chunk_bounds is not None:
            corners = np.vstack([corners, chunk_bounds])
        viewpoints |= _find_distinct_viewpoints(scan)
    bounds = compute_finite_bounds(corners)
    return summary | {
        "stations": len(viewpoints),
        "bounds": None if bounds is None else bounds.tolist(),
        "up": scan.placement.up,
        "metres_per_unit": scan.placement.metres_per_unit,
        "crs": scan.placement.crs,
    }


def _find_distinct_viewpoints(scan: Scan) -> set[bytes]:
    if scan.viewpoints is None:
        return set()
    known_viewpoints = scan.viewpoints[np.isfinite(scan.viewpoints[:, 0])]
    differs_from_previous = np.diff(known_viewpoints, axis=0, prepend=np.inf).any(axis=1)
    return {viewpoint.tobytes() for viewpoint in known_viewpoints[differs_from_previous]}


def _extract_file_surface_points(geometry: ParsedGeometry, path: Path, seed: int) -> ParsedGeometry:
    with file_error_context(path):
        scan = geometry.scan
        is_unchecked = not is_table(path) and scan.placement.metres_per_unit is None
        if geometry.in_degrees or (is_unchecked and resembles_degrees(scan.points, MIN_DEGREES_ASPECT_RATIO)):
            raise _make_degrees_error(is_table(path))
        return _extract_surface_points(geometry, seed)


def _make_degrees_error(is_table_file: bool) -> InputError:
    override = " If they are lengths, confirm that with --columns." if is_table_file else ""
    return InputError(
        "x and y are longitude and latitude, and degrees are not lengths. "
        f"Reproject the scan, to UTM for example, with PDAL or QGIS.{override}"
    )


def _extract_surface_points(geometry: ParsedGeometry, seed: int) -> ParsedGeometry:
    """Sample a mesh, or drop the points of a cloud that its file marks as noise."""
    if not len(geometry.scan):
        raise InputError("there are no points in it. Export the scan again.")
    if geometry.surfaces:
        with np.errstate(all="ignore"):
            samples = sample_surfaces(geometry.surfaces, seed)
        return concatenate_geometry([ParsedGeometry(scan) for scan in samples], geometry.scan.placement)
    if geometry.usable is None or geometry.usable.all():
        return geometry
    return geometry.take(geometry.usable)


def _merge_files(files: list[ParsedGeometry], paths: list[Path], reference_count: int) -> Scan:
    """Merge files into one scan. The first `reference_count` of them set the intensity scale."""
    # Files of one format are assumed to come from one scanner, so they share an intensity scale.
    suffixes = [path.suffix.lower() for path in paths]
    files = list(files)
    for suffix in set(suffixes):
        intensities = {
            index: file.intensity
            for index, file in enumerate(files)
            if suffixes[index] == suffix and file.scan.colors is None and file.intensity is not None
        }
        if not intensities:
            continue
        group_reference_count = sum(index < reference_count for index in intensities)
        gray_colors = map_intensities_to_gray(list(intensities.values()), group_reference_count)
        for index, colors in zip(intensities, gray_colors, strict=True):
            files[index] = ParsedGeometry(replace(files[index].scan, colors=colors))
    with np.errstate(invalid="ignore"):
        return merge_geometry(files, paths)
