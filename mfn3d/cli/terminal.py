"""Terminal output: progress and errors on standard error, and the summary on standard output."""

import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from mfn3d.core.errors import InputError, InputWarning
from mfn3d.core.progress import Progress

USER_ERRORS = (InputError, OSError, MemoryError)  # any other exception is a bug, and keeps its traceback

# C0 and C1 controls, line and paragraph separators, bidirectional overrides, and the surrogates that
# represent undecodable bytes in a file name.
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

type Summary = dict[str, Any]

_input_warnings: list[str] = []  # those of the running command


def escape_text(text: str) -> str:
    """Replace control characters by backslash escapes, so that `text` stays one inert line in a terminal."""
    return CONTROL_CHARACTER_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_message(message: str) -> None:
    """Print one escaped line on standard error."""
    print(escape_text(message), file=sys.stderr, flush=True)


def print_error(error: BaseException) -> None:
    """Print the cause of `error` and its remedy, and then each of its notes."""
    if isinstance(error, MemoryError):
        message = "Out of memory. Close other programs, or reduce the job with --crop, --voxel or --size."
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    else:
        message = str(error)
    print_message(f"Error: {message}")
    for note in getattr(error, "__notes__", ()):
        print_message(note)


@contextmanager
def report_input_warnings() -> Iterator[None]:
    """Print each distinct InputWarning when it is issued, and record it for `print_summary`."""
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *location: Any) -> None:
        if not issubclass(category, InputWarning):
            show_other_warning(message, category, *location)
        elif str(message) not in _input_warnings:
            _input_warnings.append(str(message))
            print_message(f"Warning: {message}")

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        try:
            yield
        finally:
            _input_warnings.clear()


def show_progress() -> AbstractContextManager[Progress]:
    """Report each stage as a bar on a terminal, as lines in a log, or as JSON with MFN3D_PROGRESS=json.

    A stage is "name" or "name: status". A log repeats the status at every tenth of the stage.
    """
    if os.environ.get("MFN3D_PROGRESS") == "json":
        return nullcontext(_print_json_progress)
    return _show_progress_bars() if sys.stderr.isatty() else nullcontext(_create_progress_log())


def _print_json_progress(stage: str, fraction: float) -> None:
    print(json.dumps({"stage": stage, "done": round(float(fraction), 3)}), file=sys.stderr, flush=True)


def _create_progress_log() -> Progress:
    last_deciles: dict[str, int] = {}

    def log_progress(stage: str, fraction: float) -> None:
        name, _, status = stage.partition(": ")
        decile = int(10 * fraction) if status else 0
        if last_deciles.get(name) != decile:
            last_deciles[name] = decile
            print_message(f"{stage}...")

    return log_progress


@contextmanager
def _show_progress_bars() -> Iterator[Progress]:
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True, markup=False, emoji=False),
        transient=True,
        redirect_stdout=False,
    )
    task_ids: dict[str, progress.TaskID] = {}

    def update_bars(stage: str, fraction: float) -> None:
        description = escape_text(stage)
        name = stage.partition(": ")[0]
        if name not in task_ids:
            for task_id in task_ids.values():
                bars.update(task_id, completed=1)
            task_ids[name] = bars.add_task(description, total=1)
        bars.update(task_ids[name], completed=fraction, description=description)

    with bars:
        yield update_bars


def get_elapsed_seconds(start_time: float) -> float:
    """The seconds since `start_time`, a value of `time.perf_counter`, rounded for the summary."""
    return round(time.perf_counter() - start_time, 2)


def print_summary(summary: Summary, as_json: bool) -> None:
    """Print `summary` as one JSON object, or as a table without the values that are None or empty."""
    if _input_warnings:
        summary = summary | {"warnings": list(_input_warnings)}
    if as_json:
        print(json.dumps(summary), flush=True)
        return
    rows = {key.replace("_", " "): _format_value(value) for key, value in summary.items()}
    label_width = max(map(len, rows))
    lines = [escape_text(f"{label:{label_width}}  {text}") for label, text in rows.items() if text]
    print("\n".join(lines), flush=True)


def _format_value(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if abs(value) < 100:
            return f"{value:.4g}"
        case float():
            return f"{value:.2f}"  # survey coordinates keep their centimeters
        case dict():
            items = (f"{key.replace('_', ' ')} {_format_value(item)}" for key, item in value.items() if item)
            return ", ".join(items)
        case [[*lower_corner], [*upper_corner]]:
            return f"({_format_value(lower_corner)}) to ({_format_value(upper_corner)})"
        case [*elements]:
            return ", ".join(map(_format_value, elements))
    return str(value)
