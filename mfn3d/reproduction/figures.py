"""One figure per table: the networks' outputs, their training curves, or PSNR against network size."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from mfn3d.core.atomic import atomic_write
from mfn3d.networks.names import NETWORK_TITLES, NetworkName
from mfn3d.reproduction.plan import COLUMNS, Table
from mfn3d.reproduction.results import RunResult, TableResults

IMAGE_HEIGHT_INCHES = 2.0
PLOT_HEIGHT_INCHES = 3.2
DOTS_PER_INCH = 128
SWEEP_BASELINE_CASE = "depth-4"  # has both the default depth and the default width


def save_figure(table: Table, results: TableResults, output_directory: Path) -> None:
    """Write `output_directory`/`table`.png, from the images in the subdirectory named `table`."""
    runs = list(results.runs.values())
    if table == "sweep":
        figure = _draw_sweep(runs)
    else:
        figure = _draw_gallery(runs, output_directory / table, has_curves=table in ("image", "video"))
    with atomic_write(output_directory / f"{table}.png") as temporary:
        figure.savefig(temporary, dpi=DOTS_PER_INCH)


def _draw_gallery(runs: list[RunResult], image_directory: Path, has_curves: bool) -> Figure:
    cases = list(dict.fromkeys(run.case for run in runs))
    columns = [name for name in ("truth", *COLUMNS) if (image_directory / f"{cases[0]}-{name}.png").exists()]
    heights = [IMAGE_HEIGHT_INCHES] * len(cases)
    if has_curves:
        heights.append(PLOT_HEIGHT_INCHES)
    figure = Figure((IMAGE_HEIGHT_INCHES * len(columns), sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), len(columns), height_ratios=heights)
    for row, case in enumerate(cases):
        for column, name in enumerate(columns):
            axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
            axes.set(title="" if row else NETWORK_TITLES.get(name, "Truth"), ylabel="" if column else case)
            path = image_directory / f"{case}-{name}.png"
            if path.exists():
                with Image.open(path) as image:
                    axes.imshow(image)
    if has_curves:
        axes = figure.add_subplot(grid[-1, :], xlabel="Step", ylabel="Training PSNR, dB")
        for run in runs:
            steps, psnrs = zip(*run.measurement.psnr_curve, strict=True)
            axes.plot(steps, psnrs, **_get_line_style(run.network))
        axes.legend()
    return figure


def _draw_sweep(runs: list[RunResult]) -> Figure:
    figure = Figure((3 * PLOT_HEIGHT_INCHES, PLOT_HEIGHT_INCHES), layout="constrained")
    baseline_size = next(run.measurement.size for run in runs if run.case == SWEEP_BASELINE_CASE)
    plots = figure.subplots(1, 2, sharey=True)
    for axes, varied, fixed in zip(plots, ("depth", "width"), ("width", "depth"), strict=True):
        fixed_value = getattr(baseline_size, fixed)
        curves: dict[NetworkName, list[tuple[int, float]]] = {}
        for run in runs:
            if getattr(run.measurement.size, fixed) == fixed_value:
                [psnr] = run.measurement.scores.values()
                curves.setdefault(run.network, []).append((getattr(run.measurement.size, varied), psnr))
        for name, points in curves.items():
            sizes, psnrs = zip(*sorted(points), strict=True)
            axes.plot(sizes, psnrs, marker="o", **_get_line_style(name))
        axes.set(xlabel=f"{varied.title()}, at {fixed} {fixed_value}", xticks=sizes)
    plots[0].set(ylabel="PSNR, dB")
    plots[0].legend()
    return figure


def _get_line_style(name: NetworkName) -> dict[str, Any]:
    return {"label": NETWORK_TITLES[name], "color": f"C{COLUMNS[::-1].index(name)}"}
