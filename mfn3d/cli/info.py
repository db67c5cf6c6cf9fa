"""The `info` command."""

from pathlib import Path
from typing import Annotated

import typer

from mfn3d.cli.options import Columns, Json
from mfn3d.cli.terminal import print_summary
from mfn3d.io.captures import describe_capture, is_capture
from mfn3d.io.model_file import describe_model, is_model_path, read_model
from mfn3d.io.scans import check_columns_apply, describe_scan


def describe_file(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A scan, a mesh, a capture or a model.")],
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Describe the contents of a scan, a mesh, a capture or a model."""
    check_columns_apply([path], columns)
    if is_model_path(path):
        read_model(path)  # verifies the checksum of the arrays
        summary = describe_model(path)
        if not as_json:
            del summary["arrays"]
            settings = summary.pop("settings")
            summary |= settings.get("summary", {}) | settings.get("placement", {})
    elif is_capture(path):
        summary = describe_capture(path)
    else:
        summary = describe_scan(path, columns)
    print_summary(summary, as_json)
