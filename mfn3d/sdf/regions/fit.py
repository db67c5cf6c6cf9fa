"""Fitting a scan region by region.

Global properties are computed once, from a downsampled scan: the orientation, whether the surface is closed,
and the coarse levels. Each region loads a margin around its box, and keeps only the samples and tiles in the
box. Every tile is therefore solved once, and the windows blend tiles across a seam as they do elsewhere.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mfn3d.backend.devices import choose_device, describe_device
from mfn3d.core.memory_map import Columns, subsample_rows, take_rows
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.box import compute_box_distances, expand_box, is_within
from mfn3d.data.scan import Scan
from mfn3d.execution.column_store import PartMetadata
from mfn3d.execution.resources import Resources, Task
from mfn3d.sdf.extraction.resolution import assign_mesh_cell_sizes
from mfn3d.sdf.field import DistanceField
from mfn3d.sdf.model import SdfModel
from mfn3d.sdf.options import FitOptions
from mfn3d.sdf.plates.resampling import resample_plates
from mfn3d.sdf.preparation import create_samples, prepare_scan
from mfn3d.sdf.regions.boxes import INFINITE_BOX, partition_into_boxes
from mfn3d.sdf.regions.overview import MAX_SUBSAMPLE_COUNT, Overview
from mfn3d.sdf.regions.scan import LargeScan
from mfn3d.sdf.samples import Frame, Samples
from mfn3d.sdf.tiled.basis import load_basis_network
from mfn3d.sdf.tiled.coarse_grid import CoarseSdfGrid
from mfn3d.sdf.tiled.fit import fit_tiled
from mfn3d.sdf.tiled.network import TiledNetwork

# A region of n points is cleaned with MARGIN_POINT_FACTOR * sqrt(n) more: a band about 25 spacings wide.
MARGIN_POINT_FACTOR = 100
COARSE_GRID_LEVEL = 7  # samples downsampled to this level give the same grid resolution as all samples
FIT_MARGIN_CELLS = 1.25  # of the last global level: the support of a region's tiles and their parents


def fit_in_regions(
    scan: LargeScan,
    options: FitOptions,
    resources: Resources,
    progress: Progress,
    watch: Callable[[DistanceField], None] | None,
) -> DistanceField:
    """Fit a field whose tiles and samples stay on disk. `watch` is called with the coarse levels."""
    device = choose_device(options.device)
    region_size = resources.get_region_size(len(scan))
    reference = prepare_scan(scan.sample, options, progress, is_subsample=True)
    reference_scan = reference.scan
    boxes = partition_into_boxes(reference_scan.points, len(scan) / region_size)
    cache_key = (scan.cache_key, options, region_size)

    def create_preparation_task(box: np.ndarray) -> Task:
        box_distances = compute_box_distances(reference_scan.points, box)
        loaded_fraction = np.mean(box_distances == 0) + MARGIN_POINT_FACTOR * region_size**0.5 / len(scan)
        support_box = INFINITE_BOX
        if loaded_fraction < 1:
            support_box = expand_box(box, np.quantile(box_distances, loaded_fraction))
        local_reference = reference_scan.take(is_within(reference_scan.points, support_box))
        return partial(_prepare_region, scan.load_region(support_box), local_reference, box, options)

    store = resources.run_stage("Normals", cache_key, boxes, create_preparation_task, progress)
    prepared_samples = Samples(**store.to_columns())
    subsample = Samples(**subsample_rows(prepared_samples.to_columns(), MAX_SUBSAMPLE_COUNT))
    frame = Frame.enclose(prepared_samples.points, subsample)
    point_count = sum(metadata["point_count"] for metadata in store.metadata)
    dropped = scan.dropped + Counter({"duplicates and strays": len(scan) - point_count})
    report = replace(
        reference.create_report(subsample),
        point_count=point_count,
        dropped_counts=dict(dropped),
        region_count=len(boxes),
    )

    progress("Fitting", 0)
    overview = Overview(prepared_samples, region_size, frame)
    grid = CoarseSdfGrid(overview.downsample(COARSE_GRID_LEVEL), device).apply_surface_mode(options.surface)
    basis_network = load_basis_network(options.filter).to(device)
    coarse_network = fit_tiled(
        overview.samples, grid, basis_network, options.smoothing, ignore_progress, max_level=overview.level
    )

    def create_field(network: TiledNetwork, samples: Samples, resources: Resources) -> DistanceField:
        final_report = options.complete_report(report, network, grid.is_closed, describe_device(device))
        exterior_sign = grid.exterior_sign if grid.is_closed else 0
        system = reference_scan.placement
        model = SdfModel(network, samples, frame, exterior_sign, options.box, system, final_report)
        return DistanceField(model, resources, options.device)

    if watch:
        preview_samples = replace(overview.samples, mesh_cell_sizes=overview.samples.spacing)
        watch(create_field(coarse_network, preview_samples, Resources()))

    def create_fitting_task(box: np.ndarray) -> Task:
        margin = FIT_MARGIN_CELLS / 2 ** coarse_network.level_range[0]
        samples = overview.load_region(expand_box(box, margin))
        network = TiledNetwork.from_columns(
            basis_network, coarse_network.to_columns(), coarse_network.background
        )
        return partial(_fit_region, samples, network, box, options)

    unit_boxes = [frame.to_unit(box) for box in boxes]
    store = resources.run_stage("Fitting", cache_key, unit_boxes, create_fitting_task, progress)
    columns = store.to_columns()
    tiles = {name: columns.pop(name) for name in coarse_network.to_columns()}
    network = TiledNetwork.from_columns(basis_network, tiles, coarse_network.background)
    return create_field(network, Samples(**columns), resources)


def _prepare_region(
    scan: Scan, reference_scan: Scan, box: np.ndarray, options: FitOptions
) -> tuple[Columns, PartMetadata]:
    prepared = prepare_scan(scan, options, ignore_progress, reference_scan)
    samples, _ = create_samples(prepared, options)
    point_count = int(is_within(prepared.scan.points, box).sum())
    return samples.take(is_within(samples.points, box)).to_columns(), {"point_count": point_count}


def _fit_region(
    samples: Samples, coarse_network: TiledNetwork, box: np.ndarray, options: FitOptions
) -> tuple[Columns, PartMetadata]:
    """The tiles, including the coarse ones, and the samples in `box`."""
    is_interior = is_within(samples.points, box)
    coarse_network = coarse_network.to(choose_device(options.device))
    neighbors = samples.tree.find_neighbors(samples.points)
    resampled, max_cell_sizes = resample_plates(samples, neighbors)
    network = fit_tiled(
        resampled, coarse_network, coarse_network.basis_network, options.smoothing, ignore_progress
    )
    samples = assign_mesh_cell_sizes(samples, neighbors, network.evaluate, max_cell_sizes)
    tiles = take_rows(
        network.to_columns(), np.flatnonzero(is_within(network.get_node_positions(slice(None)), box))
    )
    return tiles | samples.take(is_interior).to_columns(), {}
