"""The `fit-sdf` command."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from mfn3d.cli.mesh_output import check_voxel_size, estimate_bounds, list_mesh_outputs, write_mesh
from mfn3d.cli.options import (
    Cluster,
    Columns,
    Crop,
    Device,
    Faces,
    Filter,
    Json,
    Memory,
    Overwrite,
    Seed,
    TextureSize,
    Units,
    Up,
    Voxel,
    check_positive,
    collect_paper_options,
    create_paper_option,
    parse_box,
    parse_face_count,
)
from mfn3d.cli.preloading import preload_torch
from mfn3d.cli.terminal import get_elapsed_seconds, print_message, print_summary, show_progress
from mfn3d.cli.view import View, open_live_view
from mfn3d.cli.work_directory import open_work_directory
from mfn3d.core.transaction import OutputTransaction
from mfn3d.data.mesh import DEFAULT_MAX_FACES, check_texture
from mfn3d.io.input_files import iterate_scan_files
from mfn3d.io.meshes.files import check_mesh_format
from mfn3d.io.model_file import MODEL_SUFFIX
from mfn3d.io.read_errors import scene_error_context
from mfn3d.io.scans import read_scene
from mfn3d.networks.names import check_filter
from mfn3d.training.settings import PaperSettings


def fit_sdf(
    scans: Annotated[list[Path], typer.Argument(metavar="SCAN", help="Point clouds or meshes of one scene.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="MESH", help="A .glb, .ply, .obj or .stl.  [default: SCAN-sdf.glb]"
        ),
    ] = None,
    surface: Annotated[
        Literal["auto", "open", "closed"],
        typer.Option(help="open keeps only the observed surface; closed fills every hole."),
    ] = "auto",
    normals: Annotated[
        Literal["auto", "keep", "flip", "estimate"],
        typer.Option(
            help="keep trusts the scan's normals; estimate ignores them; flip reverses auto's result."
        ),
    ] = "auto",
    smoothing: Annotated[
        float,
        typer.Option(metavar="X", callback=check_positive, help="Above 1 is smoother, and below 1 sharper."),
    ] = 1.0,
    voxel: Voxel = None,
    faces: Faces = str(DEFAULT_MAX_FACES),
    crop: Crop = None,
    texture: TextureSize = None,
    up: Up = "auto",
    units: Units = None,
    columns: Columns = None,
    filter: Filter = "gabor",
    recipe: Annotated[
        Literal["tiled", "paper"], typer.Option(help="Local networks, or one global network as published.")
    ] = "tiled",
    width: Annotated[int | None, create_paper_option("units per layer", PaperSettings.width)] = None,
    depth: Annotated[int | None, create_paper_option("filters", PaperSettings.depth)] = None,
    steps: Annotated[int | None, create_paper_option("training steps", PaperSettings.steps)] = None,
    lr: Annotated[float | None, create_paper_option("learning rate", PaperSettings.lr)] = None,
    input_scale: Annotated[
        float | None, create_paper_option("scale of the frequencies", PaperSettings.input_scale)
    ] = None,
    view: View = False,
    seed: Seed = 0,
    device: Device = "auto",
    memory: Memory = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a signed distance field to a scan, and mesh it.

    The model is written beside the mesh, under the same stem, as a .mfn3d file.
    """
    start_time = time.perf_counter()
    max_faces = parse_face_count(faces)
    crop_box = parse_box(crop)
    check_filter(filter, recipe)
    paper_options = collect_paper_options(
        recipe, width=width, depth=depth, steps=steps, lr=lr, input_scale=input_scale
    )
    paper = PaperSettings(**paper_options) if recipe == "paper" else None
    output = output or Path(f"{scans[0].stem}-sdf.glb")
    mesh_outputs = list_mesh_outputs(output, texture)
    model = output.with_suffix(MODEL_SUFFIX)
    transaction = OutputTransaction([*mesh_outputs, model], iterate_scan_files(scans), overwrite)
    live_view = open_live_view(model, scans, columns) if view else None

    with (
        open_work_directory(output, memory, cluster) as resources,
        transaction,
        show_progress() as terminal_progress,
        scene_error_context(scans),
    ):
        progress = live_view.wrap_progress(terminal_progress) if live_view else terminal_progress
        progress("Reading", 0)
        from mfn3d.sdf import fit
        from mfn3d.sdf.precompilation import start_precompilation
        from mfn3d.sdf.regions.scan import LargeScan, open_scan

        scan = (
            read_scene(scans, seed, columns)
            if paper
            else open_scan(scans, None, None, crop_box, seed, resources, progress, columns)
        )
        is_large = isinstance(scan, LargeScan)
        sample = scan.sample if isinstance(scan, LargeScan) else scan
        bounds = estimate_bounds(sample.points, crop_box)
        check_mesh_format(output, bounds)
        check_voxel_size(voxel, bounds)
        check_texture(texture, sample.colors)

        start_precompilation()
        preload_torch()
        field = fit.fit_sdf(
            scan,
            filter=filter,
            recipe=recipe,
            surface=surface,
            normal_mode=normals,
            smoothing=smoothing,
            up=up,
            units=units,
            crop=crop_box,
            paper=paper,
            seed=seed,
            device=device,
            resources=resources,
            progress=progress,
            watch=live_view.watch if live_view else None,
        )
        del scan, sample
        extract_mesh = partial(
            field.extract_mesh, voxel=voxel, faces=max_faces, texture=texture, progress=progress
        )
        # A large job is meshed first, because an existing model would stop the same command from resuming.
        extracted = extract_mesh() if is_large else None
        progress("Saving", 0)
        field.save(model)
        with _keep_model_on_failure(transaction, model):
            mesh, original_face_count = extracted or extract_mesh()
            mesh_summary = write_mesh(mesh, original_face_count, output, progress)
        summary = {**field.summary, **mesh_summary, "model": str(model)}
        in_memory_field = None if is_large else field
        del field, extract_mesh, extracted, mesh  # unmaps the files of the work directory
    print_summary({**summary, "seconds": get_elapsed_seconds(start_time)}, as_json)
    if live_view:
        from mfn3d.models import load_field

        live_view.finish(in_memory_field or load_field(model, device))


@contextmanager
def _keep_model_on_failure(transaction: OutputTransaction, model: Path) -> Iterator[None]:
    """Keep the staged `model` if meshing fails, but never beside the mesh of an earlier fit."""
    is_first_fit = not transaction.replaces_files
    if is_first_fit:
        transaction.commit()  # so that the model also survives a killed process
    try:
        yield
    except BaseException:
        with suppress(OSError):
            kept_model = model if is_first_fit else transaction.recover_files([model]) / model.name
            print_message(f"The fitted model is kept in {kept_model}: `mfn3d mesh` meshes it with no refit.")
        raise
