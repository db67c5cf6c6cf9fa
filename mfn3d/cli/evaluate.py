"""The `eval` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mfn3d.cli.options import Columns, Device, Json, Seed, check_positive
from mfn3d.cli.terminal import Summary, print_summary, show_progress
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress
from mfn3d.data.mesh import Mesh
from mfn3d.io.captures import is_capture, read_capture
from mfn3d.io.meshes.files import has_faces, read_mesh
from mfn3d.io.model_file import is_model_path
from mfn3d.io.scans import check_columns_apply, read_scan


def evaluate_model(
    path: Annotated[Path, typer.Argument(metavar="MODEL|MESH", help="The model or mesh to evaluate.")],
    against: Annotated[
        Path,
        typer.Option(metavar="REFERENCE", help="A mesh, a scan, a model or a capture, in the same frame."),
    ],
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="SIZE",
            callback=check_positive,
            help="The F-score's distance threshold.  [default: 0.2% of the reference's diagonal]",
        ),
    ] = None,
    columns: Columns = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a surface against a reference, or a radiance field against photographs.

    A surface gets the Chamfer and Hausdorff distances, the F-score and the normal error. A radiance field
    gets PSNR and SSIM on the held-out photographs.
    """
    check_columns_apply([against], columns)
    if is_capture(against):
        print_summary(_evaluate_radiance_field(path, against, device), as_json)
        return
    with show_progress() as progress:
        progress("Reading", 0)
        is_surface = is_model_path(against) or has_faces(against)
        reference = _load_mesh(against, device, progress) if is_surface else read_scan(against, columns)
        mesh = _load_mesh(path, device, progress)
        progress("Comparing", 0)

        from mfn3d.metrics.surface import compare_surfaces

        try:
            comparison = compare_surfaces(mesh, reference, tolerance=tolerance, seed=seed)
        except InputError as error:
            raise InputError(f"{path} against {against}: {error}") from error
    print_summary(asdict(comparison), as_json)


def _evaluate_radiance_field(model: Path, capture_path: Path, device: str) -> Summary:
    from mfn3d.models import load
    from mfn3d.radiance.evaluation import evaluate_views
    from mfn3d.radiance.field import RadianceField

    field = load(model, device) if is_model_path(model) else None
    if not isinstance(field, RadianceField):
        raise InputError(f"{model} cannot be scored against photographs. Give a model from fit-nerf.")
    with show_progress() as progress:
        capture = read_capture(capture_path, field.report.downscale, progress)
        return asdict(evaluate_views(field, capture, progress))


def _load_mesh(path: Path, device: str, progress: Progress) -> Mesh:
    """Read a mesh file, or extract the undecimated mesh of a model."""
    if not is_model_path(path):
        return read_mesh(path)

    from mfn3d.models import load_field

    mesh, _ = load_field(path, device).extract_mesh(faces=None, progress=progress)
    return mesh
