"""Reducing a raw scan to unique, finite surface points with valid normals."""

from dataclasses import replace

import numpy as np

from mfn3d.core.errors import DegenerateScanError
from mfn3d.data.scan import Scan
from mfn3d.pointcloud.outliers import find_outliers
from mfn3d.pointcloud.planes import fit_planes
from mfn3d.pointcloud.quantization import dither_rounded_coordinates
from mfn3d.spatial.morton import COINCIDENT_DEPTH, sort_morton
from mfn3d.spatial.neighbors import Neighbors, PointTree, select_neighbors
from mfn3d.spatial.vectors import dot_rows

MIN_POINT_COUNT = 32  # two neighborhoods
MAX_COORDINATE = 1e15  # the Earth in micrometers is 1e13; larger values are no-return sentinels
MIN_EXTENT = 1e-12  # smaller than an atom in meters; squared distances still fit in float32
MIN_ASPECT_RATIO = 1e-5  # width over length; rounding a line to six digits gives about 1e-6
MAX_ORIGIN_COPIES = 16  # above any vertex valence, so more copies of (0, 0, 0) are missing returns
SUBSAMPLE_SIZE = 2000  # points used for statistics of the whole scan
VALIDATION_NEIGHBOR_COUNT = 48  # enough to fit a plane in heavy noise
MAX_PLANE_RELIEF = 0.02  # height over extent, below which a scan is one noisy plane
MIN_CONSTANT_COSINE = 0.985  # 10° between a constant normal and nearly all fitted ones
MIN_MEDIAN_COSINE = 0.8  # between given and fitted normals: 0.5 by chance, over 0.95 in real scans


def clean_scan(
    scan: Scan, crop: np.ndarray | None = None, *, keep_normals: bool = False
) -> tuple[Scan, Neighbors, dict[str, int]]:
    """Drop invalid points, duplicates, outliers, and points outside the box `crop` [2, 3].

    Returns the remaining points in Morton order, with normals that are unit length or zero (unknown);
    their 16 nearest neighbors; and the nonzero counts of dropped points, by reason. Placeholder normals are
    discarded, unless `keep_normals` is set.
    """
    scan, dropped = select_usable_points(scan, crop)
    count = len(scan)
    scan = replace(scan, points=dither_rounded_coordinates(scan.points))
    scan = _remove_duplicates(scan)
    dropped["duplicates"] = count - len(scan)
    _check_is_surface(scan.points, dropped)

    tree = PointTree(scan.points)
    neighbors = tree.find_neighbors(scan.points)
    normals = _normalize(scan.normals)
    if normals is not None and not keep_normals and _are_placeholders(normals, tree):
        normals = None
    scan = replace(scan, normals=normals)
    is_outlier = find_outliers(scan.points, neighbors)
    dropped["strays"] = int(is_outlier.sum())
    if dropped["strays"]:
        kept = np.flatnonzero(~is_outlier)
        _check_is_surface(scan.points[kept], dropped)
        scan = scan.take(kept)
        neighbors = select_neighbors(neighbors, kept, scan.points)
    return scan, neighbors, {reason: count for reason, count in dropped.items() if count}


def select_usable_points(scan: Scan, crop: np.ndarray | None) -> tuple[Scan, dict[str, int]]:
    """Return the valid points within `crop` [2, 3], and the counts of dropped points by reason."""
    scan = replace(scan, points=np.ascontiguousarray(scan.points, np.float64))
    x, y, z = np.abs(scan.points).T
    magnitudes = np.maximum(np.maximum(x, y), z)
    is_finite = np.isfinite(magnitudes)
    is_huge, is_origin = is_finite & (magnitudes > MAX_COORDINATE), magnitudes == 0
    if is_huge.sum() > is_finite.sum() / 2:
        raise DegenerateScanError(
            f"Most coordinates are beyond {MAX_COORDINATE:.0e}, so the scan is corrupt or has wrong units. "
            "Export it again."
        )
    masks = {
        "not finite": ~is_finite,
        "out of range": is_huge,
        "at the origin": is_origin & (is_origin.sum() > MAX_ORIGIN_COPIES),
    }
    is_unusable = np.logical_or.reduce(list(masks.values()))
    if crop is not None:
        masks["outside the crop"] = ~is_unusable & ((scan.points < crop[0]) | (scan.points > crop[1])).any(1)
        is_unusable |= masks["outside the crop"]
    dropped = {reason: int(mask.sum()) for reason, mask in masks.items()}
    return scan.take(~is_unusable) if is_unusable.any() else scan, dropped


