"""A unit normal toward free space for every point: the scan's own if it is consistent, or an estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfn3d.data.scan import Scan
from mfn3d.pointcloud.conflicts import find_thin_sheets, measure_conflict_fraction
from mfn3d.pointcloud.orientation import Orientation, orient_surfels
from mfn3d.pointcloud.report import NormalMode, NormalReport
from mfn3d.pointcloud.signs import solve_signs
from mfn3d.pointcloud.surfels import Surfels
from mfn3d.pointcloud.tangents import STRIDES, estimate_tangents, smooth_rough_normals
from mfn3d.pointcloud.thin_solids import find_back_faces
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.vectors import dot_rows

MIN_VIEW_COSINE = 0.3  # above it, the error of a normal cannot change which side faces the sensor
MAX_CONTRADICTED_FRACTION = 0.1  # of given normals that may face away from their sensor, or from the guide
MAX_LOCAL_CONFLICT_FRACTION = 0.05  # wrong signs at 0.3% of the points, scattered, give this fraction
MIN_PATCH_FRACTION = 0.05  # of the given normals; an estimate itself differs from correct normals by less
CERTAIN_WEIGHT = 40.0  # of a given normal or a frontal view; a surfel's neighbor weights sum to about 25
GUIDE_WEIGHT = 2.0  # per surfel: it orients whole sheets, and neighbors still correct the guide's errors
MAX_UNCONSTRAINED_FRACTION = 0.001  # of surfels without evidence nearby; more need a sensor hypothesis


class _Evidence(NamedTuple):
    """What the input says about the normals of N points. A zero vector means unknown."""

    given: np.ndarray  # float32 [N, 3]
    is_given: np.ndarray  # bool [N]
    view_directions: np.ndarray | None  # float32 [N, 3], toward each point's sensor
    guide_directions: np.ndarray | None  # float32 [N, 3], the normals found for a subsample of the whole scan


def compute_oriented_normals(
    scan: Scan,
    neighbors: Neighbors,
    guide: Scan | None = None,
    *,
    mode: NormalMode = "auto",
    is_closed: bool = False,
) -> tuple[np.ndarray, NormalReport]:
    """Return unit normals float32 [N, 3] for a cleaned scan, and a report of their origin.

    A region of a large scan takes its side from `guide`, an oriented subsample of its points. `mode` is the
    `--normals` option. `is_closed` is whether the user expects a closed surface.
    """
    if mode == "flip":
        if guide is not None and guide.normals is not None:
            guide = replace(guide, normals=-guide.normals)
        normals, report = compute_oriented_normals(scan, neighbors, guide, is_closed=is_closed)
        return -normals, replace(report, is_reversed=True)

    given = scan.normals
    if given is None or mode == "estimate":
        given = np.zeros((len(scan), 3), np.float32)
    is_given = dot_rows(given, given) > 0
    evidence = _Evidence(
        given, is_given, _compute_view_directions(scan), _compute_guide_directions(scan, guide)
    )
    conflict_fraction = 0.0 if mode == "keep" else _measure_conflicts(scan.points, evidence)
    if conflict_fraction:
        normals, report = _estimate_normals(scan, neighbors, evidence, is_trusted=False, is_closed=is_closed)
        # Few conflicts mean either a seam, whose repair flips a large patch, or local defects of a good scan.
        flipped_fraction = report.flipped_count / is_given.sum()
        if conflict_fraction > MAX_LOCAL_CONFLICT_FRACTION or flipped_fraction > MIN_PATCH_FRACTION:
            return normals, report
    if is_given.all():
        return given, NormalReport("given")
    return _estimate_normals(scan, neighbors, evidence, is_trusted=True, is_closed=is_closed)


def _estimate_normals(
    scan: Scan, neighbors: Neighbors, evidence: _Evidence, *, is_trusted: bool, is_closed: bool
) -> tuple[np.ndarray, NormalReport]:
    """Estimate the missing directions, and orient every normal except given ones that are trusted."""
    given, is_given, view_directions, guide_directions = evidence
    tangents = estimate_tangents(scan.points, neighbors)
    planes = tangents.planes
    planes.heights[is_given] *= dot_rows(planes.normals[is_given], given[is_given])
    planes.normals[is_given] = given[is_given]
    # A scan with a known up axis is a scene, where noisy sheets are terrain and walls, not thin plates.
    is_solid_expected = is_closed and scan.placement.up is None
    may_have_two_faces = ~is_given & (tangents.is_layered | (is_solid_expected & (tangents.strides > 1)))
    surfels = Surfels(scan.points, neighbors, tangents, may_have_two_faces)

    cosines = np.zeros(len(scan), np.float32)  # with a direction that is known to point into free space
    if view_directions is not None:
        cosines = dot_rows(planes.normals, view_directions)
    cosines[is_given & is_trusted] = 1
    biases = CERTAIN_WEIGHT * cosines[surfels.indices]
    if guide_directions is not None:
        biases += _compute_guide_biases(surfels, guide_directions)

    graph = surfels.build_graph()
    is_unconstrained = ~(biases != 0)[surfels.neighbors.indices].any(1)
    if guide_directions is None and is_unconstrained.mean() > MAX_UNCONSTRAINED_FRACTION:
        given_signs = is_given[surfels.indices].astype(np.float32)
        orientation = orient_surfels(surfels, graph, biases, given_signs, scan.placement, is_closed)
    else:
        description = "" if view_directions is None else "facing the scanner"
        orientation = Orientation(solve_signs(graph, biases), np.zeros(len(surfels)), description)

    signs, nearest_surfels = surfels.transfer_signs(orientation.signs)
    is_rod_joint = tangents.is_rod_joint & ~is_given
    signs[is_rod_joint] = np.copysign(1, planes.heights[is_rod_joint])
    if not is_trusted:
        signs[find_thin_sheets(scan.points, given, neighbors.indices)] = 1
    signs = np.where(abs(cosines) > MIN_VIEW_COSINE, np.sign(cosines), signs)
    normals = planes.normals * signs[:, None]
    smooth_rough_normals(normals, planes, neighbors, ~is_given)
    if orientation.back_exposures.any():
        back_exposures = may_have_two_faces * orientation.back_exposures[nearest_surfels]
        normals[find_back_faces(planes.heights * signs, back_exposures, tangents.strides > STRIDES[0])] *= -1
    return normals, NormalReport(
        source="given" if is_given.any() else "estimated",
        flipped_count=int((signs[is_given] < 0).sum()),
        estimated_count=int((~is_given).sum()),
        hypothesis=orientation.description,
        is_close=orientation.is_close,
    )


def _compute_view_directions(scan: Scan) -> np.ndarray | None:
    """Return unit vectors [N, 3] from each point to its sensor, zero where that is unknown."""
    if scan.viewpoints is None or not np.isfinite(scan.viewpoints).any():
        return None
    offsets = np.nan_to_num(scan.viewpoints - scan.points, posinf=0, neginf=0)
    return (offsets / np.sqrt(dot_rows(offsets, offsets)).clip(1e-30)[:, None]).astype(np.float32)


def _compute_guide_directions(scan: Scan, guide: Scan | None) -> np.ndarray | None:
    """Return an array [N, 3] with the guide's normals at the points that it contains, and zero elsewhere."""
    if guide is None or guide.normals is None:
        return None
    directions = np.zeros((len(scan), 3), np.float32)
    directions[PointTree(scan.points).find_nearest(guide.points, 1)[1][:, 0]] = guide.normals
    return directions


def _compute_guide_biases(surfels: Surfels, guide_directions: np.ndarray) -> np.ndarray:
    """Return biases [M] toward `guide_directions` [N, 3], whose total is independent of the guide's size."""
    indices = np.flatnonzero(guide_directions.any(1))
    nearest = np.searchsorted(surfels.indices, indices).clip(max=len(surfels) - 1)  # adjacent in Morton order
    cosines = dot_rows(surfels.normals[nearest], guide_directions[indices])
    return GUIDE_WEIGHT * np.bincount(nearest, cosines, len(surfels)) * len(surfels) / max(len(indices), 1)


def _measure_conflicts(points: np.ndarray, evidence: _Evidence) -> float:
    """Return the fraction of given normals that other evidence contradicts, or 0 if it is negligible."""
    given, is_given, view_directions, guide_directions = evidence
    for directions in (view_directions, guide_directions):
        if directions is not None:
            cosines = dot_rows(given, directions)
            fraction = (cosines < -MIN_VIEW_COSINE).sum() / max(int(np.count_nonzero(cosines)), 1)
            if fraction > MAX_CONTRADICTED_FRACTION:
                return float(fraction)
    if not is_given.all():
        points, given = points[is_given], given[is_given]
    return measure_conflict_fraction(points, given)
