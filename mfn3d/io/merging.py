"""Merge several stations or files into one cloud."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.axes import get_y_up_rotation
from mfn3d.data.color import NEUTRAL_GRAY
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.io.crs import are_crs_equivalent
from mfn3d.io.parsed_geometry import ParsedGeometry, transform_geometry


def concatenate_optional(
    arrays: Sequence[np.ndarray | None], counts: Sequence[int], fill_value: float
) -> np.ndarray | None:
    """Concatenate `arrays`, with `counts[i]` rows of `fill_value` where `arrays[i]` is None.

    Return None if every array is None.
    """
    template = next((array for array in arrays if array is not None), None)
    if template is None or len(arrays) == 1:
        return template
    fill_row = np.full(template.shape[1:], fill_value, template.dtype)
    filled_arrays = [
        np.broadcast_to(fill_row, (count, *fill_row.shape)) if array is None else array
        for array, count in zip(arrays, counts, strict=True)
    ]
    return np.concatenate(filled_arrays)


def concatenate_geometry(
    parts: Sequence[ParsedGeometry], coordinate_system: CoordinateSystem
) -> ParsedGeometry:
    """Concatenate the points and attributes of `parts`, which are all in `coordinate_system`."""
    scans = [part.scan for part in parts]
    counts = [len(scan) for scan in scans]
    points = concatenate_optional([scan.points for scan in scans], counts, np.nan)
    scan = Scan(
        np.empty((0, 3)) if points is None else points,
        concatenate_optional([scan.normals for scan in scans], counts, 0),
        concatenate_optional([scan.colors for scan in scans], counts, NEUTRAL_GRAY),
        concatenate_optional([scan.viewpoints for scan in scans], counts, np.nan),
        coordinate_system,
    )
    intensity = concatenate_optional([part.intensity for part in parts], counts, np.nan)
    return ParsedGeometry(scan, intensity)


def merge_geometry(files: Sequence[ParsedGeometry], paths: Sequence[Path]) -> Scan:
    """Convert `files` to the first up axis and unit that any of them states, and concatenate them.

    A file that states neither is not converted. `paths` name the files in error messages.
    """
    systems = [file.scan.placement for file in files]
    path_by_crs = {system.crs: path for system, path in zip(systems, paths, strict=True) if system.crs}
    for first_crs, second_crs in combinations(path_by_crs, 2):
        if not are_crs_equivalent(first_crs, second_crs):
            raise InputError(
                f"{path_by_crs[first_crs]} and {path_by_crs[second_crs]} have different coordinate reference "
                "systems. Reproject them into one, with PDAL or QGIS for example."
            )
    systems.sort(key=lambda system: system.crs is None)  # a CRS is valid only in its own units
    target = CoordinateSystem(
        up=next((system.up for system in systems if system.up), None),
        metres_per_unit=next((system.metres_per_unit for system in systems if system.metres_per_unit), None),
        crs=next(iter(path_by_crs), None),
    )
    return concatenate_geometry([_convert_axes_and_units(file, target) for file in files], target).scan


def _convert_axes_and_units(file: ParsedGeometry, target: CoordinateSystem) -> ParsedGeometry:
    source = file.scan.placement
    target_from_source = np.eye(3)
    if source.up and target.up:
        target_from_source = get_y_up_rotation(target.up).T @ get_y_up_rotation(source.up)
    if source.metres_per_unit and target.metres_per_unit:
        target_from_source = target_from_source * (source.metres_per_unit / target.metres_per_unit)
    if np.array_equal(target_from_source, np.eye(3)):
        return file
    return transform_geometry(file, target_from_source, np.zeros(3))
