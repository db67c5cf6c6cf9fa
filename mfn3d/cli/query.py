"""The `query` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from mfn3d.cli.options import Columns, Device, Json, Model, Overwrite
from mfn3d.cli.terminal import Summary, print_summary, show_progress
from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.input_files import iterate_scan_files
from mfn3d.io.queries import check_distances_format, read_query_points, write_distances

BATCH_POINT_COUNT = 500_000  # points per progress update


def query_distances(
    model: Model,
    points_path: Annotated[
        Path, typer.Argument(metavar="POINTS", help="An .npy of shape [N, 3], or any scan.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="An .npy, a .csv, or a .ply colored by deviation."
        ),
    ],
    columns: Columns = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure the signed distance of points from a model's surface."""
    check_distances_format(output)
    inputs = iterate_scan_files([model, points_path])
    with OutputTransaction([output], inputs, overwrite), show_progress() as progress:
        points = read_query_points(points_path, columns)

        from mfn3d.models import load_field
        from mfn3d.sdf.field import DistanceField

        field = load_field(model, device)
        if not isinstance(field, DistanceField):
            raise InputError(
                f"{model} is a radiance field, which has no distances. Mesh it, and run fit-sdf on the mesh."
            )
        distances = np.full(len(points), np.nan)
        is_observed = np.zeros(len(points), bool)
        finite_indices = np.flatnonzero(np.isfinite(points).all(axis=1))
        for start in range(0, len(finite_indices), BATCH_POINT_COUNT):
            progress("Measuring", start / len(finite_indices))
            indices = finite_indices[start : start + BATCH_POINT_COUNT]
            distances[indices], is_observed[indices] = field.query(points[indices])
        write_distances(output, points, distances, is_observed)
    counts = {
        "points": len(points),
        "invalid": len(points) - len(finite_indices),
        "beyond_scan": len(finite_indices) - int(is_observed.sum()),
    }
    print_summary({**counts, **_compute_statistics(distances[is_observed]), "output": str(output)}, as_json)


def _compute_statistics(distances: np.ndarray) -> Summary:
    if not len(distances):
        return {}
    return {
        "mean": float(distances.mean()),
        "rms": float(np.sqrt(np.mean(distances**2))),
        "p95": float(np.percentile(np.abs(distances), 95)),
        "min": float(distances.min()),
        "max": float(distances.max()),
    }
