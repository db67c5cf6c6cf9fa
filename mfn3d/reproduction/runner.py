"""Trains the runs that an output directory lacks, and writes each result as soon as it is known."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mfn3d.backend.devices import choose_device
from mfn3d.core.atomic import atomic_write, check_outputs
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.io.images.writing import save_image
from mfn3d.reproduction.field_experiments import plan_room_runs, plan_view_runs
from mfn3d.reproduction.figures import save_figure
from mfn3d.reproduction.pde_experiments import plan_equation_runs
from mfn3d.reproduction.pixel_experiments import (
    plan_image_runs,
    plan_sweep_runs,
    plan_unseen_runs,
    plan_video_runs,
)
from mfn3d.reproduction.plan import TABLES, Run, Setup, Table
from mfn3d.reproduction.report import format_markdown
from mfn3d.reproduction.results import Provenance, RunResult, TableResults, read_results, write_results

EXPERIMENTS: dict[Table, Callable[[Setup], Iterator[Run]]] = {
    "image": plan_image_runs,
    "video": plan_video_runs,
    "unseen": plan_unseen_runs,
    "equations": plan_equation_runs,
    "views": plan_view_runs,
    "room": plan_room_runs,
    "sweep": plan_sweep_runs,
}
REPORT_FILE_NAME = "report.md"


def reproduce(
    output_directory: Path,
    tables: Sequence[Table] = TABLES,
    setup: Setup | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> dict[Table, TableResults]:
    """Complete `tables`, or with `overwrite` restart them. Returns every table in `output_directory`."""
    setup = setup or Setup()
    choose_device(setup.device)  # rejects an unavailable device before any work
    all_results = _read_existing_results(output_directory, tables, setup, overwrite)
    progress("Reading", 0)
    runs_by_table = {table: list(EXPERIMENTS[table](setup)) for table in tables}  # validates every input

    for table, runs in runs_by_table.items():
        image_directory = output_directory / table
        image_directory.mkdir(parents=True, exist_ok=True)
        results = all_results.setdefault(table, TableResults(Provenance.from_setup(setup, table)))
        for index, run in enumerate(runs):
            if run.name not in results.runs:
                run_progress = _nest_progress(progress, f"{table.title()}: {run.name}", index, len(runs))
                results.runs[run.name] = _execute_run(run, image_directory, run_progress)
                write_results(output_directory / f"{table}.json", results)
        save_figure(table, results, output_directory)
        with atomic_write(output_directory / REPORT_FILE_NAME) as temporary:
            temporary.write_text(format_markdown(all_results), encoding="utf-8")
    return all_results


def _read_existing_results(
    output_directory: Path, tables: Sequence[Table], setup: Setup, overwrite: bool
) -> dict[Table, TableResults]:
    """The results to keep. Raises if continuing would mix two setups or replace an unrelated file."""
    if not output_directory.exists():
        return {}
    all_results = {}
    for table in TABLES:
        path = output_directory / f"{table}.json"
        if not path.exists() or (overwrite and table in tables):
            continue
        all_results[table] = read_results(path)
        if table in tables and all_results[table].provenance != Provenance.from_setup(setup, table):
            raise InputError(
                f"{path} was measured with another scale, seed or data. "
                "Pass --overwrite, or choose another output."
            )
    new_paths = [output_directory / f"{table}.png" for table in set(tables) - set(all_results)]
    if not all_results:
        new_paths.append(output_directory / REPORT_FILE_NAME)
    input_paths = [path for table in tables for path in setup.list_inputs(table)]
    check_outputs(new_paths, input_paths, overwrite)
    return all_results


def _execute_run(run: Run, image_directory: Path, progress: Progress) -> RunResult:
    measurement, image = run.train(progress)
    save_image(image, image_directory / f"{run.name}.png", "none")
    if run.reference_image is not None:
        save_image(run.reference_image, image_directory / f"{run.case}-truth.png", "none")
    return RunResult(run.case, run.network, measurement)


def _nest_progress(progress: Progress, title: str, run_index: int, run_count: int) -> Progress:
    """Report one run as part of its table. The stages after training restart at 0, and do not rewind it."""
    max_fraction = 0.0

    def report_progress(stage: str, fraction: float) -> None:
        nonlocal max_fraction
        max_fraction = max(max_fraction, fraction)
        progress(title, (run_index + max_fraction) / run_count)

    return report_progress
