"""From a scan to the samples that either recipe fits. None of this imports torch."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.data.coordinate_system import METERS_PER_UNIT, Axis, CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.pointcloud.cleaning import clean_scan
from mfn3d.pointcloud.clustering import WeightedCloud
from mfn3d.pointcloud.consolidation import consolidate_cloud
from mfn3d.pointcloud.noise import estimate_noise_and_spacing
from mfn3d.pointcloud.normals import compute_oriented_normals
from mfn3d.pointcloud.sparse_surfaces import correct_sparse_normals
from mfn3d.pointcloud.up_axis import find_up_axis
from mfn3d.sdf.limbs import correct_limb_normals
from mfn3d.sdf.options import FitOptions
from mfn3d.sdf.report import FitReport
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import Neighbors

MIN_NOISY_FRACTION = 0.2  # a scan with fewer noisy points than this needs no consolidation


class PreparedScan(NamedTuple):
    scan: Scan  # cleaned, with unit normals and an up axis
    neighbors: Neighbors
    dropped_counts: dict[str, int]
    normals_description: str
    up_description: str
    context_count: int = 0  # of the points, that lie outside the crop

    def create_report(self, samples: Samples) -> FitReport:
        """The report on this scan, given its `samples` in the input's frame."""
        return FitReport(
            point_count=len(self.scan) - self.context_count,
            dropped_counts=self.dropped_counts,
            normals_description=self.normals_description,
            up_description=self.up_description,
            spacing=float(np.median(samples.spacing)),
            noise=float(np.median(samples.noise)),
        )


def prepare_scan(
    scan: Scan, options: FitOptions, progress: Progress, guide: Scan | None = None, is_subsample: bool = False
) -> PreparedScan:
    """Clean the scan, and estimate its normals and its up axis.

    For a region of a scan, `guide` is a subsample of that region which was prepared with the whole scan.
    """
    progress("Cleaning", 0)
    system = _override_coordinate_system(scan.placement, options)
    scan = replace(scan, placement=guide.placement if guide else system)
    scan, neighbors, dropped_counts = clean_scan(
        scan, options.box, keep_normals=options.normal_mode == "keep"
    )

    progress("Normals", 0)
    normals, normals_report = compute_oriented_normals(
        scan, neighbors, guide, mode=options.normal_mode, is_closed=options.surface == "closed"
    )
    if scan.normals is None:
        normals = correct_sparse_normals(scan.points, normals, neighbors)
        normals = correct_limb_normals(scan.points, normals, neighbors)
    up_axis, up_source = _choose_up_axis(scan, normals, options.up)
    return PreparedScan(
        replace(scan, normals=normals, placement=replace(system, up=up_axis)),
        neighbors,
        dropped_counts,
        normals_report.format(with_counts=not is_subsample),
        f"{up_axis} ({up_source})",
    )


def create_samples(prepared: PreparedScan, options: FitOptions) -> tuple[Samples, Neighbors]:
    """The samples to fit, still in the input's frame, and their neighbors.

    The tiled recipe consolidates a noisy scan. The paper's recipe fits the points as they are.
    """
    scan, neighbors = prepared.scan, prepared.neighbors
    assert scan.normals is not None
    noise, spacing = estimate_noise_and_spacing(scan.points, scan.normals, neighbors)
    samples = Samples(scan.points, scan.normals, spacing, noise, spacing, scan.colors)
    if options.paper:
        return samples, neighbors
    weights, values = np.ones(len(scan), np.float32), np.zeros(len(scan), np.float32)
    if samples.is_noisy.mean() < MIN_NOISY_FRACTION:
        return replace(samples, weights=weights, values=values), neighbors

    colors = np.empty((len(scan), 0), np.float32) if scan.colors is None else scan.colors.astype(np.float32)
    cloud = WeightedCloud(scan.points, scan.normals, weights, noise, spacing, values, colors)
    cloud, neighbors = consolidate_cloud(cloud, neighbors)
    samples = Samples(
        points=cloud.points,
        normals=cloud.normals,
        spacing=cloud.spacing,
        noise=cloud.noise,
        mesh_cell_sizes=cloud.spacing,
        colors=None if scan.colors is None else cloud.colors.round().astype(np.uint8),
        weights=cloud.weights,
        values=cloud.distances,
    )
    return samples, neighbors


def _override_coordinate_system(system: CoordinateSystem, options: FitOptions) -> CoordinateSystem:
    if options.up != "auto":
        system = replace(system, up=options.up)
    return replace(system, metres_per_unit=METERS_PER_UNIT[options.units]) if options.units else system


def _choose_up_axis(scan: Scan, normals: np.ndarray, option: Axis | Literal["auto"]) -> tuple[Axis, str]:
    """The up axis, and a description of its source."""
    if option != "auto":
        return option, "as asked"
    if scan.placement.up:
        return scan.placement.up, "from the format"
    axis = find_up_axis(scan.points, normals)
    return (axis, "from the floor") if axis else ("z", "assumed")