def _remove_duplicates(scan: Scan) -> Scan:
    """Return unique points in Morton order. Attributes, not input order, select among duplicates."""
    order, depths = sort_morton(scan.points)
    is_first = np.ones(len(order), bool)
    is_first[1:] = depths != COINCIDENT_DEPTH
    attributes = [table for table in (scan.viewpoints, scan.colors, scan.normals) if table is not None]
    if attributes and not is_first.all():
        copies = np.flatnonzero(~is_first | ~np.roll(is_first, -1))
        # The last keys have priority, so a nonzero normal precedes a zero one.
        keys = [key for table in attributes for key in table[order[copies]].T]
        keys.append(~attributes[-1][order[copies]].any(1))
        order[copies] = order[copies[np.lexsort([*keys, np.cumsum(is_first)[copies]])]]
    return scan.take(order[is_first])


def check_point_count(remaining: int, dropped: dict[str, int]) -> None:
    """Raise DegenerateScanError, listing the `dropped` counts, if `remaining` is too small for a surface."""
    if remaining < MIN_POINT_COUNT:
        details = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        remedy = "Widen the crop" if dropped.get("outside the crop") else "Export the scan with more points"
        raise DegenerateScanError(
            f"The scan has {remaining} usable points{f' (dropped: {details})' if details else ''}, "
            f"and a surface needs at least {MIN_POINT_COUNT}. {remedy}."
        )


def _check_is_surface(points: np.ndarray, dropped: dict[str, int]) -> None:
    check_point_count(len(points), dropped)
    subsample = points[:: len(points) // SUBSAMPLE_SIZE + 1]
    offsets = subsample - np.median(subsample, axis=0)
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    if np.median(distances) < MIN_EXTENT:
        raise DegenerateScanError(
            f"The scan is less than {MIN_EXTENT:.0e} across. Export it in smaller units."
        )
    # Clamp the offsets, or one distant outlier would make any scan look collinear.
    offsets /= np.maximum(distances, np.median(distances))
    length, width, _ = np.linalg.svd(offsets - offsets.mean(0), compute_uv=False)
    if width < MIN_ASPECT_RATIO * length:
        raise DegenerateScanError(
            "The points all lie on a line, not a surface. Check the x, y and z columns."
        )


def _normalize(normals: np.ndarray | None) -> np.ndarray | None:
    """Return `normals` [N, 3] at unit length, or zero where they are invalid; None if all are invalid."""
    if normals is None:
        return None
    lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals, dtype=np.float64))
    is_valid = np.isfinite(lengths) & (lengths > 0)
    if not is_valid.any():
        return None
    with np.errstate(invalid="ignore"):
        normals = (normals / lengths[:, None]).astype(np.float32)
    normals[~is_valid] = 0
    return normals


def _are_placeholders(normals: np.ndarray, tree: PointTree) -> bool:
    """Return whether `normals` [N, 3] are unrelated to the surface through the points of `tree`."""
    indices = np.flatnonzero(np.einsum("ij,ij->i", normals, normals))
    indices = indices[:: len(indices) // SUBSAMPLE_SIZE + 1]
    points, normals = tree.points[indices], normals[indices]
    _, nearest = tree.find_nearest(points, min(VALIDATION_NEIGHBOR_COUNT, len(tree.points)))
    planes = fit_planes(points, tree.points, nearest)
    cosines = abs(dot_rows(planes.normals, normals))
    if len(indices) >= MIN_POINT_COUNT and (normals == normals[0]).all():
        # A constant normal is valid for one noisy plane, or for several planes perpendicular to it.
        offsets = points - np.median(points, axis=0)
        relief = np.quantile(abs(offsets @ normals[0]), 0.95)
        extent = np.quantile(np.linalg.norm(offsets, axis=1), 0.95)
        return bool(relief >= MAX_PLANE_RELIEF * extent and np.quantile(cosines, 0.02) < MIN_CONSTANT_COSINE)
    cosines = cosines[planes.roughness < 0.5]
    return bool(len(cosines) > len(indices) / 4 and np.median(cosines) < MIN_MEDIAN_COSINE)
