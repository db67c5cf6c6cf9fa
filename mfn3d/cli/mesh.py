"""The `mesh` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from mfn3d.cli.mesh_output import (
    MAX_SAMPLE_POINT_COUNT,
    check_voxel_size,
    estimate_bounds,
    list_mesh_outputs,
    write_mesh,
)
from mfn3d.cli.options import (
    Cluster,
    Crop,
    Device,
    Faces,
    Json,
    Memory,
    Model,
    Overwrite,
    TextureSize,
    Voxel,
    parse_box,
    parse_face_count,
)
from mfn3d.cli.terminal import get_elapsed_seconds, print_summary, show_progress
from mfn3d.cli.work_directory import open_work_directory
from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import subsample_rows
from mfn3d.core.transaction import OutputTransaction
from mfn3d.data.mesh import DEFAULT_MAX_FACES
from mfn3d.io.meshes.files import check_mesh_format
from mfn3d.io.model_file import describe_model
from mfn3d.radiance.settings import KIND as RADIANCE_KIND


def extract_mesh(
    model: Model,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="MESH", help="A .glb, .ply, .obj or .stl.  [default: MODEL.glb]"
        ),
    ] = None,
    voxel: Voxel = None,
    faces: Faces = str(DEFAULT_MAX_FACES),
    crop: Crop = None,
    texture: TextureSize = None,
    with_cameras: Annotated[
        bool, typer.Option("--with-cameras", help="Include a radiance field's cameras in the .glb.")
    ] = False,
    device: Device = "auto",
    memory: Memory = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Mesh a distance field or a radiance field, with no refit."""
    start_time = time.perf_counter()
    max_faces = parse_face_count(faces)
    crop_box = parse_box(crop)
    output = output or Path(f"{model.stem}.glb")
    transaction = OutputTransaction(list_mesh_outputs(output, texture), [model], overwrite)
    if with_cameras and (output.suffix.lower() != ".glb" or describe_model(model)["kind"] != RADIANCE_KIND):
        raise InputError("--with-cameras requires a model from fit-nerf and a .glb output.")

    with open_work_directory(output, memory, cluster) as resources, transaction, show_progress() as progress:
        from mfn3d.models import load_field
        from mfn3d.radiance.field import RadianceField

        field = load_field(model, device, resources)
        cameras = []
        if isinstance(field, RadianceField):
            cameras = field.cameras if with_cameras else []
            field = field.distance_field(crop_box, progress)
        sample = subsample_rows({"points": field.model.samples.points}, MAX_SAMPLE_POINT_COUNT)
        points = field.model.frame.to_input(sample["points"])
        check_mesh_format(output, estimate_bounds(points, None))
        check_voxel_size(voxel, estimate_bounds(points, crop_box))
        mesh, original_face_count = field.extract_mesh(
            voxel=voxel, faces=max_faces, crop=crop_box, texture=texture, progress=progress
        )
        summary = write_mesh(mesh, original_face_count, output, progress, cameras)
        del field, mesh  # unmaps the files of the work directory
    print_summary({**summary, "seconds": get_elapsed_seconds(start_time)}, as_json)
