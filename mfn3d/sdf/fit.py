"""From a scan to a signed distance field.

Importing torch takes over a second, so it is deferred until after the steps that do not need it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, get_args

from mfn3d.core.errors import InputError, check_choice
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.box import as_box
from mfn3d.data.coordinate_system import Axis
from mfn3d.data.scan import Scan
from mfn3d.execution.resources import Resources
from mfn3d.io.pointclouds.column_roles import ColumnNames
from mfn3d.io.read_errors import scene_error_context
from mfn3d.io.scans import as_paths, as_scan
from mfn3d.networks.names import NetworkName
from mfn3d.pointcloud.report import NormalMode
from mfn3d.sdf.cropping import prepare_cropped_solid
from mfn3d.sdf.extraction.resolution import assign_mesh_cell_sizes
from mfn3d.sdf.options import FitOptions, Recipe, Surface
from mfn3d.sdf.plates.merged_faces import split_merged_faces
from mfn3d.sdf.plates.resampling import resample_plates
from mfn3d.sdf.preparation import create_samples, prepare_scan
from mfn3d.sdf.regions.scan import LargeScan, open_scan
from mfn3d.sdf.samples import Frame, Samples
from mfn3d.training.settings import PaperSettings

if TYPE_CHECKING:
    from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
    from mfn3d.sdf.field import DistanceField


def fit_sdf(
    source: Any,
    normals: Any = None,
    *,
    colors: Any = None,
    filter: NetworkName = "gabor",
    recipe: Recipe = "tiled",
    surface: Surface = "auto",
    normal_mode: NormalMode = "auto",
    smoothing: float = 1.0,
    up: Axis | Literal["auto"] = "auto",
    units: str | None = None,
    columns: ColumnNames = None,
    crop: Any = None,
    paper: PaperSettings | None = None,
    seed: int = 0,
    device: str = "auto",
    resources: Resources | None = None,
    progress: Progress = ignore_progress,
    watch: "Callable[[DistanceField], None] | None" = None,
) -> "DistanceField":
    """Fit a signed distance field to points [N, 3], to scan files, or to Open3D's or trimesh's geometry.

    `normals` [N, 3] point outward, and are estimated if there are none. `colors` [N, 3] run from 0 to 1 or to
    255. `crop` [2, 3] is two opposite corners of the box to keep. `resources` says when a scan is fitted in
    regions, and where. `watch` receives each intermediate field. `normal_mode` is `--normals`, and the other
    parameters are the options of `mfn3d fit-sdf` with the same names.
    """
    check_choice("recipe", recipe, get_args(Recipe))
    if paper and recipe != "paper":
        raise InputError("PaperSettings belong to recipe='paper'. Add that, or leave them out.")
    if recipe == "paper":
        paper = paper or PaperSettings()
    resources, box = resources or Resources(), as_box(crop)
    corners = None if box is None else box.tolist()
    options = FitOptions(
        filter, paper, surface, smoothing, up, units, corners, seed, str(device), normal_mode
    )
    if paper and resources.cluster:
        raise InputError(
            "The paper's recipe is one network, which a cluster cannot share. Leave --cluster out."
        )

    with scene_error_context(as_paths(source) or []):
        if paper:
            return fit_in_memory(
                as_scan(source, normals, colors, seed, columns), options, resources, progress, watch
            )
        scan = open_scan(source, normals, colors, box, seed, resources, progress, columns)
        if not isinstance(scan, LargeScan):
            return fit_in_memory(scan, options, resources, progress, watch)
        from mfn3d.sdf.regions.fit import fit_in_regions

        return fit_in_regions(scan, options, resources, progress, watch)


def fit_in_memory(
    scan: Scan,
    options: FitOptions,
    resources: Resources,
    progress: Progress,
    watch: "Callable[[DistanceField], None] | None",
    basis_network: "MultiplicativeFilterNetwork | None" = None,
) -> "DistanceField":
    """Fit a scan as a whole. A `basis_network` replaces the trained one that `options.filter` names."""
    prepared = prepare_cropped_solid(scan, options, progress)
    surface = "closed" if prepared else options.surface
    prepared = prepared or prepare_scan(scan, options, progress)
    samples, neighbors = create_samples(prepared, options)
    coordinate_system, report = prepared.scan.placement, prepared.create_report(samples)
    if options.surface == "closed" and not options.paper:
        samples, neighbors = split_merged_faces(prepared.scan.points, samples, neighbors)
    del scan, prepared
    frame = Frame.enclose(samples.points, samples)
    samples = samples.to_unit_cube(frame)
    resampled, max_cell_sizes = resample_plates(samples, neighbors)

    progress("Fitting", 0)
    from mfn3d.backend.devices import choose_device, describe_device
    from mfn3d.sdf.field import DistanceField
    from mfn3d.sdf.model import SdfModel, SdfNetwork
    from mfn3d.sdf.paper.fit import fit_global_network
    from mfn3d.sdf.tiled.basis import load_basis_network
    from mfn3d.sdf.tiled.coarse_grid import CoarseSdfGrid
    from mfn3d.sdf.tiled.fit import fit_tiled

    device = choose_device(options.device)
    grid = CoarseSdfGrid(resampled, device).apply_surface_mode(surface)

    def create_field(network: SdfNetwork, samples: Samples) -> DistanceField:
        final_report = options.complete_report(report, network, grid.is_closed, describe_device(device))
        exterior_sign = grid.exterior_sign if grid.is_closed else 0
        model = SdfModel(network, samples, frame, exterior_sign, options.box, coordinate_system, final_report)
        return DistanceField(model, resources, options.device)

    on_update = None if watch is None else lambda network: watch(create_field(network, samples))
    network: SdfNetwork
    if options.paper:
        network, samples = fit_global_network(
            samples, options.filter, options.paper, options.seed, device, progress, on_update
        )
    else:
        basis_network = (basis_network or load_basis_network(options.filter)).to(device)
        network = fit_tiled(resampled, grid, basis_network, options.smoothing, progress, on_update)
    return create_field(network, assign_mesh_cell_sizes(samples, neighbors, network.evaluate, max_cell_sizes))
