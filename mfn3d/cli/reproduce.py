"""The `reproduce` command."""

import time
from pathlib import Path
from typing import Annotated, cast

import typer

from mfn3d.cli.options import Device, Json, Seed
from mfn3d.cli.terminal import Summary, get_elapsed_seconds, print_summary, show_progress
from mfn3d.core.errors import InputError, check_choice
from mfn3d.core.locking import lock_output
from mfn3d.core.optional import require_module
from mfn3d.reproduction.plan import TABLES, Setup, Table


def reproduce_paper(
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TABLE]...", help=f"Of {', '.join(TABLES)}.  [default: all]"),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIRECTORY", help="The directory for the results.")
    ] = Path("reproduction"),
    full: Annotated[bool, typer.Option("--full", help="At the paper's scale, which needs a GPU.")] = False,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An image to replace the cameraman.")
    ] = None,
    natural: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A natural image for unseen. May be repeated.")
    ] = None,
    text: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An image of text for unseen. May be repeated.")
    ] = None,
    clip: Annotated[Path | None, typer.Option(metavar="FILE", help="The video.")] = None,
    capture: Annotated[
        Path, typer.Option(metavar="DIRECTORY", help="Photographs, for views.")
    ] = Setup.capture,
    scan: Annotated[Path, typer.Option(metavar="FILE", help="A scan, for room.")] = Setup.scan,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard earlier results for these tables.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Reproduce the paper's tables and figures, by default at a scale that suits two cores.

    Each result is written when it is ready, so the same command resumes after an interruption.
    """
    start_time = time.perf_counter()
    selected_tables = cast(list[Table], tables or TABLES)
    setup = Setup(full, seed, device, picture, natural or (), text or (), clip, capture, scan)
    for table in selected_tables:
        check_choice("TABLE", table, TABLES)
    for table, option, path in ("views", "--capture", capture), ("room", "--scan", scan):
        if table in selected_tables and not path.exists():
            raise InputError(
                f"{path} does not exist. Pass {option}, or run this command in a clone of mfn3d."
            )
    require_module("matplotlib", "`mfn3d reproduce`")
    require_module("skimage", "`mfn3d reproduce`")

    from mfn3d.reproduction import runner
    from mfn3d.reproduction.report import compute_table_rows

    with lock_output(output), show_progress() as progress:
        results = runner.reproduce(output, selected_tables, setup, overwrite, progress)
    summary: Summary = {}
    for table in selected_tables:
        summary |= compute_table_rows(results[table])
    summary |= {"report": str(output / runner.REPORT_FILE_NAME), "seconds": get_elapsed_seconds(start_time)}
    print_summary(summary, as_json)
